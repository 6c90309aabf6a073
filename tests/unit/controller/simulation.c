#include <math.h>
#include <signal.h>
#include <sys/wait.h>

#include "common/document.h"
#include "controller/fleet/budget.h"
#include "tests/unit/controller/simulation_state.h"

#define LONGEST_RUN (3 * HOUR)

static void happening_free(void *data)
{
    Happening *happening = data;
    json_decref(happening->message);
    g_free(happening);
}

/* Of two at the same time, the newer comes later. */
static int happening_compare(const void *first, const void *second, void *newest)
{
    Instant a = ((const Happening *)first)->at;
    Instant b = ((const Happening *)second)->at;
    return a != b ? (a > b) - (a < b) : first == newest ? 1 : -1;
}

void simulation_schedule(Simulation *simulation, Happening happening)
{
    Happening *kept = g_memdup2(&happening, sizeof happening);
    g_sequence_insert_sorted(simulation->queue, kept, happening_compare, kept);
}

void simulation_trace(Simulation *simulation, const char *what, const char *detail)
{
    Trace trace = {simulation->now - EPOCH, g_strjoin(" ", what, detail, NULL)};
    g_array_append_val(simulation->outcome.trace, trace);
}

static Instant world_now(void *context)
{
    return ((Simulation *)context)->now;
}

static void world_wake_at(void *context, Instant when)
{
    ((Simulation *)context)->wake = when;
}

static Answer service_answer(const Simulation *simulation, uint64_t serial)
{
    const Scenario *scenario = simulation->scenario;
    Duration time = simulation->now - EPOCH;
    bool sick = scenario->sick_until
                    ? time >= scenario->sick_from && time < scenario->sick_until
                    : simulation->striking > 0 || simulation->now < simulation->sick_until;
    Answer answer = sick && serial % MAX(scenario->every, 1) == 0 ? scenario->sick : (Answer){0};
    answer.latency = MAX(answer.latency, MILLISECOND);
    return answer;
}

static void request_end(Simulation *simulation, const Happening *happening)
{
    Sample sample = happening->sample;
    sample.end = simulation->now;
    runner_on_sample(simulation->runner, happening->number, &sample);
}

static void request_begin(Simulation *simulation, const Happening *happening)
{
    const NamedProbe *probe = simulation->outcome.experiment->probes->pdata[happening->number];
    Happening next = *happening;
    next.sample.serial++;
    next.at = next.sample.start = simulation->probes_started +
                                  llround((double)next.sample.serial * SECOND / probe->spec->rate);
    simulation_schedule(simulation, next);

    Sample sample = happening->sample;
    Answer answer = service_answer(simulation, sample.serial);
    bool times_out = answer.latency >= probe->spec->timeout;
    sample.lag = answer.lag + simulation->now - sample.start;
    sample.outcome = times_out ? SAMPLE_FAILED : answer.outcome;
    sample.unanswered = times_out || answer.unanswered;
    sample.detail = times_out ? "timeout" : answer.outcome == SAMPLE_FAILED ? "status 503" : NULL;
    if (sample.lag > probe->spec->timeout / 2)
        sample.outcome = SAMPLE_MISSING;
    if (sample.outcome == SAMPLE_MISSING)
        sample.detail = "out of descriptors";
    runner_on_request(simulation->runner, happening->number, sample.serial, sample.start);
    if (!answer.lost)
        simulation_schedule(
            simulation,
            (Happening){simulation->now + MIN(answer.lag + answer.latency, probe->spec->timeout),
                        request_end, .number = happening->number, .sample = sample});
}

static void world_probes_start(void *context, Instant first)
{
    Simulation *simulation = context;
    simulation->probes_started = first;
    simulation_trace(simulation, "probes", NULL);
    for (unsigned i = 0; i < simulation->outcome.experiment->probes->len; i++)
        simulation_schedule(simulation, (Happening){first, request_begin, .number = i,
                                                    .sample = {.start = first, .value = NAN}});
}

static bool world_ask(void *context G_GNUC_UNUSED, bool asking)
{
    return asking;
}

static bool world_command_find(void *context G_GNUC_UNUSED, const char *program, GError **error)
{
    return !g_str_equal(program, "missing") ||
           raise_error(error, ERROR_REFUSED, "there is no program 'missing'");
}

static void command_exit(Simulation *simulation, const Happening *happening)
{
    runner_on_exit(simulation->runner, happening->number, happening->status);
}

static bool world_command_start(void *context, const Launch *launch, GError **error)
{
    Simulation *simulation = context;
    char *program = simulation->programs[launch->task] = launch->argv[0];
    simulation_trace(simulation, "start", program);
    double length = g_str_equal(program, "unkillable") ? HOUR : MILLISECOND;
    if (g_str_equal(program, "sleep") &&
        !units_parse(UNIT_DURATION, launch->argv[1], &length, error))
        return false;
    simulation_schedule(
        simulation,
        (Happening){simulation->now + (Duration)length, command_exit, .number = launch->task,
                    .status = W_EXITCODE(g_str_equal(program, "false") ? 7 : 0, 0)});
    return true;
}

