/* The runner's events, and its clock. */
#include <signal.h>

#include "common/protocol.h"
#include "controller/runner/state.h"

/* How often abort rules are judged between samples, as outstanding requests grow older. */
#define TICK (10 * MILLISECOND)

/* How often every connection is looked after. */
#define ROUND (50 * MILLISECOND)

/* A wake-up that is later than this was held up by more than the scheduler's ordinary jitter. */
#define STALL (10 * MILLISECOND)

/* A terminal that closes, or `timeout`, sends its signal twice. That must not cost the rollback. */
#define SIGNAL_ECHO (250 * MILLISECOND)

static Instant runner_clock(const Runner *runner)
{
    return runner->setup.world->now(runner->setup.world->context);
}

Runner *runner_new(const RunnerSetup *setup)
{
    const Experiment *experiment = setup->experiment;
    Runner *runner = g_new(Runner, 1);
    *runner = (Runner){
        .setup = *setup,
        .experiment = experiment,
        .result = result_new(setup->id, experiment->name),
        .policies = g_ptr_array_new(),
        .posts_by_host = g_new0(Post *, roster_span(setup->roster)),
        .posts = g_ptr_array_new_with_free_func((GDestroyNotify)post_free),
        .census = census_new(setup->roster),
        .booking = {.struck = g_ptr_array_new(), .unconfirmed = g_ptr_array_new()},
        .tasks = g_ptr_array_new_with_free_func((GDestroyNotify)task_free),
        .lookouts = g_ptr_array_new_with_free_func((GDestroyNotify)lookout_free),
        .figures = g_array_new(false, false, sizeof(ProbeFigures)),
        .gates = json_array(),
        .tellings = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
        .timer = NEVER,
        .first_signal = NEVER,
    };
    runner->result->seed = setup->seed;
    runner->result->spreads = experiment->spreads;
    runner->result->dry_run = setup->options->dry_run;
    PTR_ARRAY_FOREACH (const char, warning, experiment->warnings)
        g_ptr_array_add(runner->result->warnings, g_strdup(warning));
    g_ptr_array_add(runner->policies, (Policy *)setup->policy);
    if (experiment->limits)
        g_ptr_array_add(runner->policies, experiment->limits);
    tasks_build(runner, &runner->steps, experiment->steps, runner->result->steps);
    tasks_build(runner, &runner->rollback, experiment->rollback, runner->result->rollback);
    return runner;
}

Result *runner_finish(Runner *runner)
{
    Result *result = runner->result;
    g_clear_pointer(&runner->monitor, monitor_free);
    g_ptr_array_unref(runner->steps.tasks);
    g_ptr_array_unref(runner->rollback.tasks);
    g_ptr_array_unref(runner->tasks);
    g_ptr_array_unref(runner->lookouts);
    g_clear_pointer(&runner->locators, g_ptr_array_unref);
    booking_clear(&runner->booking);
    census_free(runner->census);
    g_ptr_array_unref(runner->posts);
    g_free(runner->posts_by_host);
    g_ptr_array_unref(runner->policies);
    g_array_unref(runner->figures);
    json_decref(runner->gates);
    g_hash_table_unref(runner->tellings);
    g_free(runner);
    return result;
}

bool runner_is_done(const Runner *runner)
{
    return runner->phase == PHASE_DONE;
}

void runner_tell(Runner *runner, const char *format, ...)
{
    g_autofree char *text = TEXT_OF(format);
    OBSERVE(runner, on_event, runner->now - runner->started, text);
    runner->next_snapshot = runner->now;
}

void runner_find(Runner *runner, Verdict verdict, const char *format, ...)
{
    g_autofree char *text = TEXT_OF(format);
    result_add_finding(runner->result, verdict, text);
}

static void runner_end_faults(Runner *runner)
{
    if (runner->phase != PHASE_STEPS || runner->stopping)
        return;
    PTR_ARRAY_FOREACH (const Post, post, runner->posts)
        if (post->hooked && !post->lost)
            session_request(post->session, "end", NULL, NULL, NULL);
}

static void runner_wind_down(Runner *runner, Verdict verdict, const char *reason)
{
    if (runner->stopping && verdict != VERDICT_ERROR)
        return;
    if (runner->phase > PHASE_PLAN && !runner->stopping)
        OBSERVE(runner, on_stop, verdict, reason);
    runner->stopping = true;
    result_add_finding(runner->result, verdict, reason);
    if (runner->phase > PHASE_BASELINE)
        runner_tell(runner, "stopping: %s", reason);
}

