/* Steps as they run: their order, their time, and their expectations. */
#include "controller/runner/state.h"

static Task *task_new(Runner *runner, const Step *step, Task *parent, GArray *results)
{
    Task *task = g_new(Task, 1);
    *task = (Task){
        .runner = runner,
        .step = step,
        .number = runner->tasks->len + 1,
        .parent = parent,
        .children = g_ptr_array_new(),
        .results = results,
        .place = results->len,
    };
    g_ptr_array_add(runner->tasks, task);
    StepResult result = {
        .name = g_strdup(step->name),
        .fault = step->fault ? step->fault->kind->name : NULL,
        .summary = step_describe(step),
        .hosts = step_hosts_new(),
        .depth = parent ? task_result(parent)->depth + 1 : 0,
        .runs_program = step->action == ACTION_RUN || step->owns_command,
    };
    g_array_append_val(results, result);
    PTR_ARRAY_FOREACH (const Step, child, step->children)
        g_ptr_array_add(task->children, task_new(runner, child, task, results));
    return task;
}

void tasks_build(Runner *runner, Sequence *sequence, const GPtrArray *steps, GArray *results)
{
    sequence->tasks = g_ptr_array_new();
    PTR_ARRAY_FOREACH (const Step, step, steps)
        g_ptr_array_add(sequence->tasks, task_new(runner, step, NULL, results));
}

void task_free(Task *task)
{
    g_ptr_array_unref(task->children);
    g_clear_pointer(&task->posts, g_ptr_array_unref);
    g_clear_pointer(&task->strikes, g_array_unref);
    fault_spec_free(task->completed);
    g_free(task);
}

Task *task_find(const Runner *runner, int64_t number)
{
    return number >= 1 && number <= runner->tasks->len ? runner->tasks->pdata[number - 1] : NULL;
}

StepResult *task_result(const Task *task)
{
    return &g_array_index(task->results, StepResult, task->place);
}

static int post_compare(const void *post, const void *element)
{
    return (int)((const Post *)post)->host->index - (int)(*(Post *const *)element)->host->index;
}

int task_find_post(const Task *task, const Post *post)
{
    void **found = task->posts ? bsearch(post, task->posts->pdata, task->posts->len, sizeof(void *),
                                         post_compare)
                               : NULL;
    return found ? (int)(found - task->posts->pdata) : -1;
}

void task_spread(Task *task)
{
    task->strikes = g_array_sized_new(false, false, sizeof(Strike), task->posts->len);
    PTR_ARRAY_FOREACH (Post, post, task->posts) {
        Strike strike = {.task = task, .post = post};
        g_array_append_val(task->strikes, strike);
    }
}

Strike *strike_find(const Task *task, const Post *post)
{
    int place = task_find_post(task, post);
    return place < 0 ? NULL : &g_array_index(task->strikes, Strike, place);
}

static Sequence *task_sequence(const Task *task)
{
    Runner *runner = task->runner;
    return task->results == runner->result->rollback ? &runner->rollback : &runner->steps;
}

/* Approvals are still asked for, since they may guard steps further on. */
static bool task_asks(const Task *task)
{
    bool asks = task->step->question;
    PTR_ARRAY_FOREACH (const Task, child, task->children)
        asks = asks || task_asks(child);
    return asks;
}

static bool step_proves_something(const Step *step)
{
    return step->fault || step->argv || step->until || step->expect->len || step->patterns->len;
}

/* A fault that is starting is cut once it has struck. */
void task_cut(Task *task)
{
    task->cut = true;
    PTR_ARRAY_FOREACH (Task, child, task->children)
        task_cut(child);
    if (task->state > TASK_DELAYED || task_asks(task))
        return;
    task->state = TASK_OVER;
    if (step_proves_something(task->step))
        runner_find(task->runner, VERDICT_INCONCLUSIVE,
                    "%s: the step around it ended before it could start", task_result(task)->name);
}

static void task_cut_successors(const Task *task)
{
    if (task->parent && task->parent->step->action == ACTION_SEQUENCE)
        PTR_ARRAY_FOREACH (Task, sibling, task->parent->children)
            if (sibling->number > task->number)
                task_cut(sibling);
}

void task_fail(Task *task, Verdict verdict, const char *format, ...)
{
    Runner *runner = task->runner;
    Sequence *sequence = task_sequence(task);
    bool tolerated = false;
    for (Task *holder = task; holder && !tolerated; holder = holder->parent) {
        holder->failed = true;
        tolerated = holder->step->on_fail == ON_FAIL_CONTINUE;
    }
    sequence->skipping |= !tolerated;

    g_autofree char *text = TEXT_OF(format);
    const char *name = task_result(task)->name;
    runner_find(runner, sequence == &runner->rollback ? VERDICT_ERROR : verdict, "%s: %s", name,
                text);
    runner_tell(runner, "%s: %s", name, text);
    for (Task *inner = task; tolerated && inner->step->on_fail != ON_FAIL_CONTINUE;
         inner = inner->parent)
        task_cut_successors(inner);
}

void task_begin_action(Task *task, Duration length)
{
    Runner *runner = task->runner;
    const Step *step = task->step;
    StepResult *result = task_result(task);
    task->state = TASK_ACTING;
    task->began = runner->now;
    task->due = length == NEVER ? NEVER : runner->now + length;
    task_open_trial(task);
    goal_open(task);
    runner->begun |= !step->children;
    result->status = STEP_RUNNING;
    result->started = runner->now - runner->started;
    runner_tell(runner, "%s: %s", result->name, result->summary);
}

