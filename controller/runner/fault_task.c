/* A fault step, from `prepare` to `reverted`. No host applies it until all have prepared it. */
#include "common/protocol.h"
#include "common/text.h"
#include "controller/runner/state.h"

/* From a fault's end. Many agents that share a kernel take turns to undo. */
#define UNDO_TIMEOUT (5 * MINUTE)

const FaultSpec *fault_task_spec(const Task *task)
{
    return task->completed ? task->completed : task->step->fault;
}

StepHost *strike_result(const Strike *strike)
{
    const Task *task = strike->task;
    return &g_array_index(task_result(task)->hosts, StepHost,
                          strike - &g_array_index(task->strikes, Strike, 0));
}

/* Sets one of a strike's flags, and keeps its task's count of them. */
static void tally(bool *flag, unsigned *count, bool value)
{
    *count += (unsigned)value - (unsigned)*flag;
    *flag = value;
}

static void strike_request(Strike *strike, const char *type, ReplyHandler handler)
{
    strike->task->awaited += handler != NULL;
    session_request(strike->post->session, type, json_pack("{s:i}", "fault", strike->task->number),
                    handler, strike);
}

/* A refusal this late means that the target changed after the plan. */
static void fault_not_started(const Strike *strike, const GError *error)
{
    Task *task = strike->task;
    Runner *runner = task->runner;
    StepResult *result = task_result(task);
    if (task->state != TASK_STARTING)
        return;
    fault_task_end(task);
    g_autofree char *why = post_blame(strike->post, error->message);
    task->state = TASK_OVER;
    result->status = STEP_FAILED;
    result->started = runner->now - runner->started;
    bool touched = runner->touches > 0 || (runner->begun && runner->rollback.tasks->len > 0);
    if (error_code(error) != ERROR_REFUSED)
        runner_stop(runner, VERDICT_ERROR, "%s: %s", result->name, why);
    else if (!touched)
        runner_stop(runner, VERDICT_REFUSED, "%s: %s", result->name, why);
    else
        task_fail(task, VERDICT_INCONCLUSIVE, "the fault could not start: %s", why);
}

static void fault_announce(Runner *runner)
{
    if (!runner->announced)
        OBSERVE(runner, on_active, runner->setup.id);
    runner->announced = true;
}

/* The agent goes on watching such a fault's target, but recovery is timed from the blow. */
static bool fault_is_watched(const FaultSpec *spec)
{
    return fault_spec_is_instant(spec) && spec->duration > 0;
}

static void fault_on_applied(void *subject, const json_t *reply G_GNUC_UNUSED, const GError *error)
{
    Strike *strike = subject;
    Task *task = strike->task;
    Runner *runner = task->runner;
    task->awaited--;
    if (error) {
        tally(&strike->applied, &task->applied, false);
        tally(&strike->striking, &task->striking, false);
        runner->touches--;
        fault_not_started(strike, error);
        return;
    }
    runner->begun = true;
    if (task->state == TASK_STARTING && task->awaited > 0)
        return;
    if (fault_is_watched(fault_task_spec(task)))
        phases_note_fault_end(runner);
    if (task->state == TASK_STARTING) {
        task_begin_action(task, task->step->length);
        fault_announce(runner);
        if (task->step->argv)
            command_task_start(task);
    } else if (task_result(task)->status == STEP_PENDING) {
        task_result(task)->status = STEP_INTERRUPTED;
        task_result(task)->started = runner->now - runner->started;
    }
}

static void fault_on_prepared(void *subject, const json_t *reply G_GNUC_UNUSED, const GError *error)
{
    Strike *strike = subject;
    Task *task = strike->task;
    task->awaited--;
    if (error) {
        tally(&strike->prepared, &task->prepared, false);
        fault_not_started(strike, error);
    }
    if (task->state != TASK_STARTING || task->awaited > 0)
        return;
    ARRAY_FOREACH (Strike, each, task->strikes) {
        strike_request(each, "apply", fault_on_applied);
        tally(&each->applied, &task->applied, true);
        tally(&each->striking, &task->striking, true);
        task->runner->touches++;
    }
}

void fault_task_start(Task *task)
{
    task->state = TASK_STARTING;
    ARRAY_FOREACH (Strike, strike, task->strikes) {
        strike->post->hooked = true;
        tally(&strike->prepared, &task->prepared, true);
        strike_request(strike, "prepare", fault_on_prepared);
    }
}

void fault_task_end(Task *task)
{
    if (task->ended)
        return;
    ARRAY_FOREACH (Strike, strike, task->strikes)
        if (strike->striking || (strike->prepared && !strike->applied))
            strike_request(strike, "end", NULL);
    task->ended = true;
}

static void fault_note_end(Strike *strike)
{
    Task *task = strike->task;
    if (!strike->striking)
        return;
    tally(&strike->striking, &task->striking, false);
    if (task->striking > 0)
        return;
    const FaultSpec *spec = fault_task_spec(task);
    if (!fault_is_watched(spec))
        phases_note_fault_end(task->runner);
    if (task->step->owns_command)
        command_task_stop(task);
    else if (task->command_runs && !fault_spec_is_instant(spec) && !task->runner->stopping)
        task_fail(task, VERDICT_INCONCLUSIVE,
                  "the fault ran out after %s (%s), and %s went on without it",
                  duration_format(spec->duration).text,
                  task->step->lasts_longest ? "max_duration" : "its 'for'", task->step->argv[0]);
}