void runner_stop(Runner *runner, Verdict verdict, const char *format, ...)
{
    runner_end_faults(runner);
    g_autofree char *reason = TEXT_OF(format);
    runner_wind_down(runner, verdict, reason);
}

void runner_interrupt(Runner *runner, const char *reason)
{
    runner_stop(runner, VERDICT_ABORTED, "%s", reason);
    runner->result->interrupted = true;
    runner->hurried |= runner->phase == PHASE_RECOVERY;
}

/* Sends `end` before it so much as words the reason. */
void runner_trip(Runner *runner)
{
    runner_end_faults(runner);
    runner->begun |= runner->touches > 0; /* an `apply` may be on its way */
    g_autofree char *reason = findings_report_aborts(runner);
    runner_wind_down(runner, runner->begun ? VERDICT_ABORTED : VERDICT_REFUSED, reason);
}

bool runner_reached(Runner *runner, Instant when)
{
    if (when > runner->now)
        runner->wake = MIN(runner->wake, when);
    return when <= runner->now;
}

static Duration runner_phase_length(const Runner *runner)
{
    const Experiment *experiment = runner->experiment;
    Duration length = 0;
    if (runner->phase == PHASE_BASELINE)
        length = experiment->baseline;
    else if (runner->phase == PHASE_STEPS)
        length = steps_length(experiment->steps);
    else if (runner->phase == PHASE_ROLLBACK)
        length = steps_length(experiment->rollback);
    else if (runner->phase == PHASE_RECOVERY && runner->recovery)
        length = experiment->recovery + experiment->baseline;
    return length == NEVER ? 0 : length;
}

static void runner_show(Runner *runner)
{
    if (runner->monitor)
        monitor_figures(runner->monitor, runner->now, runner->figures);
    PTR_ARRAY_FOREACH (const Task, task, runner->tasks)
        if (task->state == TASK_ACTING)
            task_result(task)->elapsed = runner->now - task->began;
    Snapshot snapshot = {
        .id = runner->result->id,
        .name = runner->result->name,
        .seed = runner->result->seed,
        .phase = runner->phase,
        .elapsed = runner->now - runner->started,
        .phase_elapsed = runner->now - runner->phase_started,
        .phase_length = runner_phase_length(runner),
        .probes = runner->figures,
        .steps = runner->result->steps,
        .gates = runner->gates,
        .checks = runner->result->checks,
    };
    OBSERVE(runner, on_snapshot, &snapshot);
}

/* Begins the handling of an event. False if the run is over. */
static bool runner_enter(Runner *runner)
{
    if (runner_is_done(runner))
        return false;
    Instant idle_since = MAX(runner->now, runner->timer);
    runner->now = runner_clock(runner);
    Duration stall = runner->now - idle_since;
    if (stall <= STALL)
        return true;
    Duration neglect = 0;
    PTR_ARRAY_FOREACH (const Post, post, runner->posts) {
        session_excuse(post->session, stall);
        neglect = MAX(neglect, session_neglect(post->session, runner->now));
    }
    if (runner->monitor)
        monitor_stall(runner->monitor, stall);
    if (neglect >= HEARTBEAT_TIMEOUT)
        runner_stop(runner, VERDICT_ABORTED,
                    "the controller did not run for %s, so its faults expired",
                    duration_format(stall).text);
    return true;
}

static bool runner_every(Runner *runner, Instant *next, Duration interval)
{
    bool due = *next <= runner->now;
    if (due)
        *next = runner->now + interval;
    runner->wake = MIN(runner->wake, *next);
    return due;
}

static void runner_measure(Runner *runner)
{
    if (!runner->monitor || runner->experiment->probes->len == 0)
        return;
    if (runner_every(runner, &runner->next_tick, TICK) &&
        monitor_tick(runner->monitor, runner->now))
        runner_trip(runner);
    monitor_digest(runner->monitor);
    if (runner->experiment->pattern_count > 0 &&
        runner_every(runner, &runner->next_forgetting, SECOND))
        tasks_forget_samples(runner);
}

