#include "agent/commands.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>

#include "agent/run.h"
#include "common/protocol.h"

#define LINK_LOCAL_NET 0xa9fe /* 169.254 */

/* A request that waits for a worker, and its reply so far. */
typedef struct {
    Site *site;
    Request *request;
    json_t *members;
    GError *error;
    bool rests;
} Pending;

static Pending *pending_new(Site *site, Request *request)
{
    Pending pending = {.site = site, .request = request, .members = json_object()};
    return g_memdup2(&pending, sizeof pending);
}

static void pending_answer(void *context, const GError *error)
{
    g_autofree Pending *pending = context;
    request_answer(pending->request, pending->members, error ? error : pending->error);
    g_clear_error(&pending->error);
}

/* A run that is still attended will do its own rollback. */
static json_t *owed_list(const Site *site)
{
    g_autoptr(json_t) debts = json_copy(ledger_debts(site->ledger));
    PTR_ARRAY_FOREACH (AgentRun, run, site->runs)
        if (agent_run_is_attended(run))
            json_object_del(debts, run->id);
    json_t *owed = json_array();
    for (void *item = json_object_iter(debts); item; item = json_object_iter_next(debts, item))
        json_array_append(owed, json_object_iter_value(item));
    return owed;
}

/* NULL for one that no other host could use to name this one. */
static const void *address_of(const struct ifaddrs *entry)
{
    int family = entry->ifa_addr && entry->ifa_flags & IFF_UP ? entry->ifa_addr->sa_family : 0;
    if (family == AF_INET) {
        const struct in_addr *address = &((const struct sockaddr_in *)entry->ifa_addr)->sin_addr;
        uint32_t number = ntohl(address->s_addr);
        return number >> 24 == IN_LOOPBACKNET || number >> 16 == LINK_LOCAL_NET ? NULL : address;
    }
    if (family != AF_INET6)
        return NULL;
    const struct in6_addr *address = &((const struct sockaddr_in6 *)entry->ifa_addr)->sin6_addr;
    return IN6_IS_ADDR_LOOPBACK(address) || IN6_IS_ADDR_LINKLOCAL(address) ? NULL : address;
}

static json_t *address_list(void)
{
    json_t *list = json_array();
    struct ifaddrs *entries = NULL;
    if (getifaddrs(&entries) < 0)
        return list;
    for (const struct ifaddrs *entry = entries; entry; entry = entry->ifa_next) {
        const void *address = address_of(entry);
        char text[INET6_ADDRSTRLEN];
        if (address && inet_ntop(entry->ifa_addr->sa_family, address, text, sizeof text))
            json_array_append_new(list, json_string(text));
    }
    freeifaddrs(entries);
    return list;
}

static void serve_status(Site *site, Request *request, const json_t *message G_GNUC_UNUSED)
{
    json_t *runs = json_array();
    PTR_ARRAY_FOREACH (AgentRun, run, site->runs)
        if (!run->silent)
            json_array_append_new(runs, agent_run_describe(run));
    request_answer(request,
                   json_pack("{sb so so sO ss so}", "halted", ledger_is_halted(site->ledger),
                             "runs", runs, "owed", owed_list(site), "left", site->left, "squall",
                             SQUALL_VERSION, "addresses", address_list()),
                   NULL);
}

static AgentRun *run_find(const Site *site, const char *prefix, GError **error)
{
    AgentRun *found = NULL;
    unsigned count = 0;
    PTR_ARRAY_FOREACH (AgentRun, run, site->runs) {
        if (g_str_equal(run->id, prefix))
            return run;
        if (g_str_has_prefix(run->id, prefix)) {
            found = run;
            count++;
        }
    }
    if (count == 1)
        return found;
    g_set_error(error, SQUALL_ERROR, ERROR_REFUSED, "%s '%s'; 'squall status' lists the runs",
                count ? "several runs start with" : "there is no run", prefix);
    return NULL;
}

static void serve_stop(Site *site, Request *request, const json_t *message)
{
    g_autoptr(GError) error = NULL;
    const char *prefix = message_text(message, "run");
    AgentRun *run = run_id_check(prefix, &error) ? run_find(site, prefix, &error) : NULL;
    if (!run) {
        request_answer(request, NULL, error);
        return;
    }
    agent_run_abort(run, "stopped by 'squall stop'", false);
    agent_run_report_left(run, request);
}

/* Takes the oldest gate that asks `question`, or the oldest of all, off the run's list. */
static json_t *run_take_gate(AgentRun *run, const char *question)
{
    for (size_t i = 0; i < json_array_size(run->gates); i++) {
        json_t *gate = json_array_get(run->gates, i);
        if (*question && !g_str_equal(question, message_text(gate, "question")))
            continue;
        json_incref(gate);
        json_array_remove(run->gates, i);
        return gate;
    }
    return NULL;
}

