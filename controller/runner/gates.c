/* What a step waits for, be it a person or a condition; and what people note. */
#include "common/protocol.h"
#include "common/text.h"
#include "controller/fleet/orders/orders.h"
#include "controller/runner/state.h"

#define USER_CHARACTERS 100

void gate_open(Task *task)
{
    Runner *runner = task->runner;
    const World *world = runner->setup.world;
    task->due = runner->now + task->step->timeout;
    json_array_append_new(runner->gates, json_pack("{si so}", "gate", task->number, "question",
                                                   json_text(task->step->question)));
    posts_announce(runner);
    runner_tell(runner, "%s: waiting up to %s: %s`squall approve %s`", task_result(task)->name,
                duration_format(task->step->timeout).text,
                world->ask(world->context, true) ? "type yes or no, or run " : "run ",
                runner->setup.id);
}

static int gate_find(const Runner *runner, int64_t number)
{
    for (size_t i = 0; i < json_array_size(runner->gates); i++)
        if (!number || message_integer(json_array_get(runner->gates, i), "gate") == number)
            return (int)i;
    return -1;
}

void gate_close(Task *task)
{
    Runner *runner = task->runner;
    const World *world = runner->setup.world;
    int place = gate_find(runner, task->number);
    if (place < 0)
        return;
    json_array_remove(runner->gates, place);
    world->ask(world->context, json_array_size(runner->gates) > 0);
    posts_announce(runner);
}

bool gate_is_passed(Task *task)
{
    Runner *runner = task->runner;
    bool open = gate_find(runner, task->number) >= 0;
    if (open && runner_reached(runner, task->due))
        runner_stop(runner, VERDICT_ABORTED, "%s: nobody approved within %s",
                    task_result(task)->name, duration_format(task->step->timeout).text);
    return !open;
}

void gates_answer(Runner *runner, int64_t gate, bool yes, const char *user)
{
    int place = gate_find(runner, gate);
    if (place < 0 || runner->stopping)
        return;
    Task *task = task_find(runner, message_integer(json_array_get(runner->gates, place), "gate"));
    if (!yes) {
        runner_stop(runner, VERDICT_ABORTED, "%s: declined by %s", task_result(task)->name, user);
        return;
    }
    gate_close(task);
    if (task->parent && task->parent->step->action == ACTION_PARALLEL)
        task_cut(task->parent);
    runner_tell(runner, "%s: approved by %s", task_result(task)->name, user);
}

static void runner_note(Runner *runner, const char *user, const char *text)
{
    Duration elapsed = runner->now - runner->started;
    g_autofree char *line = g_strdup_printf("note by %s: %s", user, text);
    for (size_t i = 0; i < G_N_ELEMENTS(runner->setup.options->observers); i++) {
        const Observer *observer = &runner->setup.options->observers[i];
        if (observer->on_note)
            observer->on_note(observer->context, elapsed, user, text);
        else if (observer->on_event)
            observer->on_event(observer->context, elapsed, line);
    }
    runner->next_snapshot = runner->now;
}

void gates_on_told(Runner *runner, const json_t *message)
{
    const char *verb = message_text(message, "verb"), *text = message_text(message, "text");
    if (g_utf8_strlen(text, -1) > NOTE_MAX_CHARACTERS ||
        !g_hash_table_add(runner->tellings,
                          text_abridge(message_text(message, "nonce"), USER_CHARACTERS)))
        return;
    g_autofree char *user = text_abridge(message_text(message, "user"), USER_CHARACTERS);
    if (g_str_equal(verb, "note"))
        runner_note(runner, user, text);
    else
        gates_answer(runner, message_integer(message, "gate"), g_str_equal(verb, "approve"), user);
}

void goal_open(Task *task)
{
    Runner *runner = task->runner;
    if (task->step->until)
        task->goal = monitor_open_trial(runner->monitor, task->step->until,
                                        runner->now + task->step->settle, NEVER);
}

void goal_watch(Task *task)
{
    if (!task->goal || !trial_is_attained(task->goal))
        return;
    goal_close(task, true);
    task_cut(task);
}

void goal_close(Task *task, bool judged)
{
    Runner *runner = task->runner;
    if (!task->goal)
        return;
    GArray *checks = runner->result->checks;
    const char *name = task_result(task)->name;
    CheckResult check = monitor_close_wait(runner->monitor, g_steal_pointer(&task->goal));
    if (!judged && check.outcome == CHECK_BROKEN)
        check.outcome = CHECK_UNKNOWN;
    g_array_append_val(checks, check);
    checks_label(runner, checks->len - 1, "step", name);
    g_autofree char *text = check_describe(&check);
    if (check.outcome == CHECK_HELD)
        runner_tell(runner, "%s: reached %s", name, text);
    else if (judged || !runner->stopping)
        task_fail(task, check.outcome == CHECK_BROKEN ? VERDICT_FAILED : VERDICT_INCONCLUSIVE,
                  "in %s it did not reach %s", duration_format(runner->now - task->began).text,
                  text);
}