static void world_command_stop(void *context, unsigned task)
{
    Simulation *simulation = context;
    simulation_trace(simulation, "stop", simulation->programs[task]);
    if (!g_str_equal(simulation->programs[task], "unkillable"))
        simulation_schedule(simulation, (Happening){simulation->now + MILLISECOND, command_exit,
                                                    .number = task, .status = SIGTERM});
}

static void record_changed(Simulation *simulation, const Happening *happening G_GNUC_UNUSED)
{
    g_autoptr(GError) error = NULL;
    if (simulation->scenario->store_fails)
        g_set_error(&error, SQUALL_ERROR, ERROR_FAILED, "the store is down");
    else
        simulation->change(simulation->change_subject, simulation->outcome.record, &error);
    g_autofree char *text = json_dumps(simulation->outcome.record, 0);
    simulation_trace(simulation, strstr(text, "abc123") ? "claimed" : "unclaimed", NULL);
    runner_on_recorded(simulation->runner, error);
}

static void world_record_change(void *context, RecordChange change, void *subject)
{
    Simulation *simulation = context;
    simulation->change = change;
    simulation->change_subject = subject;
    simulation_schedule(simulation, (Happening){simulation->now + HOP, .happen = record_changed});
}

static Roster *simulation_populate(Simulation *simulation)
{
    unsigned count = simulation->scenario->hosts;
    g_autoptr(GString) yaml = g_string_new("hosts:\n");
    for (unsigned i = 1; i <= count; i++)
        g_string_append_printf(yaml, "  h%u: {ssh: h%u}\n", i, i);
    g_autoptr(Node) node = document_parse("hosts.yaml", yaml->str, yaml->len, NULL);
    Roster *roster = count ? roster_from_node(node, "hosts.yaml", true, NULL) : roster_new();
    for (unsigned i = 0; i <= count; i++)
        simulation->agents[i] =
            (SimulatedAgent){simulation, i < count ? roster->hosts->pdata[i] : roster->here,
                             .troubled = i == (count > 1)};
    simulation->outcome.record = json_object();
    budget_set_halted(simulation->outcome.record, simulation->scenario->halted);
    return roster;
}

static void cue_happen(Simulation *simulation, const Happening *happening)
{
    const Cue *cue = &simulation->scenario->cues[happening->number];
    SimulatedAgent *agent = &simulation->agents[simulation->scenario->hosts > 1];
    if (cue->kind == CUE_SIGNAL)
        runner_on_signal(simulation->runner, SIGINT, "");
    else if (cue->kind == CUE_APPROVE || cue->kind == CUE_DECLINE)
        runner_on_answer(simulation->runner, cue->kind == CUE_APPROVE, "operator");
    else if (cue->kind == CUE_HALT)
        simulated_agent_abort(agent, "halted", false);
    else if (cue->kind == CUE_AGENT_FAILS)
        simulated_agent_abort(agent, "the warden died", true);
    else if (cue->kind == CUE_AGENT_DIES)
        simulated_agent_die(agent);
    else if (cue->kind == CUE_AGENT_FREEZES)
        agent->frozen = true;
    else if (cue->kind == CUE_NETWORK_CUT)
        agent->cut_off = true;
    else if (cue->kind == CUE_SUSPEND)
        simulation->resumes = simulation->now + cue->length;
}

static void simulation_step(Simulation *simulation)
{
    GSequenceIter *first = g_sequence_get_begin_iter(simulation->queue);
    Happening *next = g_sequence_iter_is_end(first) ? NULL : g_sequence_get(first);
    Instant wake = MAX(simulation->wake, simulation->resumes);
    if (!next || wake < next->at) {
        simulation->now = MAX(simulation->now, wake);
        simulation->wake = NEVER;
        runner_on_timer(simulation->runner);
        return;
    }
    Happening happening = *next;
    next->message = NULL;
    g_sequence_remove(first);
    if (!happening.outside && happening.at < simulation->resumes) {
        happening.at = simulation->resumes;
        simulation_schedule(simulation, happening);
        return;
    }
    simulation->now = MAX(simulation->now, happening.at);
    if (!happening.connection || happening.connection == happening.agent->connection)
        happening.happen(simulation, &happening);
    json_decref(happening.message);
}

static void observe_event(void *context, Duration elapsed G_GNUC_UNUSED, const char *text)
{
    Simulation *simulation = context;
    simulation->last_event = simulation->now;
    g_string_append_printf(simulation->outcome.events, "%s\n", text);
}

