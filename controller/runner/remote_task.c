/* A `run` step with `hosts`. Each host has a Strike, which is `prepared` while it owes an end. */
#include "common/members.h"
#include "common/protocol.h"
#include "common/text.h"
#include "controller/runner/state.h"

#define QUOTED_CHARACTERS 300

static json_t *order_new(const Task *task, bool dry_run)
{
    json_t *argv = json_texts((const char *const *)task->step->argv);
    json_int_t timeout = (task->step->timeout - 1) / MILLISECOND + 1;
    return json_pack("{si so sI sb sb}", "fault", task->number, "argv", argv, "timeout_ms", timeout,
                     "rollback", task->results == task->runner->result->rollback, "dry_run",
                     dry_run);
}

static void on_planned(void *subject, const json_t *reply G_GNUC_UNUSED, const GError *error)
{
    const Strike *strike = subject;
    strike->task->runner->plans_awaited--;
    if (error)
        plan_refuse(strike->task, strike->post, error);
}

void remote_task_plan(Task *task)
{
    ARRAY_FOREACH (Strike, strike, task->strikes) {
        task->runner->plans_awaited++;
        session_request(strike->post->session, "execute", order_new(task, true), on_planned,
                        strike);
    }
}

/* `failure` is NULL if the program did well. Only the first of a step's is told. */
static void strike_settle(Strike *strike, Verdict verdict, const char *failure)
{
    Task *task = strike->task;
    if (!strike->prepared)
        return;
    strike->prepared = false;
    task->command_runs &= --task->awaited > 0;
    if (failure && !task->command_stopped && !task->failed) {
        g_autofree char *blamed = post_blame(strike->post, failure);
        task_fail(task, verdict, "%s", blamed);
    }
}

static void on_started(void *subject, const json_t *reply G_GNUC_UNUSED, const GError *error)
{
    if (error)
        strike_settle(subject,
                      verdict_of_error(error) == VERDICT_ERROR ? VERDICT_ERROR : VERDICT_FAILED,
                      error->message);
}

static void strike_lose(Strike *strike)
{
    strike_settle(strike, VERDICT_ABORTED, "the agent was lost");
}

void remote_task_start(Task *task)
{
    task->command_runs = true;
    task->awaited = task->strikes->len;
    ARRAY_FOREACH (Strike, strike, task->strikes) {
        strike->prepared = true;
        if (strike->post->lost) {
            strike_lose(strike);
            continue;
        }
        strike->post->hooked = true;
        session_request(strike->post->session, "execute", order_new(task, false), on_started,
                        strike);
    }
}

void remote_task_stop(Task *task)
{
    ARRAY_FOREACH (const Strike, strike, task->strikes)
        if (strike->prepared)
            session_request(strike->post->session, "end", json_pack("{si}", "fault", task->number),
                            NULL, NULL);
}

/* NULL if the program did well. */
static char *exit_describe(const Step *step, const json_t *message)
{
    const json_t *status = json_object_get(message, "status");
    if (json_is_true(json_object_get(message, "timed_out")))
        return command_describe_timeout(step);
    if (json_is_true(json_object_get(message, "stopped")))
        return g_strconcat(step->argv[0], " was stopped by the agent", NULL);
    if (json_is_integer(status))
        return command_describe_exit(step, (int)json_integer_value(status), 0);
    return command_describe_exit(step, -1, (int)message_integer(message, "signal"));
}

static char *output_last_line(const char *output)
{
    g_autofree char *text = g_strchomp(g_strdup(output));
    const char *newline = strrchr(text, '\n');
    return text_abridge(newline ? newline + 1 : text, QUOTED_CHARACTERS);
}

void remote_task_on_message(Task *task, Post *post, const json_t *message)
{
    Strike *strike = strike_find(task, post);
    if (!strike || !message_is(message, "exited"))
        return;
    g_autofree char *failure = exit_describe(task->step, message);
    g_autofree char *line = output_last_line(message_text(message, "output"));
    g_autofree char *told = failure && *line ? g_strjoin(": ", failure, line, NULL) : NULL;
    strike_settle(strike, VERDICT_FAILED, told ? told : failure);
}

void remote_task_on_lost(Task *task, Post *post)
{
    Strike *strike = strike_find(task, post);
    if (strike)
        strike_lose(strike);
}
