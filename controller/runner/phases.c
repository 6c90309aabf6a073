/* The course of a run: plan, baseline, steps, undo, rollback, recovery. */
#include "controller/runner/state.h"

const char *phase_name(Phase phase)
{
    static const char *const names[] = {
        [PHASE_PLAN] = "plan", [PHASE_BASELINE] = "baseline", [PHASE_STEPS] = "steps",
        [PHASE_UNDO] = "undo", [PHASE_ROLLBACK] = "rollback", [PHASE_RECOVERY] = "recovery",
        [PHASE_DONE] = "done",
    };
    return names[phase];
}

/* Each of the functions below returns the phase to be in. */

static Phase plan_advance_phase(Runner *runner)
{
    const World *world = runner->setup.world;
    bool stands = !runner->stopping && plan_advance(runner);
    if (runner->stopping || (stands && runner->result->dry_run))
        return PHASE_DONE;
    if (!stands)
        return PHASE_PLAN;
    g_autoptr(GPtrArray) sides = lookouts_sides(runner);
    runner->monitor = monitor_new(runner->experiment, sides, runner->now);
    world->probes_start(world->context, runner->now);
    OBSERVE(runner, on_begin);
    if (runner->experiment->baseline)
        runner_tell(runner, "baseline: measuring for %s",
                    duration_format(runner->experiment->baseline).text);
    return PHASE_BASELINE;
}

static bool baseline_judge(Runner *runner)
{
    unsigned first = runner->result->checks->len;
    if (!runner_reached(runner, runner->phase_started + runner->experiment->baseline) ||
        !monitor_report_baseline(runner->monitor, runner->result->checks))
        return false;
    const CheckResult *worst = checks_label(runner, first, "baseline", NULL);
    g_autofree char *check = worst ? check_describe(worst) : NULL;
    if (worst && worst->outcome == CHECK_BROKEN)
        runner_stop(runner, VERDICT_REFUSED, "there is no steady state: %s", check);
    else if (worst)
        runner_stop(runner, VERDICT_INCONCLUSIVE,
                    "no step was started, since the baseline cannot be judged: %s", check);
    return true;
}

static Phase baseline_advance(Runner *runner)
{
    if (!runner->stopping && !runner->steady_checked)
        runner->steady_checked = baseline_judge(runner);
    if (runner->stopping)
        return PHASE_DONE;
    bool ready = runner->steady_checked &&
                 (runner->debt != DEBT_NONE || monitor_is_calm(runner->monitor)) &&
                 custody_owe(runner);
    return ready ? PHASE_STEPS : PHASE_BASELINE;
}

static Phase steps_advance(Runner *runner)
{
    if (!runner->stopping && !sequence_advance(&runner->steps) && !runner->stopping)
        return PHASE_STEPS;
    sequence_interrupt(&runner->steps);
    return PHASE_UNDO;
}

void phases_note_fault_end(Runner *runner)
{
    runner->last_fault_end = runner->now;
    if (runner->experiment->steady->len > 0)
        runner->recovery = monitor_restart_recovery(runner->monitor, runner->now);
}

static bool tasks_are_busy(const Runner *runner)
{
    bool busy = false;
    PTR_ARRAY_FOREACH (Task, task, runner->tasks)
        busy |= command_task_is_busy(task) || task->prepared > 0;
    return busy;
}

static Phase undo_advance(Runner *runner)
{
    if (tasks_are_busy(runner) || runner->inquiries > 0)
        return PHASE_UNDO;
    PTR_ARRAY_FOREACH (Task, task, runner->tasks)
        if (task->applied)
            fault_task_conclude(task);
    if (!runner->begun || runner->result->verdict == VERDICT_REFUSED)
        return PHASE_DONE;
    if (!runner->last_fault_end)
        phases_note_fault_end(runner);
    return PHASE_ROLLBACK;
}

static Phase rollback_advance(Runner *runner)
{
    if (!sequence_advance(&runner->rollback) || tasks_are_busy(runner))
        return PHASE_ROLLBACK;
    bool complete = true;
    ARRAY_FOREACH (const StepResult, step, runner->result->rollback) {
        if (step->status == STEP_DONE)
            continue;
        complete = false;
        g_autofree char *what = g_strdup_printf("what '%s' was to undo (%s: %s)", step->summary,
                                                step->name, step_status_name(step->status));
        result_add_left(runner->result, what);
    }
    if (complete)
        custody_pay(runner);
    if (runner->recovery) {
        recovery_set_floor(runner->recovery, MAX(runner->last_action_end, runner->last_fault_end));
        if (!runner->hurried)
            runner_tell(runner, "recovery: waiting up to %s for the steady state",
                        duration_format(runner->experiment->recovery).text);
    }
    return PHASE_RECOVERY;
}

static Phase recovery_advance_phase(Runner *runner)
{
    bool recovered = !runner->recovery || recovery_is_over(runner->recovery);
    bool watched = runner->stopping ||
                   monitor_has_watched(runner->monitor, runner->last_fault_end, runner->now);
    if (!runner->hurried && !(recovered && watched))
        return PHASE_RECOVERY;
    if (runner->recovery && recovered)
        findings_report_recovery(runner);
    return PHASE_DONE;
}

static Phase phase_advance(Runner *runner)
{
    switch (runner->phase) {
    case PHASE_PLAN:
        return plan_advance_phase(runner);
    case PHASE_BASELINE:
        return baseline_advance(runner);
    case PHASE_STEPS:
        return steps_advance(runner);
    case PHASE_UNDO:
        return undo_advance(runner);
    case PHASE_ROLLBACK:
        return rollback_advance(runner);
    default:
        return recovery_advance_phase(runner);
    }
}

/* The last phase goes on, in name, until the agents have let go of the run. */
static void phases_begin_closing(Runner *runner)
{
    runner->closing = true;
    if (runner->phase < PHASE_ROLLBACK)
        custody_pay(runner);
    if (runner->begun)
        g_free(findings_report_aborts(runner));
    else if (runner->monitor)
        monitor_forget_aborts(runner->monitor);
}

void phases_advance(Runner *runner)
{
    while (!runner->closing) {
        Phase next = phase_advance(runner);
        if (next == runner->phase)
            break;
        if (next == PHASE_DONE) {
            phases_begin_closing(runner);
        } else {
            runner->phase = next;
            runner->phase_started = runner->now;
            posts_announce(runner);
        }
    }
    custody_advance(runner);
    if (runner->closing && custody_close(runner) && booking_release(runner)) {
        findings_conclude(runner);
        runner->result->elapsed = runner->now - runner->started;
        runner->phase = PHASE_DONE;
    }
}
