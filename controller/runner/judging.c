/* A step's expectations: its conditions, their breaking points, and its pattern checks. */
#include "common/protocol.h"
#include "common/text.h"
#include "controller/runner/state.h"

/* A pattern check reads all of its step each time, so a slow one looks less often. */
#define LOOK_INTERVAL (50 * MILLISECOND)
#define LOOK_COST_FACTOR 20

/* How far before its step a pattern check may look. */
#define LOOK_BACK MINUTE

static json_t *task_levels(const Task *task, double progress)
{
    const FaultSpec *spec = fault_task_spec(task);
    return params_describe_ramps(spec->kind->params, spec->settings, progress);
}

static bool task_ramps(const Task *task)
{
    g_autoptr(json_t) levels = task->step->fault ? task_levels(task, 0) : NULL;
    bool ramps = json_object_size(levels) > 0;
    PTR_ARRAY_FOREACH (const Task, child, task->children)
        ramps = ramps || task_ramps(child);
    return ramps;
}

void task_open_trial(Task *task)
{
    Runner *runner = task->runner;
    task->trial = monitor_open_trial(runner->monitor, task->step->expect,
                                     runner->now + task->step->settle, task->due);
    PTR_ARRAY_FOREACH (const Condition, condition, task->step->expect) {
        g_autoptr(GByteArray) sides =
            condition->control ? task_sides(task, condition->probe) : NULL;
        if (sides)
            trial_set_sides(task->trial, condition, sides);
    }
    if (task->step->expect->len > 0 && task_ramps(task))
        monitor_seek_onsets(runner->monitor, task->trial);
}

/* Of the step's faults that were striking then. */
static void task_gather_levels(const Task *task, Instant at, json_t *levels)
{
    if (task->step->fault && task->applied && at >= task->began && at <= task->ended_at)
        json_object_update_new(
            levels, task_levels(task, MIN(1, (double)(at - task->began) /
                                                 (double)MAX(fault_task_spec(task)->duration, 1))));
    PTR_ARRAY_FOREACH (const Task, child, task->children)
        task_gather_levels(child, at, levels);
}

static json_t *task_breaking_point(const Task *task, Instant onset)
{
    json_t *levels = json_object();
    task_gather_levels(task, onset, levels);
    g_autoptr(GString) list = g_string_new(NULL);
    const char *key = NULL;
    const json_t *level = NULL;
    json_object_foreach (levels, key, level)
        g_string_append_printf(list, "%s %s %s", list->len ? " and" : " at", key,
                               json_string_value(level));
    g_autofree char *text = g_strdup_printf("it first broke%s, %s into the step", list->str,
                                            duration_format(onset - task->began).text);
    return json_pack("{sf so ss}", "after", (double)(onset - task->began) / SECOND, "levels",
                     levels, "text", text);
}

/* Returns the place of the first of its checks. */
static unsigned task_close_trial(Task *task)
{
    Runner *runner = task->runner;
    GArray *checks = runner->result->checks;
    unsigned first = checks->len;
    if (task->trial)
        monitor_close_trial(runner->monitor, g_steal_pointer(&task->trial), checks);
    for (unsigned i = first; i < checks->len; i++) {
        CheckResult *check = &g_array_index(checks, CheckResult, i);
        if (check->onset)
            check->breaking_point = task_breaking_point(task, check->onset);
    }
    return first;
}

static void task_take_checks(Task *task, unsigned first)
{
    Runner *runner = task->runner;
    const GArray *checks = runner->result->checks;
    const char *name = task_result(task)->name;
    checks_label(runner, first, "step", name);
    for (unsigned i = first; i < checks->len; i++) {
        const CheckResult *check = &g_array_index(checks, CheckResult, i);
        g_autofree char *text = check_describe(check);
        task->doubted |= check->outcome == CHECK_UNKNOWN;
        if (check->outcome == CHECK_BROKEN)
            task_fail(task, VERDICT_FAILED, "expected %s", text);
        else if (check->outcome == CHECK_UNKNOWN)
            runner_find(runner, VERDICT_INCONCLUSIVE, "%s: cannot judge %s", name, text);
        else if (check->pattern)
            runner_tell(runner, "%s: %s: %s", name, check->pattern, check->note);
    }
}