static void serve_tell(Site *site, Request *request, const json_t *message)
{
    g_autoptr(GError) error = NULL;
    const char *prefix = message_text(message, "run"), *text = message_text(message, "text");
    AgentRun *run = run_id_check(prefix, &error) ? run_find(site, prefix, &error) : NULL;
    bool note = g_str_equal(message_text(message, "verb"), "note");
    g_autoptr(json_t) gate = run && !note ? run_take_gate(run, text) : NULL;
    if (!run) {
        request_answer(request, NULL, error);
    } else if (!agent_run_is_attended(run) || (!note && (!gate || run->abort_reason))) {
        request_fail(request, ERROR_REFUSED, "run %s %s", run->id,
                     note    ? "has lost its controller"
                     : *text ? "is not waiting for that approval"
                             : "is not waiting for an approval");
    } else {
        outlet_send(run->outlet, "told",
                    json_pack("{ss ss ss ss sI}", "verb", message_text(message, "verb"), "user",
                              message_text(message, "user"), "text", text, "nonce",
                              message_text(message, "nonce"), "gate",
                              (json_int_t)message_integer(gate, "gate")));
        request_answer(
            request,
            json_pack("{ss sO*}", "run", run->id, "question", json_object_get(gate, "question")),
            NULL);
    }
}

static bool halt_is_drained(void *pending)
{
    return ((const Pending *)pending)->site->lingering == 0;
}

static void on_halt_swept(void *context, const GError *error)
{
    Pending *pending = context;
    json_object_set(pending->members, "left", pending->site->left);
    pending_answer(pending, error);
}

static void on_halt_stored(void *context, const GError *error)
{
    Pending *pending = context;
    if (error)
        g_set_error(&pending->error, SQUALL_ERROR, ERROR_FAILED,
                    "every fault was ended, but the halt could not be stored, so it holds only "
                    "while this agent lives: %s",
                    error->message);
    worker_submit_when(pending->site->worker, halt_is_drained, NULL, on_halt_swept, pending);
}

static void serve_halt(Site *site, Request *request, const json_t *message G_GNUC_UNUSED)
{
    agent_runs_abort(site, "halted by 'squall halt'");
    Pending *pending = pending_new(site, request);
    json_t *stopped = json_array();
    PTR_ARRAY_FOREACH (AgentRun, run, site->runs)
        if (agent_run_is_attended(run))
            json_array_append_new(stopped, json_string(run->id));
    json_object_set_new(pending->members, "stopped", stopped);
    log_line(site->log, "halted");
    ledger_halt(site->ledger, on_halt_stored, pending);
}

static void serve_resume(Site *site, Request *request, const json_t *message G_GNUC_UNUSED)
{
    log_line(site->log, "asked to resume");
    ledger_resume(site->ledger, request_conclude, request);
}

static void on_recovered(void *context, const GError *error)
{
    Pending *pending = context;
    const Site *site = pending->site;
    json_object_update_new(pending->members, json_pack("{sO sO so}", "undone", site->undone, "left",
                                                       site->left, "owed", owed_list(site)));
    pending_answer(pending, error);
}

static void serve_recover(Site *site, Request *request, const json_t *message G_GNUC_UNUSED)
{
    Pending *pending = pending_new(site, request);
    if (site->placed == 0) {
        site_recover(site, on_recovered, pending);
        return;
    }
    if (json_array_size(site->left) > 0)
        g_set_error(&pending->error, SQUALL_ERROR, ERROR_REFUSED,
                    "cannot recover yet, since a run has faults in place; try again when it is "
                    "over, or stop it");
    on_recovered(pending, NULL);
}

static void serve_settle(Site *site, Request *request, const json_t *message)
{
    g_autoptr(GError) error = NULL;
    const char *run = message_text(message, "run");
    if (!run_id_check(run, &error)) {
        request_answer(request, NULL, error);
        return;
    }
    Pending *pending = pending_new(site, request);
    json_object_set_new(pending->members, "settled",
                        json_boolean(json_object_get(ledger_debts(site->ledger), run)));
    ledger_settle(site->ledger, run, pending_answer, pending);
}

static void doctor_examine(void *context, GError **error G_GNUC_UNUSED)
{
    const Pending *pending = context;
    json_object_set_new(pending->members, "faults", injector_examine(pending->site->injector));
    if (pending->rests)
        injector_rest(pending->site->injector);
}

static void doctor_read_policy(void *context, GError **error)
{
    const Pending *pending = context;
    g_autoptr(GPtrArray) policies = policies_new();
    if (site_load_policy(pending->site, policies, error))
        json_object_set_new(pending->members, "limits", policies_describe(policies));
}

static void on_doctor_policy(void *context, const GError *error)
{
    Pending *pending = context;
    Site *site = pending->site;
    pending->error = error ? g_error_copy(error) : NULL;
    pending->rests = site->on_demand && site->runs->len == 0;
    worker_submit(site->worker, doctor_examine, pending_answer, pending);
}

static void serve_doctor(Site *site, Request *request, const json_t *message G_GNUC_UNUSED)
{
    worker_submit(site->disk, doctor_read_policy, on_doctor_policy, pending_new(site, request));
}

HostCommand host_command_find(const char *type)
{
    static const struct {
        const char *type;
        HostCommand serve;
    } commands[] = {
        {"status", serve_status}, {"stop", serve_stop},       {"halt", serve_halt},
        {"resume", serve_resume}, {"recover", serve_recover}, {"settle", serve_settle},
        {"doctor", serve_doctor}, {"tell", serve_tell},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(commands); i++)
        if (g_str_equal(commands[i].type, type))
            return commands[i].serve;
    return NULL;
}
