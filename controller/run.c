/* A runner's real world: the loop, the agents, the shared record, the probes, programs and signals.
 */
#include "controller/run.h"

#include <signal.h>

#include "common/program.h"
#include "common/protocol.h"
#include "common/worker.h"
#include "controller/local/caller.h"
#include "controller/local/enclosure.h"
#include "controller/local/programs.h"
#include "controller/local/prompt.h"
#include "controller/runner/runner.h"

typedef struct {
    const Experiment *experiment;
    Loop *loop;
    Event *timer, *locating;
    GPtrArray *signals; /* Event */
    GPtrArray *sources; /* ProbeSource */
    Prompt *prompt;
    Fleet *fleet;
    GHashTable *lines; /* from a Host to its Line */
    Worker *clerk;     /* for the record, or NULL */
    RecordChange change;
    void *change_subject;
    Programs *programs;
    Runner *runner;
    int cause_fd;
} Run;

typedef struct {
    Run *run;
    const NamedProbe *named;
    Probe *probe;
} ProbeSource;

typedef struct {
    Run *run;
    const Host *host;
    Uplink *link;
} Line;

static Instant run_now(void *context G_GNUC_UNUSED)
{
    return clock_now();
}

static void run_wake_at(void *context, Instant when)
{
    Run *run = context;
    timer_set(run->timer, when);
    if (runner_is_done(run->runner))
        event_base_loopbreak(run->loop);
}

static void run_on_timer(evutil_socket_t fd G_GNUC_UNUSED, short events G_GNUC_UNUSED, void *data)
{
    runner_on_timer(((Run *)data)->runner);
}

static char *run_read_cause(const Run *run)
{
    char cause[256] = "";
    ssize_t length = run->cause_fd ? pread(run->cause_fd, cause, sizeof cause - 1, 0) : 0;
    return g_strndup(cause, MAX(length, 0));
}

static void run_on_signal(evutil_socket_t number, short events G_GNUC_UNUSED, void *data)
{
    const Run *run = data;
    g_autofree char *cause = run_read_cause(run);
    runner_on_signal(run->runner, number, cause);
}

static void line_on_connected(void *context, const json_t *hello)
{
    const Line *line = context;
    runner_on_connected(line->run->runner, line->host, hello);
}

static void line_on_message(void *context, const json_t *message)
{
    const Line *line = context;
    /* A server tells the agent to stop as well, which may be heard of before its signal. */
    g_autofree char *cause = message_is(message, "abort") ? run_read_cause(line->run) : NULL;
    g_autoptr(json_t) reworded = NULL;
    if (cause && *cause && !json_is_true(json_object_get(message, "failed"))) {
        reworded = json_deep_copy(message);
        json_object_set_new(reworded, "reason", json_text(cause));
    }
    runner_on_message(line->run->runner, line->host, reworded ? reworded : message);
}

static void line_on_lost(void *context, const GError *error)
{
    const Line *line = context;
    runner_on_lost(line->run->runner, line->host, error);
}

static void line_free(void *data)
{
    Line *line = data;
    uplink_free(line->link);
    g_free(line);
}

static Uplink *run_uplink(Run *run, const Host *host)
{
    static const UplinkHandlers handlers = {line_on_connected, line_on_message, line_on_lost};
    Line *line = g_hash_table_lookup(run->lines, host);
    if (!line) {
        line = g_new(Line, 1);
        *line = (Line){run, host, fleet_uplink(run->fleet, host, &handlers, line)};
        g_hash_table_insert(run->lines, (Host *)host, line);
    }
    return line->link;
}

static void run_agent_connect(void *context, const Host *host)
{
    uplink_connect(run_uplink(context, host));
}

static void run_agent_send(void *context, const Host *host, json_t *message)
{
    uplink_send(run_uplink(context, host), message);
}

static void run_agent_disconnect(void *context, const Host *host)
{
    uplink_disconnect(run_uplink(context, host));
}

static void clerk_work(void *context, GError **error)
{
    const Run *run = context;
    store_change(fleet_store(run->fleet), run->change, run->change_subject, error);
}

static void clerk_on_done(void *context, const GError *error)
{
    runner_on_recorded(((Run *)context)->runner, error);
}