static void task_schedule(Task *task)
{
    task->state = TASK_DELAYED;
    task->due = task->runner->now + task->step->after;
}

static void task_start(Task *task)
{
    switch (task->step->action) {
    case ACTION_FAULT:
        fault_task_start(task);
        break;
    case ACTION_WAIT:
        task_begin_action(task, task->step->length);
        break;
    case ACTION_RUN:
        task_begin_action(task, NEVER);
        command_task_start(task);
        break;
    case ACTION_APPROVE:
        task_begin_action(task, NEVER);
        gate_open(task);
        break;
    default:
        task_begin_action(task, NEVER);
    }
}

static bool children_have_reached(const Task *task, TaskState state)
{
    for (unsigned i = task->passed; i < task->children->len; i++)
        if (((const Task *)task->children->pdata[i])->state < state)
            return false;
    return true;
}

static bool task_has_acted(Task *task)
{
    if (task->step->children)
        return children_have_reached(task, TASK_JUDGING);
    if (task->step->question)
        return gate_is_passed(task);
    if (task->cut && !task->step->argv)
        return !task->striking;
    if (task->step->argv)
        return !command_task_is_busy(task) && !task->striking;
    return runner_reached(task->runner, task->due) && !task->striking;
}

static void task_end_action(Task *task, bool in_full)
{
    Runner *runner = task->runner;
    gate_close(task);
    goal_close(task, in_full);
    task->state = TASK_JUDGING;
    task->ended_at = runner->now;
    trial_set_end(task->trial, runner->now);
    task_result(task)->elapsed = runner->now - task->began;
    runner->last_action_end = runner->now;
}

static void task_conclude(Task *task)
{
    task->state = TASK_OVER;
    task_result(task)->status = task->failed ? STEP_FAILED : STEP_DONE;
    if (!task->failed)
        runner_tell(task->runner, "%s: done", task_result(task)->name);
}

static const Task *task_last_wave(const Task *task)
{
    return task->runner->tasks->pdata[task->number - 2]; /* numbers start at 1 */
}

/* A wave's final counters come once it is undone, and may yet show that it struck. */
static bool task_awaits_counters(const Task *task)
{
    const Task *last = task->step->widens ? task_last_wave(task) : NULL;
    return last && last->prepared > 0 && !fault_task_has_struck(last);
}

/* Even `on_fail: continue` goes on only to the step after the waves. */
static bool task_may_widen(Task *task)
{
    const Task *last = task_last_wave(task);
    StepStatus status = task_result(last)->status;
    bool held = status == STEP_DONE && !last->doubted && fault_task_has_struck(last);
    if (held || status == STEP_PENDING)
        return held;
    g_autofree char *text =
        g_strconcat(task_result(task)->name,
                    ": not started, as the last wave was not shown to be harmless", NULL);
    runner_tell(task->runner, "%s", text);
    result_add_finding(task->runner->result, VERDICT_INCONCLUSIVE, text);
    return false;
}

static void task_advance(Task *task);

static void task_advance_children(Task *task)
{
    bool skipping = task_sequence(task)->skipping;
    for (unsigned i = task->passed; i < task->children->len; i++) {
        Task *child = task->children->pdata[i];
        if (child->state == TASK_IDLE)
            task_schedule(child);
        task_advance(child);
        task->passed += i == task->passed && child->state == TASK_OVER;
        if (task->step->action == ACTION_SEQUENCE && child->state != TASK_OVER)
            break;
    }
    if (skipping != task_sequence(task)->skipping)
        task->runner->wake =
            task->runner->now; /* children that were passed over may now be skipped */
}

static void task_advance(Task *task)
{
    Runner *runner = task->runner;
    if (task->state == TASK_DELAYED && task_awaits_counters(task))
        return;
    if (task->state == TASK_DELAYED &&
        (task_sequence(task)->skipping || (task->step->widens && !task_may_widen(task))))
        task->state = TASK_OVER;
    if (task->state == TASK_DELAYED && runner_reached(runner, task->due) &&
        !(runner->stopping && runner->phase == PHASE_STEPS))
        task_start(task);
    if (task->state == TASK_ACTING)
        goal_watch(task);
    if (task->state == TASK_ACTING && task->cut && task->step->fault)
        fault_task_end(task);
    if (task->state == TASK_ACTING || task->state == TASK_JUDGING)
        task_advance_children(task);
    if (task->state == TASK_ACTING && task_has_acted(task))
        task_end_action(task,
                        !task->cut && !(task->step->children && task_sequence(task)->skipping));
    if (task->state == TASK_JUDGING && children_have_reached(task, TASK_OVER) && task_judge(task))
        task_conclude(task);
}

bool sequence_advance(Sequence *sequence)
{
    for (; sequence->next < sequence->tasks->len; sequence->next++) {
        Task *task = sequence->tasks->pdata[sequence->next];
        if (task->state == TASK_IDLE)
            task_schedule(task);
        task_advance(task);
        if (task->state != TASK_OVER)
            return false;
    }
    return true;
}

static void task_interrupt(Task *task)
{
    PTR_ARRAY_FOREACH (Task, child, task->children)
        task_interrupt(child);
    if (task->state == TASK_ACTING)
        task_end_action(task, false);
    if (task->state == TASK_JUDGING) {
        task_abandon_trial(task);
        task_result(task)->status = STEP_INTERRUPTED;
    }
    command_task_stop(task);
    task->state = TASK_OVER;
}

void sequence_interrupt(Sequence *sequence)
{
    PTR_ARRAY_FOREACH (Task, task, sequence->tasks)
        task_interrupt(task);
}
