#include "agent/run.h"

#include "agent/admission.h"
#include "agent/execution.h"
#include "agent/hold.h"
#include "agent/patrol.h"
#include "agent/vigil.h"
#include "common/protocol.h"
#include "common/text.h"

#define MAX_POLICIES 16
#define LABEL_CHARACTERS 200
#define LONGEST_RUN_MILLISECONDS (NEVER / MILLISECOND)

typedef struct {
    AgentRun *run;
    Request *request;
    json_t *policies; /* the controller's */
    json_t *limits;
    bool strikes;
    WorkDone done;
    void *context;
} Opening;

/* A wait for the worker to get through the reverts that are queued. */
typedef struct {
    AgentRun *run;
    Request *request;
    bool rests, closes;
} Sweep;

AgentRun *agent_run_ref(AgentRun *run)
{
    return g_rc_box_acquire(run);
}

static void run_clear(void *data)
{
    AgentRun *run = data;
    g_hash_table_unref(run->holds);
    g_clear_pointer(&run->locators, g_hash_table_unref);
    g_clear_pointer(&run->executions, g_ptr_array_unref);
    g_ptr_array_unref(run->policies);
    event_free(run->tick);
    event_free(run->silence);
    json_decref(run->left);
    outlet_unref(run->outlet);
    g_free(run->id);
    g_free(run->name);
    json_decref(run->gates);
    g_free(run->phase);
    g_free(run->budget);
    g_free(run->abort_reason);
}

void agent_run_unref(AgentRun *run)
{
    g_rc_box_release_full(run, run_clear);
}

static void run_retire(AgentRun *run)
{
    run->stage = RUN_CLOSED;
    timer_set(run->tick, NEVER);
    timer_set(run->silence, NEVER);
    g_ptr_array_remove(run->site->runs, run);
}

static bool site_is_wanted(const Site *site)
{
    PTR_ARRAY_FOREACH (AgentRun, run, site->runs)
        if (run->stage <= RUN_OPEN && !run->abort_reason)
            return true;
    return !site->on_demand;
}

static bool sweep_is_due(void *context)
{
    Sweep *sweep = context;
    const Site *site = sweep->run->site;
    sweep->rests = !site_is_wanted(site) && site->lingering == 0;
    return sweep->run->lingering == 0;
}

static void sweep_run(void *context, GError **error G_GNUC_UNUSED)
{
    const Sweep *sweep = context;
    if (sweep->rests)
        injector_rest(sweep->run->site->injector);
}

static void sweep_finish(void *context, const GError *error G_GNUC_UNUSED)
{
    g_autofree Sweep *sweep = context;
    if (sweep->closes)
        run_retire(sweep->run);
    if (sweep->request)
        request_answer(sweep->request, json_pack("{sO}", "left", sweep->run->left), NULL);
    agent_run_unref(sweep->run);
}

void agent_run_report_left(AgentRun *run, Request *request)
{
    Sweep sweep = {
        .run = agent_run_ref(run),
        .request = request,
        .closes = run->stage == RUN_CLOSING,
    };
    worker_submit_when(run->site->worker, sweep_is_due, sweep_run, sweep_finish,
                       g_memdup2(&sweep, sizeof sweep));
}

static void run_stop_faults(AgentRun *run)
{
    for (GList *item = run->placed.head; item; item = item->next)
        hold_stop(item->data);
}

static void run_withdraw_faults(AgentRun *run)
{
    while (run->placed.head)
        hold_withdraw(run->placed.head->data);
    executions_stop(run, false);
}

void agent_run_abort(AgentRun *run, const char *reason, bool failed)
{
    if (run->abort_reason)
        return;
    run->abort_reason = g_strdup(reason);
    run_stop_faults(run);
    log_line(run->site->log, "run %s aborted: %s", run->id, reason);
    if (run->stage == RUN_OPEN)
        outlet_send(run->outlet, "abort",
                    json_pack("{so sb}", "reason", json_text(reason), "failed", failed));
    run_withdraw_faults(run);
    agent_run_report_left(run, NULL);
}