static void run_record_change(void *context, RecordChange change, void *subject)
{
    Run *run = context;
    run->change = change;
    run->change_subject = subject;
    worker_submit(run->clerk, clerk_work, clerk_on_done, run);
}

static void run_on_answer(void *context, bool yes)
{
    g_autofree char *user = caller_name();
    runner_on_answer(((Run *)context)->runner, yes, user);
}

static bool run_ask(void *context, bool asking)
{
    return prompt_listen(((Run *)context)->prompt, asking);
}

static void run_on_locating(evutil_socket_t fd G_GNUC_UNUSED, short events G_GNUC_UNUSED,
                            void *data)
{
    Run *run = data;
    PTR_ARRAY_FOREACH (const ProbeSource, source, run->sources) {
        if (!probe_is_inside(source->named->spec))
            continue;
        runner_locate(run->runner, source->named->index);
        timer_set(run->locating, clock_now() + PROBE_LOCATE_INTERVAL);
    }
}

static void run_probe_located(void *context, unsigned probe, const Whereabouts *whereabouts)
{
    PTR_ARRAY_FOREACH (const ProbeSource, source, ((Run *)context)->sources)
        if (source->named->index == probe)
            probe_located(source->probe, whereabouts);
}

static void run_probes_start(void *context, Instant first)
{
    timer_set(((Run *)context)->locating, first);
    PTR_ARRAY_FOREACH (ProbeSource, source, ((Run *)context)->sources)
        probe_start(source->probe, first + source->named->phase);
}

static void source_on_start(void *context, uint64_t serial, Instant planned)
{
    const ProbeSource *source = context;
    runner_on_request(source->run->runner, source->named->index, serial, planned);
    if (source->named->spec->kind->target)
        runner_locate(source->run->runner, source->named->index);
}

static void source_on_sample(void *context, const Sample *sample)
{
    const ProbeSource *source = context;
    runner_on_sample(source->run->runner, source->named->index, sample);
}

static void source_free(void *data)
{
    ProbeSource *source = data;
    probe_free(source->probe);
    g_free(source);
}

static bool run_command_find(void *context G_GNUC_UNUSED, const char *program, GError **error)
{
    g_autofree char *path = program_find(program, error);
    return path != NULL;
}

static void run_on_exit(void *context, unsigned task, int status)
{
    runner_on_exit(((Run *)context)->runner, task, status);
}

static bool run_command_start(void *context, const Launch *launch, GError **error)
{
    return programs_start(((Run *)context)->programs, launch, error);
}

static void run_command_stop(void *context, unsigned task)
{
    programs_stop(((Run *)context)->programs, task);
}

sigset_t endings_list(void)
{
    sigset_t endings;
    struct sigaction hangup;
    sigemptyset(&endings);
    sigaddset(&endings, SIGINT);
    sigaddset(&endings, SIGTERM);
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN)
        sigaddset(&endings, SIGHUP);
    return endings;
}

static void run_catch_signals(Run *run)
{
    sigaction(SIGPIPE, &(struct sigaction){.sa_handler = SIG_IGN}, NULL);
    /* If it were ignored, the kernel would discard the status of each child. */
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    sigset_t caught = endings_list();
    for (int number = 1; number < NSIG; number++) {
        if (sigismember(&caught, number) != 1)
            continue;
        Event *event = evsignal_new(run->loop, number, run_on_signal, run);
        event_add(event, NULL);
        g_ptr_array_add(run->signals, event);
    }
    pthread_sigmask(SIG_UNBLOCK, &caught, NULL);
}

/* A dry run opens only those that show by it whether their program is there. */
static bool run_open_probes(Run *run, bool dry_run, GError **error)
{
    static const ProbeHandlers handlers = {source_on_start, source_on_sample};
    PTR_ARRAY_FOREACH (const NamedProbe, named, run->experiment->probes) {
        if (named->hosts || probe_is_passive(named->spec) ||
            (dry_run && !named->spec->kind->offline))
            continue;
        ProbeSource *source = g_new(ProbeSource, 1);
        *source =
            (ProbeSource){run, named, probe_new(run->loop, named->spec, &handlers, source, error)};
        g_ptr_array_add(run->sources, source);
        if (!source->probe) {
            g_prefix_error(error, "probe %s: ", named->name);
            return false;
        }
    }
    return true;
}

