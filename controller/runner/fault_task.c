/* A fault step, from `prepare` to `reverted`. */
#include "common/protocol.h"
#include "common/text.h"
#include "controller/runner/state.h"

const FaultSpec *fault_task_spec(const Task *task)
{
    return task->completed ? task->completed : task->step->fault;
}

static void fault_request(Task *task, const char *type, ReplyHandler handler)
{
    session_request(task->runner->session, type, json_pack("{s:i}", "fault", task->number), handler,
                    task);
}

/* A refusal this late means that the target changed after the plan. */
static void fault_not_started(Task *task, const GError *error)
{
    Runner *runner = task->runner;
    StepResult *result = task_result(task);
    if (task->state != TASK_STARTING)
        return;
    task->state = TASK_OVER;
    result->status = STEP_FAILED;
    result->started = runner->now - runner->started;
    bool touched = runner->touches > 0 || (runner->begun && runner->rollback.tasks->len > 0);
    if (error_code(error) != ERROR_REFUSED)
        runner_stop(runner, VERDICT_ERROR, "%s: %s", result->name, error->message);
    else if (!touched)
        runner_stop(runner, VERDICT_REFUSED, "%s: %s", result->name, error->message);
    else
        task_fail(task, VERDICT_INCONCLUSIVE, "the fault could not start: %s", error->message);
}

static void fault_announce(Runner *runner)
{
    const Observer *observer = &runner->setup.options->observer;
    if (!runner->announced && observer->on_active)
        observer->on_active(observer->context, runner->setup.id);
    runner->announced = true;
}

/* The agent goes on watching such a fault's target, but recovery is timed from the blow. */
static bool fault_is_watched(const FaultSpec *spec)
{
    return fault_spec_is_instant(spec) && spec->duration > 0;
}

static void fault_on_applied(void *subject, const json_t *reply G_GNUC_UNUSED, const GError *error)
{
    Task *task = subject;
    Runner *runner = task->runner;
    if (error) {
        fault_task_end(task);
        task->applied = task->striking = false;
        runner->touches--;
        fault_not_started(task, error);
        return;
    }
    runner->begun = true;
    if (fault_is_watched(fault_task_spec(task)))
        phases_note_fault_end(runner);
    if (task->state != TASK_STARTING) {
        task_result(task)->status = STEP_INTERRUPTED;
        task_result(task)->started = runner->now - runner->started;
        return;
    }
    task_begin_action(task, task->step->length);
    fault_announce(runner);
    if (task->step->argv)
        command_task_start(task);
}

static void fault_on_prepared(void *subject, const json_t *reply G_GNUC_UNUSED, const GError *error)
{
    Task *task = subject;
    if (error) {
        task->prepared = false;
        fault_not_started(task, error);
    } else if (task->state == TASK_STARTING) {
        fault_request(task, "apply", fault_on_applied);
        task->applied = task->striking = true;
        task->runner->touches++;
    }
}

void fault_task_start(Task *task)
{
    task->state = TASK_STARTING;
    task->prepared = task->runner->hooked = true;
    fault_request(task, "prepare", fault_on_prepared);
}

void fault_task_end(Task *task)
{
    if (task->striking && !task->ended)
        fault_request(task, "end", NULL);
    task->ended = true;
}

static void fault_note_end(Task *task)
{
    if (!task->striking)
        return;
    task->striking = false;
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

void fault_task_abandon(Task *task)
{
    task->runner->begun |= task->applied;
    task->prepared = false;
    fault_note_end(task);
}

static void fault_take_counters(Task *task, json_t *counters)
{
    StepResult *result = task_result(task);
    if (!json_is_object(counters))
        return;
    json_decref(result->counters);
    result->counters = json_incref(counters);
    result->matched = message_integer(counters, "matched");
    result->affected = message_integer(counters, "affected");
}

void fault_task_on_message(Task *task, const json_t *message)
{
    fault_take_counters(task, json_object_get(message, "counters"));
    bool reverted = message_is(message, "reverted");
    if (reverted || message_is(message, "stopped"))
        fault_note_end(task);
    if (!reverted)
        return;
    task->prepared = false;
    g_autoptr(GError) error = NULL;
    if (!message_check(message, &error))
        runner_stop(task->runner, VERDICT_ERROR, "%s could not be undone: %s",
                    task_result(task)->name, error->message);
}

static bool fault_has_no_chance(const FaultSpec *spec)
{
    g_autoptr(json_t) settings = params_describe(spec->kind->params, spec->settings);
    double chance = 1;
    return units_parse(UNIT_SHARE, message_text(settings, "chance"), &chance, NULL) && chance == 0;
}

void fault_task_conclude(Task *task)
{
    const StepResult *result = task_result(task);
    const char *doubt = message_text(result->counters, "doubt");
    if (*doubt)
        runner_find(task->runner, VERDICT_INCONCLUSIVE, "%s: %s", result->name, doubt);
    if (result->affected > 0 || (result->matched > 0 && fault_has_no_chance(fault_task_spec(task))))
        return;
    g_autoptr(GString) notes = g_string_new(NULL);
    size_t i = 0;
    json_t *note = NULL;
    json_array_foreach (json_object_get(result->counters, "notes"), i, note)
        if (json_is_string(note))
            text_join(notes, "; ", json_string_value(note));
    if (notes->len == 0 && result->matched > 0)
        g_string_printf(notes, "%" G_GUINT64_FORMAT " matched, and chance spared them all",
                        result->matched);
    runner_find(task->runner, VERDICT_INCONCLUSIVE, "%s: %s struck nothing%s%s", result->name,
                result->fault, notes->len ? ": " : "", notes->str);
}