void agent_runs_abort(Site *site, const char *reason)
{
    PTR_ARRAY_FOREACH (AgentRun, run, site->runs)
        run_stop_faults(run);
    PTR_ARRAY_FOREACH (AgentRun, run, site->runs)
        agent_run_abort(run, reason, false);
}

void agent_run_end_faults(AgentRun *run)
{
    run_stop_faults(run);
    run_withdraw_faults(run);
    GHashTableIter each;
    g_hash_table_iter_init(&each, run->holds);
    for (void *hold; g_hash_table_iter_next(&each, NULL, &hold);)
        hold_stop(hold);
}

void agent_run_close(AgentRun *run, Request *request)
{
    agent_run_end_faults(run);
    executions_stop(run, true);
    vigils_end(run);
    patrols_end(run);
    if (run->stage <= RUN_OPEN) {
        run->stage = RUN_CLOSING;
        log_line(run->site->log, "run %s %s", run->id, request ? "closed" : "lost its controller");
    }
    agent_run_report_left(run, request);
}

void agent_run_check_silence(AgentRun *run)
{
    if (run->stage != RUN_OPEN || run->silent || clock_now() < run->heard + HEARTBEAT_TIMEOUT)
        return;
    run->silent = true;
    timer_set(run->tick, NEVER);
    g_autofree char *reason = g_strdup_printf("the agent heard nothing from the controller for %s",
                                              duration_format(HEARTBEAT_TIMEOUT).text);
    agent_run_abort(run, reason, false);
    executions_stop(run, true);
}

static void on_silence(evutil_socket_t fd G_GNUC_UNUSED, short what G_GNUC_UNUSED, void *run)
{
    agent_run_check_silence(run);
}

static void on_tick(evutil_socket_t fd G_GNUC_UNUSED, short what G_GNUC_UNUSED, void *context)
{
    AgentRun *run = context;
    timer_set(run->tick, clock_now() + HEARTBEAT_INTERVAL);
    outlet_send(run->outlet, "heartbeat", NULL);
    for (GList *item = run->placed.head; item; item = item->next)
        hold_report(item->data);
}

static void run_expect_heartbeats(AgentRun *run)
{
    run->heard = clock_now();
    run->silent = false;
    timer_set(run->silence, run->heard + HEARTBEAT_TIMEOUT);
    if (!evtimer_pending(run->tick, NULL))
        timer_set(run->tick, run->heard + HEARTBEAT_INTERVAL);
}

void agent_run_hear(AgentRun *run, const json_t *message)
{
    if (run->stage != RUN_OPEN)
        return;
    /* After a freeze, what waited in the socket is read before any timer fires. */
    agent_run_check_silence(run);
    run_expect_heartbeats(run);
    if (message_is(message, "heartbeat") && *message_text(message, "phase")) {
        g_free(run->phase);
        run->phase = text_abridge(message_text(message, "phase"), LABEL_CHARACTERS);
        json_decref(run->gates);
        run->gates = json_deep_copy(json_object_get(message, "gates"));
    }
}

static void opening_read_policies(void *context, GError **error)
{
    Opening *opening = context;
    GPtrArray *policies = opening->run->policies;
    if (!site_load_policy(opening->run->site, policies, error))
        return;
    for (size_t i = 0; i < json_array_size(opening->policies); i++) {
        Policy *policy = policy_from_json(json_array_get(opening->policies, i), error);
        if (!policy)
            return;
        g_ptr_array_add(policies, policy);
    }
    opening->limits = policies_describe(policies);
}

static void opening_finish(void *context, const GError *error)
{
    g_autofree Opening *opening = context;
    AgentRun *run = opening->run;
    g_autoptr(GError) refusal = NULL;
    if (!error && opening->strikes && !agent_run_admit(run, &refusal))
        error = refusal;
    if (error || run->stage != RUN_OPENING || run->abort_reason) {
        run_retire(run);
        if (error)
            request_answer(opening->request, NULL, error);
        else
            request_fail(opening->request, ERROR_REFUSED, "%s",
                         run->abort_reason ? run->abort_reason : "the run was closed");
    } else {
        run->stage = RUN_OPEN;
        run_expect_heartbeats(run);
        log_line(run->site->log, "run %s opened: %s", run->id, run->name);
        request_answer(opening->request, json_pack("{sO}", "limits", opening->limits), NULL);
    }
    json_decref(opening->limits);
    json_decref(opening->policies);
    agent_run_unref(run);
    opening->done(opening->context, error);
}