static void runner_advance(Runner *runner)
{
    runner->wake = NEVER;
    if (runner_every(runner, &runner->next_round, ROUND))
        posts_tend(runner);
    runner_measure(runner);
    phases_advance(runner);

    bool done = runner_is_done(runner);
    if (done ||
        (runner->monitor && runner_every(runner, &runner->next_snapshot, SNAPSHOT_INTERVAL)))
        runner_show(runner);
    Instant wake = done ? NEVER : runner->wake;
    if (wake < runner->timer || runner->timer <= runner->now || done) {
        runner->timer = wake;
        runner->setup.world->wake_at(runner->setup.world->context, wake);
    }
}

void runner_start(Runner *runner)
{
    runner->started = runner->phase_started = runner->now = runner_clock(runner);
    plan_start(runner);
    runner_advance(runner);
}

void runner_on_timer(Runner *runner)
{
    if (!runner_enter(runner))
        return;
    runner->timer = runner->now;
    runner_advance(runner);
}

void runner_on_signal(Runner *runner, int number, const char *cause)
{
    if (!runner_enter(runner))
        return;
    char reason[32];
    g_snprintf(reason, sizeof reason, "interrupted by SIG%s", sigabbrev_np(number));
    runner_interrupt(runner, *cause ? cause : reason);
    /* Ctrl-C reaches a held command too, which may have been heard of first. */
    if (runner->result->command_status == 128 + number)
        runner->result->command_status = -1;
    if (runner->first_signal == NEVER) {
        runner->first_signal = runner->now;
    } else {
        runner->hurried = true;
        if (runner->phase == PHASE_ROLLBACK && runner->now - runner->first_signal >= SIGNAL_ECHO)
            sequence_interrupt(&runner->rollback);
    }
    runner_advance(runner);
}

void runner_on_connected(Runner *runner, const Host *host, const json_t *hello)
{
    if (!runner_enter(runner))
        return;
    Post *post = post_of(runner, host);
    post->greeted = true;
    session_note_hello(post->session);
    if (!post->name)
        post->name = g_strdup(message_text(hello, "host"));
    runner_advance(runner);
}

static void runner_hear_abort(Runner *runner, const Post *post, const json_t *message)
{
    g_autofree char *reason = post_blame(post, message_text(message, "reason"));
    if (json_is_true(json_object_get(message, "failed")))
        runner_stop(runner, VERDICT_ERROR, "%s", reason);
    else
        runner_interrupt(runner, reason);
}

static void runner_hear(Runner *runner, Post *post, const json_t *message)
{
    Task *task = task_find(runner, message_integer(message, "fault"));
    if (message_is(message, "abort"))
        runner_hear_abort(runner, post, message);
    else if (message_is(message, "told"))
        gates_on_told(runner, message);
    else if (json_object_get(message, "probe"))
        lookouts_on_message(post, message);
    else if (task && task->step->action == ACTION_FAULT)
        fault_task_on_message(task, post, message);
    else if (task && task->posts)
        remote_task_on_message(task, post, message);
}

void runner_on_message(Runner *runner, const Host *host, const json_t *message)
{
    if (!runner_enter(runner))
        return;
    Post *post = post_of(runner, host);
    if (!session_receive(post->session, message) && post->enlisted)
        runner_hear(runner, post, message);
    runner_advance(runner);
}

void runner_on_lost(Runner *runner, const Host *host, const GError *error)
{
    if (!runner_enter(runner))
        return;
    post_on_lost(post_of(runner, host), error);
    runner_advance(runner);
}

void runner_on_answer(Runner *runner, bool yes, const char *user)
{
    if (!runner_enter(runner))
        return;
    gates_answer(runner, 0, yes, user);
    runner_advance(runner);
}

void runner_on_recorded(Runner *runner, const GError *error)
{
    if (!runner_enter(runner))
        return;
    booking_on_recorded(runner, error);
    runner_advance(runner);
}

void runner_on_request(Runner *runner, unsigned probe, uint64_t serial, Instant planned)
{
    if (runner_enter(runner) &&
        monitor_begin(runner->monitor, probe, serial, planned, runner->now)) {
        runner_trip(runner);
        runner_advance(runner);
    }
}

void runner_on_sample(Runner *runner, unsigned probe, const Sample *sample)
{
    if (!runner_enter(runner))
        return;
    if (monitor_finish(runner->monitor, probe, sample, runner->now))
        runner_trip(runner);
    runner_advance(runner);
}

void runner_on_exit(Runner *runner, unsigned task, int status)
{
    if (!runner_enter(runner))
        return;
    command_task_on_exit(task_find(runner, task), status);
    runner_advance(runner);
}