/* What the faults of a step did, taken together. */
typedef struct {
    unsigned faults;
    uint64_t affected, unreached;
} Impact;

static void task_gather_impact(Task *task, Impact *impact)
{
    const StepResult *result = task_result(task);
    impact->faults += task->step->fault != NULL;
    impact->affected += result->affected;
    ARRAY_FOREACH (const StepHost, host, result->hosts)
        impact->unreached +=
            message_integer(json_object_get(host->counters, "details"), "unreached");
    PTR_ARRAY_FOREACH (Task, child, task->children)
        task_gather_impact(child, impact);
}

/* A protection that had nothing to react to has not failed. */
static void task_excuse_check(Task *task, CheckResult *check)
{
    Impact impact = {0};
    task_gather_impact(task, &impact);
    bool missed = impact.faults > 0 && impact.affected == 0;
    if (check->outcome == CHECK_HELD || !(missed || impact.unreached))
        return;
    g_autofree char *note = check->note;
    check->note = g_strdup_printf(
        "%s; but the fault %s", note,
        impact.unreached ? "missed connections that were older than it and never quiet: give it a "
                           "shorter 'quiet', such as 5ms"
                         : "struck nothing");
    if (missed)
        check->outcome = CHECK_UNKNOWN;
}

static void task_judge_patterns(Task *task)
{
    Runner *runner = task->runner;
    const World *world = runner->setup.world;
    const GPtrArray *patterns = task->step->patterns;
    Scene scene = monitor_scene(runner->monitor, runner->now);
    scene.start = task->began;
    scene.end = task->ended_at;
    scene.from = MIN(task->began + task->step->settle, scene.end);
    unsigned first = runner->result->checks->len;
    for (CheckResult check;
         task->patterns_judged < patterns->len &&
         pattern_judge(patterns->pdata[task->patterns_judged], &scene, &check);) {
        task_excuse_check(task, &check);
        g_array_append_val(runner->result->checks, check);
        task->patterns_judged++;
    }
    task_take_checks(task, first);
    Duration cost = world->now(world->context) - runner->now;
    task->next_look = runner->now + MAX(LOOK_INTERVAL, LOOK_COST_FACTOR * cost);
}

bool task_judge(Task *task)
{
    Runner *runner = task->runner;
    if (task->trial && !monitor_trial_is_complete(runner->monitor, task->trial))
        return false;
    if (task->trial)
        task_take_checks(task, task_close_trial(task));
    if (task->patterns_judged < task->step->patterns->len &&
        runner_reached(runner, task->next_look))
        task_judge_patterns(task);
    return task->patterns_judged == task->step->patterns->len;
}

void task_abandon_trial(Task *task)
{
    static const char why[] = "the step was interrupted";
    GArray *checks = task->runner->result->checks;
    unsigned first = task_close_trial(task);
    for (unsigned i = first; i < checks->len; i++) {
        CheckResult *check = &g_array_index(checks, CheckResult, i);
        check->outcome = CHECK_UNKNOWN;
        g_free(check->note);
        check->note = g_strdup(why);
    }
    for (const GPtrArray *patterns = task->step->patterns; task->patterns_judged < patterns->len;) {
        CheckResult check = pattern_give_up(patterns->pdata[task->patterns_judged++], why);
        g_array_append_val(checks, check);
    }
    checks_label(task->runner, first, "step", task_result(task)->name);
}

void tasks_forget_samples(Runner *runner)
{
    Instant needed = runner->now;
    PTR_ARRAY_FOREACH (const Task, task, runner->tasks)
        if (task->step->patterns->len > 0 &&
            (task->state == TASK_ACTING || task->state == TASK_JUDGING))
            needed = MIN(needed, task->began);
    monitor_forget_before(runner->monitor, needed - LOOK_BACK);
}