static bool opening_check(const Site *site, const json_t *message, GError **error)
{
    const char *id = message_text(message, "run");
    const json_t *policies = json_object_get(message, "policies");
    const json_t *seed = json_object_get(message, "seed");
    if (!run_id_check(id, error))
        return false;
    if (policies && (!json_is_array(policies) || json_array_size(policies) > MAX_POLICIES))
        return raise_error(error, ERROR_INVALID, "'policies' is a list of at most %d",
                           MAX_POLICIES);
    if (seed && !json_is_integer(seed))
        return raise_error(error, ERROR_INVALID, "'seed' is an integer");
    if (ledger_is_halted(site->ledger))
        return raise_error(error, ERROR_REFUSED,
                           "this host is halted; 'squall resume' allows runs again");
    if (site->leaving)
        return raise_error(error, ERROR_REFUSED, "the agent is shutting down");
    PTR_ARRAY_FOREACH (AgentRun, other, site->runs)
        if (g_str_equal(other->id, id))
            return raise_error(error, ERROR_REFUSED, "run %s is already open", id);
    return true;
}

static AgentRun *run_new(Site *site, Outlet *outlet, const json_t *message)
{
    int64_t length = message_integer(message, "length_ms");
    const char *budget = message_text(message, "budget");
    AgentRun *run = g_rc_box_new(AgentRun);
    *run = (AgentRun){
        .site = site,
        .outlet = outlet_ref(outlet),
        .id = g_strdup(message_text(message, "run")),
        .name = text_abridge(message_text(message, "name"), LABEL_CHARACTERS),
        .phase = g_strdup("plan"),
        .seed = (uint64_t)message_integer(message, "seed"),
        .budget = *budget ? text_abridge(budget, LABEL_CHARACTERS) : NULL,
        .venture = {.guarded = json_is_true(json_object_get(message, "guarded")),
                    .length = CLAMP(length, 0, LONGEST_RUN_MILLISECONDS) * MILLISECOND},
        .dry_run = json_is_true(json_object_get(message, "dry_run")),
        .policies = policies_new(),
        .holds = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, hold_free),
        .left = json_array(),
        .opened = clock_now(),
        .tick = evtimer_new(site->loop, on_tick, run),
        .silence = evtimer_new(site->loop, on_silence, run),
    };
    return run;
}

AgentRun *agent_run_open(Site *site, Outlet *outlet, Request *request, const json_t *message,
                         WorkDone done, void *context)
{
    g_autoptr(GError) error = NULL;
    if (!opening_check(site, message, &error)) {
        request_answer(request, NULL, error);
        return NULL;
    }
    AgentRun *run = run_new(site, outlet, message);
    g_ptr_array_add(site->runs, run);
    Opening opening = {
        .run = agent_run_ref(run),
        .request = request,
        .policies = json_incref(json_object_get(message, "policies")),
        .strikes = json_is_true(json_object_get(message, "strikes")),
        .done = done,
        .context = context,
    };
    worker_submit(site->disk, opening_read_policies, opening_finish,
                  g_memdup2(&opening, sizeof opening));
    return run;
}

bool agent_run_is_attended(const AgentRun *run)
{
    return run->stage <= RUN_OPEN && !run->silent;
}

json_t *agent_run_describe(const AgentRun *run)
{
    json_t *faults = json_array();
    for (const GList *item = run->placed.head; item; item = item->next)
        hold_describe(item->data, faults);
    return json_pack("{ss ss si ss sI so sb ss* sO*}", "run", run->id, "name", run->name, "pid",
                     run->outlet->pid, "phase", run->phase, "age_ms",
                     (json_int_t)((clock_now() - run->opened) / MILLISECOND), "faults", faults,
                     "strikes", run->strikes, "budget", run->budget, "gates", run->gates);
}