void fault_task_abandon(Task *task, const Post *post)
{
    Strike *strike = strike_find(task, post);
    if (!strike)
        return;
    task->runner->begun |= strike->applied;
    tally(&strike->prepared, &task->prepared, false);
    fault_note_end(strike);
}

void fault_task_chase(Task *task)
{
    Runner *runner = task->runner;
    if (task->prepared == 0)
        return;
    Instant end = runner->phase == PHASE_UNDO ? runner->phase_started : NEVER;
    if (task->began)
        end = MIN(end, task->began + fault_task_spec(task)->duration);
    if (runner->now - end < UNDO_TIMEOUT)
        return;
    g_autoptr(GError) error =
        g_error_new(SQUALL_ERROR, ERROR_FAILED, "it had not undone %s after %s",
                    task_result(task)->name, duration_format(UNDO_TIMEOUT).text);
    ARRAY_FOREACH (const Strike, strike, task->strikes) {
        if (!strike->prepared)
            continue;
        g_autofree char *why = post_blame(strike->post, error->message);
        runner_stop(runner, VERDICT_ERROR, "an agent was given up, so run 'squall recover': %s",
                    why);
        post_on_lost(strike->post, error);
    }
}

static void fault_take_counters(const Strike *strike, json_t *counters)
{
    StepResult *result = task_result(strike->task);
    StepHost *host = strike_result(strike);
    if (!json_is_object(counters))
        return;
    json_decref(host->counters);
    host->counters = json_incref(counters);
    result->matched -= host->matched;
    result->affected -= host->affected;
    result->matched += host->matched = message_integer(counters, "matched");
    result->affected += host->affected = message_integer(counters, "affected");
}

void fault_task_on_message(Task *task, const Post *post, const json_t *message)
{
    Strike *strike = strike_find(task, post);
    if (!strike)
        return;
    fault_take_counters(strike, json_object_get(message, "counters"));
    bool reverted = message_is(message, "reverted");
    if (reverted || message_is(message, "stopped"))
        fault_note_end(strike);
    if (!reverted)
        return;
    tally(&strike->prepared, &task->prepared, false);
    g_autoptr(GError) error = NULL;
    if (message_check(message, &error))
        return;
    g_autofree char *why = post_blame(post, error->message);
    runner_stop(task->runner, VERDICT_ERROR, "%s could not be undone: %s", task_result(task)->name,
                why);
}

static bool fault_has_no_chance(const FaultSpec *spec)
{
    g_autoptr(json_t) settings = params_describe(spec->kind->params, spec->settings);
    double chance = 1;
    return units_parse(UNIT_SHARE, message_text(settings, "chance"), &chance, NULL) && chance == 0;
}

static bool strike_has_missed(const Strike *strike)
{
    const StepHost *host = strike_result(strike);
    return host->affected == 0 &&
           !(host->matched > 0 && fault_has_no_chance(fault_task_spec(strike->task)));
}

bool fault_task_has_struck(const Task *task)
{
    ARRAY_FOREACH (const Strike, strike, task->strikes)
        if (strike_has_missed(strike) || *message_text(strike_result(strike)->counters, "doubt"))
            return false;
    return true;
}

static char *host_explain_miss(const StepHost *host)
{
    GString *notes = g_string_new(NULL);
    size_t i = 0;
    json_t *note = NULL;
    json_array_foreach (json_object_get(host->counters, "notes"), i, note)
        if (json_is_string(note))
            text_join(notes, "; ", json_string_value(note));
    if (notes->len == 0 && host->matched > 0)
        g_string_printf(notes, "%" G_GUINT64_FORMAT " matched, and chance spared them all",
                        host->matched);
    return g_string_free(notes, false);
}

/* A host on which it struck nothing was not tested, whatever it did on the others. */
void fault_task_conclude(Task *task)
{
    const StepResult *result = task_result(task);
    g_autoptr(GPtrArray) missed = g_ptr_array_new();
    g_autofree char *why = NULL;
    ARRAY_FOREACH (const Strike, strike, task->strikes) {
        const StepHost *host = strike_result(strike);
        const char *doubt = message_text(host->counters, "doubt");
        g_autofree char *blamed = *doubt ? post_blame(strike->post, doubt) : NULL;
        if (blamed)
            runner_find(task->runner, VERDICT_INCONCLUSIVE, "%s: %s", result->name, blamed);
        if (!strike->applied || !strike_has_missed(strike))
            continue;
        why = why ? why : host_explain_miss(host);
        g_ptr_array_add(missed, (Host *)strike->post->host);
    }
    if (!why)
        return;
    g_autofree char *names = task->step->hosts ? hosts_list(missed) : NULL;
    runner_find(task->runner, VERDICT_INCONCLUSIVE, "%s: %s struck nothing%s%s%s%s", result->name,
                result->fault, names ? " on " : "", names ? names : "", *why ? ": " : "", why);
}