static void observe_snapshot(void *context, const Snapshot *snapshot G_GNUC_UNUSED)
{
    ((Simulation *)context)->outcome.snapshots++;
}

static void observe_active(void *context, const char *id G_GNUC_UNUSED)
{
    ((Simulation *)context)->outcome.activations++;
}

static Policy *scenario_policy(const Scenario *scenario)
{
    const char *yaml = scenario->policy;
    g_autoptr(Node) node = yaml ? document_parse("policy.yaml", yaml, strlen(yaml), NULL) : NULL;
    return node ? policy_from_node(node, "policy.yaml", NULL) : policy_load(NULL, NULL);
}

Outcome simulate(const Scenario *scenario)
{
    g_autofree char *yaml = g_strconcat("name: test\n", scenario->yaml, NULL);
    g_autoptr(Policy) policy = scenario_policy(scenario);
    g_autoptr(GSequence) queue = g_sequence_new(happening_free);
    Simulation simulation = {.scenario = scenario, .queue = queue, .now = EPOCH, .wake = NEVER};
    Outcome *outcome = &simulation.outcome;
    g_autoptr(json_t) files = json_pack("{ss*}", "other.yaml", scenario->other);
    outcome->experiment =
        experiment_require(yaml, &(LoadOptions){.command = scenario->command, .files = files});
    outcome->trace = g_array_new(false, false, sizeof(Trace));
    outcome->events = g_string_new(NULL);
    const World world = {
        .context = &simulation,
        .now = world_now,
        .wake_at = world_wake_at,
        .agent_connect = simulated_agent_connect,
        .agent_send = simulated_agent_send,
        .agent_disconnect = simulated_agent_disconnect,
        .record_change = world_record_change,
        .ask = world_ask,
        .probes_start = world_probes_start,
        .command_find = world_command_find,
        .command_start = world_command_start,
        .command_stop = world_command_stop,
    };
    const RunOptions options = {
        .dry_run = scenario->dry_run,
        .yes = scenario->yes,
        .observers = {{observe_event, observe_snapshot, .on_active = observe_active,
                       .context = &simulation}},
    };
    for (unsigned i = 0; i < G_N_ELEMENTS(scenario->cues); i++)
        simulation_schedule(&simulation,
                            (Happening){EPOCH + scenario->cues[i].at, cue_happen, .number = i});
    g_autoptr(GHashTable) cgroups = g_hash_table_new(NULL, NULL);
    g_hash_table_insert(cgroups, outcome->experiment->steps->pdata[0], "held/here");
    g_autoptr(Roster) roster = simulation_populate(&simulation);
    simulation.runner = runner_new(&(RunnerSetup){outcome->experiment, &options, &world, policy,
                                                  roster, "store", "abc123", 42, cgroups});
    runner_start(simulation.runner);
    while (!runner_is_done(simulation.runner)) {
        simulation_step(&simulation);
        g_assert(simulation.now < EPOCH + LONGEST_RUN);
    }
    assert_int_equal(simulation.striking, 0);
    outcome->result = runner_finish(simulation.runner);
    return *outcome;
}

void outcome_clear(Outcome *outcome)
{
    ARRAY_FOREACH (Trace, trace, outcome->trace)
        g_free(trace->what);
    g_array_unref(outcome->trace);
    g_string_free(outcome->events, true);
    json_decref(outcome->last_spec);
    json_decref(outcome->opening);
    json_decref(outcome->record);
    result_free(outcome->result);
    experiment_free(outcome->experiment);
}

Duration outcome_time(const Outcome *outcome, const char *what)
{
    ARRAY_FOREACH (const Trace, trace, outcome->trace)
        if (g_str_equal(trace->what, what))
            return trace->at;
    return -1;
}

Duration outcome_require_time(const Outcome *outcome, const char *what)
{
    Duration time = outcome_time(outcome, what);
    if (time < 0)
        fail_msg("'%s' never happened", what);
    return time;
}

const StepResult *outcome_step(const Outcome *outcome, unsigned index)
{
    assert_true(index < outcome->result->steps->len);
    return &g_array_index(outcome->result->steps, StepResult, index);
}

const CheckResult *outcome_check(const Outcome *outcome, const char *phase)
{
    ARRAY_FOREACH (const CheckResult, check, outcome->result->checks)
        if (g_str_equal(check->phase, phase))
            return check;
    g_error("there is no check in the phase %s", phase);
}

void check_verdict(const Outcome *outcome, Verdict verdict, const char *words, const char *file,
                   int line)
{
    const Result *result = outcome->result;
    g_autofree char *found = g_strjoin(": ", verdict_name(result->verdict), result->reason, NULL);
    g_autofree char *name = g_strconcat(verdict_name(verdict), ": ", NULL);
    check_contains(found, name, file, line);
    check_contains(found, words, file, line);
    assert_int_equal(result->verdict, verdict);
}
