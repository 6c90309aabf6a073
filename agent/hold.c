#include "agent/hold.h"

#include <stdatomic.h>

#include "agent/admission.h"
#include "common/protocol.h"
#include "common/text.h"

#define SUMMARY_CHARACTERS 500

/* A command starts on the answer to `apply`, so that waits for the fault to reach its level. */
#define GATHERING_PATIENCE (30 * SECOND)
#define GATHERING_POLL (2 * MILLISECOND)

/* Odd, so that each fault of a run draws from a seed of its own. */
#define SEED_STRIDE UINT64_C(0x9e3779b97f4a7c15)

typedef enum {
    HOLD_PLANNED,
    HOLD_WAITING, /* for the warden */
    HOLD_PREPARING,
    HOLD_PREPARED,
    HOLD_ACTIVE,
    HOLD_WITHDRAWN,
} HoldStage;

/* Each job holds a reference to the run, which owns the hold. */
struct Hold {
    json_int_t number;
    AgentRun *run;
    Fault *fault;
    HoldStage stage;
    atomic_bool stopped;
    bool expired;
    Instant applied;
    Event *renewal, *following;
    Request *planning, *preparing, *applying;

    /* Between the worker and the loop. */
    json_t *plan;
    bool last_in_place;
    json_t *listed;
};

void hold_free(void *data)
{
    Hold *hold = data;
    fault_free(hold->fault);
    event_free(hold->renewal);
    event_free(hold->following);
    g_free(hold);
}

static void hold_submit(Hold *hold, Work work, WorkDone done)
{
    worker_submit(agent_run_ref(hold->run)->site->worker, work, done, hold);
}

static void hold_send(Hold *hold, const char *type, const GError *error)
{
    json_t *members =
        json_pack("{sI so}", "fault", hold->number, "counters", fault_counters(hold->fault));
    if (error)
        message_set_error(members, error);
    outlet_send(hold->run->outlet, type, members);
}

static void hold_refuse(const Hold *hold, Request *request)
{
    const char *reason = hold->run->abort_reason;
    request_fail(request, ERROR_REFUSED, "%s", reason ? reason : "the fault has been ended");
}

/* Calls that are draining must not keep the worker from other faults. */
static bool revert_is_due(void *context)
{
    Hold *hold = context;
    if (fault_lingers(hold->fault))
        return false;
    Site *site = hold->run->site;
    hold->run->lingering--;
    site->lingering--;
    hold->last_in_place = --site->placed == 0;
    return true;
}

static void revert_run(void *context, GError **error)
{
    Hold *hold = context;
    fault_revert(hold->fault, error);
    if (hold->last_in_place)
        hold->listed = journal_list(hold->run->site->journal);
}

static void revert_finish(void *context, const GError *error)
{
    Hold *hold = context;
    AgentRun *run = hold->run;
    g_autoptr(json_t) listed = g_steal_pointer(&hold->listed);
    site_note_revert(run->site, listed, error);
    if (error)
        json_array_append_new(run->left, json_text(error->message));
    hold_send(hold, "reverted", error);
    guard_release(run->site->guard);
    agent_run_unref(run);
}

static void hold_confirm(Hold *hold)
{
    if (hold->applying)
        request_answer(g_steal_pointer(&hold->applying), NULL, NULL);
}

void hold_stop(Hold *hold)
{
    if (hold->stopped)
        return;
    /* After a freeze an `end` is read before the renewal's timer fires, and must not hide that
     * the fault had lapsed. */
    if (hold->stage == HOLD_ACTIVE && !hold->run->abort_reason)
        hold->expired = fault_renew(hold->fault, &(Instant){0}) == FAULT_EXPIRED;
    hold->stopped = true;
    fault_stop(hold->fault);
    timer_set(hold->renewal, NEVER);
    timer_set(hold->following, NEVER);
}

void hold_withdraw(Hold *hold)
{
    AgentRun *run = hold->run;
    hold_stop(hold);
    hold_confirm(hold);
    if (hold->expired)
        agent_run_abort(run, "a fault's lease expired, because the agent was held up", false);
    HoldStage stage = hold->stage;
    if (stage == HOLD_PLANNED || stage == HOLD_WITHDRAWN)
        return;
    hold->stage = HOLD_WITHDRAWN;
    if (stage == HOLD_WAITING)
        hold_refuse(hold, g_steal_pointer(&hold->preparing));
    if (stage == HOLD_ACTIVE) {
        hold_send(hold, "stopped", NULL);
        ledger_note_end(run->site->ledger);
    }
    g_queue_remove(&run->placed, hold);
    run->site->lingering++;
    run->lingering++;
    worker_submit_when(agent_run_ref(run)->site->worker, revert_is_due, revert_run, revert_finish,
                       hold);
}

static void hold_renew(Hold *hold)
{
    agent_run_check_silence(hold->run);
    Instant next = NEVER;
    if (hold->stopped || fault_renew(hold->fault, &next) != FAULT_ACTIVE) {
        hold_withdraw(hold);
        return;
    }
    Instant now = clock_now();
    if (now >= hold->applied + GATHERING_PATIENCE || !fault_gathers(hold->fault))
        hold_confirm(hold);
    timer_set(hold->renewal, hold->applying ? MIN(next, now + GATHERING_POLL) : next);
}

static void on_renewal(evutil_socket_t fd G_GNUC_UNUSED, short what G_GNUC_UNUSED, void *hold)
{
    hold_renew(hold);
}

static void follow_run(void *context, GError **error)
{
    Hold *hold = context;
    if (!hold->stopped)
        fault_follow(hold->fault, error);
}