static bool run_open_fleet(Run *run, const Reach *reach, GError **error)
{
    if (!experiment_fits_reach(run->experiment, reach, error))
        return false;
    if (!run->experiment->spreads) {
        run->fleet = fleet_open_here(run->loop, reach->policy);
        return true;
    }
    if (!reach_is_wide(reach))
        return raise_error(error, ERROR_REFUSED,
                           "the experiment has 'hosts', and no others are known; pass --inventory "
                           "FILE or --fleet DIR");
    run->fleet = fleet_open(run->loop, reach, error);
    run->clerk = run->fleet ? worker_new(run->loop, error) : NULL;
    return run->clerk != NULL;
}

static int64_t run_seed(const Experiment *experiment, const RunOptions *options)
{
    if (options->seeded)
        return options->seed;
    return experiment->seed >= 0 ? experiment->seed : g_random_int_range(1, G_MAXINT32);
}

static Result *run_drive(Run *run, const RunOptions *options, GError **error)
{
    const Experiment *experiment = run->experiment;
    const char *id = options->id;
    g_autoptr(Policy) policy = policy_load(policy_path(options->reach.policy), error);
    if (!policy || !policy_check_kinds(policy, error))
        return NULL;
    if (!options->dry_run)
        enclosures_sweep(NULL, NULL);
    if (!programs_hold(run->programs, experiment->steps, id, error) ||
        !run_open_fleet(run, &options->reach, error) ||
        !run_open_probes(run, options->dry_run, error))
        return NULL;
    const World world = {
        .context = run,
        .now = run_now,
        .wake_at = run_wake_at,
        .agent_connect = run_agent_connect,
        .agent_send = run_agent_send,
        .agent_disconnect = run_agent_disconnect,
        .record_change = run_record_change,
        .ask = run_ask,
        .probes_start = run_probes_start,
        .probe_located = run_probe_located,
        .command_find = run_command_find,
        .command_start = run_command_start,
        .command_stop = run_command_stop,
    };
    run->runner = runner_new(&(RunnerSetup){
        .experiment = experiment,
        .options = options,
        .world = &world,
        .policy = policy,
        .id = id,
        .roster = fleet_roster(run->fleet),
        .store = experiment->spreads ? fleet_store(run->fleet)->id : NULL,
        .seed = run_seed(experiment, options),
        .command_cgroups = programs_cgroups(run->programs),
    });
    runner_start(run->runner);
    if (!runner_is_done(run->runner))
        event_base_dispatch(run->loop);
    if (!runner_is_done(run->runner))
        g_set_error(error, SQUALL_ERROR, ERROR_FAILED, "the event loop failed");
    g_autoptr(Result) result = runner_finish(g_steal_pointer(&run->runner));
    return *error ? NULL : g_steal_pointer(&result);
}

static void run_clear(Run *run, Result *result)
{
    prompt_free(run->prompt);
    g_hash_table_unref(run->lines);
    g_clear_pointer(&run->clerk, worker_free);
    g_clear_pointer(&run->fleet, fleet_free);
    g_ptr_array_unref(run->sources);
    programs_free(run->programs, result);
    g_ptr_array_unref(run->signals);
    event_free(run->timer);
    event_free(run->locating);
}

char *run_id_new(void)
{
    return g_strdup_printf("%08x%04x", g_random_int(), g_random_int() >> 16);
}

Result *experiment_run(const Experiment *experiment, const RunOptions *options)
{
    g_autoptr(Loop) loop = loop_new();
    Run run = {
        .cause_fd = options->cause_fd,
        .experiment = experiment,
        .loop = loop,
        .timer = evtimer_new(loop, run_on_timer, &run),
        .locating = evtimer_new(loop, run_on_locating, &run),
        .signals = g_ptr_array_new_with_free_func((GDestroyNotify)event_free),
        .sources = g_ptr_array_new_with_free_func(source_free),
        .prompt = prompt_new(loop, run_on_answer, &run),
        .lines = g_hash_table_new_full(NULL, NULL, NULL, line_free),
        .programs = programs_new(loop, run_on_exit, &run),
    };
    run_catch_signals(&run);
    g_autoptr(GError) error = NULL;
    Result *result = run_drive(&run, options, &error);
    if (!result)
        result = result_from_error(experiment->name, error);
    result->dry_run = options->dry_run;
    run_clear(&run, result);
    return result;
}