static void follow_finish(void *context, const GError *error)
{
    Hold *hold = context;
    if (!hold->stopped && error)
        agent_run_abort(hold->run, error->message, error_code(error) != ERROR_REFUSED);
    else if (!hold->stopped)
        timer_set(hold->following, clock_now() + FAULT_FOLLOW_INTERVAL);
    agent_run_unref(hold->run);
}

static void on_following(evutil_socket_t fd G_GNUC_UNUSED, short what G_GNUC_UNUSED, void *context)
{
    Hold *hold = context;
    worker_submit_spare(agent_run_ref(hold->run)->site->worker, follow_run, follow_finish, hold);
}

void hold_apply(Hold *hold, Request *request)
{
    if (hold->stopped || hold->run->abort_reason) {
        hold_refuse(hold, request);
        return;
    }
    if (hold->stage != HOLD_PREPARED) {
        request_fail(request, ERROR_INVALID, "only a prepared fault can be applied, and only once");
        return;
    }
    g_autoptr(GError) error = NULL;
    hold->applied = clock_now();
    Duration harm = fault_spec_harm(fault_spec(hold->fault));
    if (!policies_admit_time(hold->run->policies, time(NULL), harm, &error) ||
        !fault_apply(hold->fault, &error)) {
        request_answer(request, NULL, error);
        hold_withdraw(hold);
        return;
    }
    hold->applying = request;
    if (!fault_gathers(hold->fault))
        hold_confirm(hold);
    hold->stage = HOLD_ACTIVE;
    ledger_note_start(hold->run->site->ledger, fault_spec(hold->fault)->duration);
    log_line(hold->run->site->log, "run %s applied %s", hold->run->id,
             fault_spec(hold->fault)->kind->name);
    timer_set(hold->following, hold->applied + FAULT_FOLLOW_INTERVAL);
    hold_renew(hold);
}

static void prepare_run(void *context, GError **error)
{
    Hold *hold = context;
    if (!hold->stopped)
        fault_prepare(hold->fault, error);
}

static void prepare_finish(void *context, const GError *error)
{
    Hold *hold = context;
    Request *request = g_steal_pointer(&hold->preparing);
    if (hold->stopped)
        hold_refuse(hold, request);
    else
        request_answer(request, NULL, error);
    if (hold->stopped || error)
        hold_withdraw(hold);
    else
        hold->stage = HOLD_PREPARED;
    agent_run_unref(hold->run);
}

void hold_proceed(Hold *hold)
{
    if (hold->stage != HOLD_WAITING)
        return;
    hold->stage = HOLD_PREPARING;
    hold_submit(hold, prepare_run, prepare_finish);
}

void hold_prepare(Hold *hold, Request *request)
{
    AgentRun *run = hold->run;
    if (hold->stage != HOLD_PLANNED) {
        request_fail(request, ERROR_INVALID, "a fault can be prepared only once");
        return;
    }
    if (run->dry_run) {
        request_fail(request, ERROR_INVALID, "a dry run prepares no fault");
        return;
    }
    /* Even one that is refused goes this way, so that `reverted` follows. */
    hold->stage = HOLD_WAITING;
    hold->preparing = request;
    g_queue_push_tail(&run->placed, hold);
    run->site->placed++;
    guard_acquire(run->site->guard);
    if (hold->stopped || run->abort_reason)
        hold_withdraw(hold);
    else if (guard_is_watching(run->site->guard))
        hold_proceed(hold);
}

static void plan_run(void *context, GError **error)
{
    Hold *hold = context;
    if (!hold->stopped)
        hold->plan = fault_plan(hold->fault, error);
}

static void plan_finish(void *context, const GError *error)
{
    Hold *hold = context;
    Request *request = g_steal_pointer(&hold->planning);
    if (hold->plan) {
        request_answer(request, json_pack("{so}", "plan", g_steal_pointer(&hold->plan)), NULL);
    } else if (error) {
        request_answer(request, NULL, error);
        hold_withdraw(hold);
    } else {
        hold_refuse(hold, request);
    }
    agent_run_unref(hold->run);
}

void hold_plan(AgentRun *run, Request *request, json_int_t number, const json_t *spec)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(Node) step = node_from_json(spec);
    FaultSpec *loaded = agent_run_admit(run, &error) ? fault_spec_load(step, NULL, &error) : NULL;
    if (!loaded) {
        request_answer(request, NULL, error);
        return;
    }
    Site *site = run->site;
    Hold *hold = g_new0(Hold, 1);
    hold->number = number;
    hold->run = run;
    hold->fault = fault_new(site->injector, loaded, run->policies,
                            run->seed + (uint64_t)number * SEED_STRIDE);
    hold->renewal = evtimer_new(site->loop, on_renewal, hold);
    hold->following = evtimer_new(site->loop, on_following, hold);
    hold->planning = request;
    g_hash_table_insert(run->holds, &hold->number, hold);
    hold_submit(hold, plan_run, plan_finish);
}

void hold_report(Hold *hold)
{
    if (hold->stage == HOLD_ACTIVE)
        hold_send(hold, "counters", NULL);
}

void hold_describe(Hold *hold, json_t *faults)
{
    if (hold->stage != HOLD_ACTIVE)
        return;
    const FaultSpec *spec = fault_spec(hold->fault);
    g_autofree char *whole = fault_spec_describe(spec);
    g_autofree char *summary = text_abridge(whole, SUMMARY_CHARACTERS);
    g_autoptr(json_t) counters = fault_counters(hold->fault);
    json_int_t remaining = MAX(0, hold->applied + spec->duration - clock_now()) / MILLISECOND;
    json_array_append_new(faults,
                          json_pack("{sI ss ss sI sO sO}", "fault", hold->number, "kind",
                                    spec->kind->name, "summary", summary, "remaining_ms", remaining,
                                    "matched", json_object_get(counters, "matched"), "affected",
                                    json_object_get(counters, "affected")));
}
