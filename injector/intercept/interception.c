/* A protocol fault from `plan` to `revert`: a network rule that steers, and what it steers to. */
#include "injector/intercept/door.h"
#include "injector/intercept/fronts.h"
#include "injector/intercept/pool.h"
#include "injector/net/strike.h"

#define DRAIN_POLL MILLISECOND
#define LONGEST_HANDSHAKE SECOND
#define PROGRESS_STEP (20 * MILLISECOND)

typedef struct {
    Strike strike;
    Tamper *tamper;
    Interceptor *interceptor; /* once it is enlisted */
    Fronts *fronts;           /* if it is inbound */
    Pool *pool;

    /* The worker's. */
    GArray *door_ids; /* uint64_t */
    uint64_t placed;  /* a digest of the doors */
    unsigned changes; /* of the strike, when it last looked */
} Interception;

static bool plan_check_loopback(const Netns *netns, GError **error)
{
    g_autoptr(Netlink) netlink = netlink_open(netns, NETLINK_ROUTE, error);
    return netlink && (link_is_up(netlink, LOOPBACK_IFINDEX) ||
                       raise_error(error, ERROR_REFUSED,
                                   "the interceptor needs loopback, which is down in %s: 'ip link "
                                   "set lo up' there",
                                   netns->label));
}

static bool plan_check_fronts(const Fault *fault, const Selection *selection,
                              const GPtrArray *namespaces, GError **error)
{
    const Traffic *traffic = fault->spec->settings;
    g_autoptr(Fronts) fronts = fronts_new(fault->injector->network, traffic->ports);
    g_autoptr(GArray) orders = g_array_new(false, false, sizeof(DoorOrder));
    return fronts_order(fronts, namespaces, selection->processes, orders, error) &&
           (orders->len > 0 ||
            raise_error(error, ERROR_REFUSED,
                        "the target does not listen on that 'port', which is for the requests that "
                        "it serves; for its calls to a port, give 'peer', such as ':8080'"));
}

bool intercept_plan(Fault *fault, const Selection *selection, json_t *plan, GError **error)
{
    const InterceptSettings *settings = fault->spec->settings;
    g_autoptr(Tamper) tamper = tamper_new(fault, error);
    g_autoptr(GPtrArray) namespaces = tamper && net_plan(fault, selection, plan, error)
                                          ? selection_namespaces(selection, error)
                                          : NULL;
    if (!namespaces)
        return false;
    PTR_ARRAY_FOREACH (const Netns, netns, namespaces)
        if (!plan_check_loopback(netns, error))
            return false;
    if (!settings->traffic.peers && !settings->traffic.ports)
        plan_note(plan, "with no 'peer', all of the target's outbound TCP connections pass through "
                        "the interceptor, and are closed once as the fault starts and as it ends");
    return !settings->traffic.ports || plan_check_fronts(fault, selection, namespaces, error);
}

static GPtrArray *interception_namespaces(const Interception *interception)
{
    GPtrArray *namespaces = g_ptr_array_new_with_free_func((GDestroyNotify)netns_unref);
    PTR_ARRAY_FOREACH (const Station, station, interception->strike.stations)
        g_ptr_array_add(namespaces, netns_ref(station->site->netns));
    return namespaces;
}

static bool interception_order(Interception *interception, const GPtrArray *namespaces,
                               const Selection *selection, GArray *orders, GError **error)
{
    if (interception->fronts)
        return fronts_order(interception->fronts, namespaces, selection->processes, orders, error);
    PTR_ARRAY_FOREACH (Netns, netns, namespaces) {
        DoorOrder pair[] = {{netns, door_outbound(AF_INET), {.spared = true}},
                            {netns, door_outbound(AF_INET6), {.spared = true}}};
        g_array_append_vals(orders, pair, G_N_ELEMENTS(pair));
    }
    return true;
}

static uint64_t order_id(const DoorOrder *order)
{
    return door_id(&(struct door){order->netns->cookie, order->end});
}

/* Another fault's door may stand before a listener that is not this target's. */
static bool interception_claim_doors(Interception *interception, const GArray *orders,
                                     GError **error)
{
    g_autoptr(GArray) before = interception->door_ids;
    g_autoptr(GHashTable) claimed = g_hash_table_new(NULL, NULL);
    interception->door_ids = g_array_new(false, false, sizeof(uint64_t));
    ARRAY_FOREACH (const DoorOrder, order, orders) {
        uint64_t id = order_id(order);
        g_array_append_val(interception->door_ids, id);
        g_hash_table_add(claimed, GSIZE_TO_POINTER(id));
        if (!rule_add_member(interception->strike.rule, MEMBER_DOOR, id, error))
            return false;
    }
    ARRAY_FOREACH (const uint64_t, id, before)
        if (!g_hash_table_contains(claimed, GSIZE_TO_POINTER(*id)))
            rule_remove_member(interception->strike.rule, MEMBER_DOOR, *id);
    return true;
}

/* Whatever it has newly come to cover may have connected before that. */
static bool interception_catch_up(Interception *interception, const Selection *selection,
                                  GError **error)
{
    g_autoptr(GPtrArray) namespaces = interception_namespaces(interception);
    g_autoptr(GArray) orders = g_array_new(false, false, sizeof(DoorOrder));
    if (!interception_order(interception, namespaces, selection, orders, error))
        return false;
    uint64_t digest = 1;
    ARRAY_FOREACH (const DoorOrder, order, orders)
        digest += mix(order_id(order), order->owner.inodes[0]);
    bool moved = digest != interception->placed;
    if (moved &&
        !(interception_claim_doors(interception, orders, error) &&
          interceptor_place(interception->interceptor, interception->tamper, orders, error)))
        return false;

    bool changed = moved || interception->changes != interception->strike.changes;
    interception->placed = digest;
    interception->changes = interception->strike.changes;
    if (changed)
        interceptor_widen(interception->interceptor, interception->tamper);
    pool_aim(interception->pool, namespaces, selection->processes, changed);
    return true;
}

static struct clause pattern_to_clause(const char *pattern)
{
    const char *star = strrchr(pattern, '*'), *tail = star ? star + 1 : pattern;
    struct clause clause = {.low = (uint16_t)strcspn(pattern, "*"),
                            .high = (uint16_t)strlen(tail),
                            .kind = CLAUSE_NAME};
    for (unsigned index = 0; pattern[index]; index++)
        name_ends_add(clause.address, index, (uint8_t)pattern[index]);
    return clause;
}

static bool rule_add_names(Rule *rule, const GArray *patterns, GError **error)
{
    if (!patterns || !(rule->shared->flags & RULE_DATAGRAMS))
        return true;
    ARRAY_FOREACH (char *const, pattern, patterns)
        if (!rule_add_clause(rule, pattern_to_clause(*pattern), error))
            return false;
    rule->shared->flags |= RULE_NAMED;
    return true;
}

bool intercept_prepare(Fault *fault, const Selection *selection, GError **error)
{
    Interception *interception = g_new0(Interception, 1);
    const InterceptSettings *settings = fault->spec->settings;
    const Traffic *traffic = &settings->traffic;
    if (!strike_prepare(&interception->strike, fault, selection, error) ||
        !rule_add_names(interception->strike.rule, settings->filter.hosts, error))
        return false;
    const Network *network = fault->injector->network;
    interception->tamper = tamper_new(fault, error);
    if (!interception->tamper)
        return false;
    interception->tamper->slot = interception->strike.rule->slot;
    if (!interceptor_enlist(fault->injector, interception->tamper, error))
        return false;
    interception->interceptor = fault->injector->interceptor;
    interception->fronts = traffic->ports ? fronts_new(network, traffic->ports) : NULL;
    interception->pool = pool_new(network, interception->tamper, error);
    return interception->pool && interception_catch_up(interception, selection, error);
}

Instant intercept_renew(Fault *fault, const FaultLevel *level)
{
    Interception *interception = fault->state;
    Tamper *tamper = interception->tamper;
    tamper->progress = level->progress;
    if (atomic_exchange(&tamper->until, level->idle ? 0 : level->until) && level->idle)
        interceptor_nudge(interception->interceptor);
    net_renew(fault, level);
    return clock_now() + PROGRESS_STEP;
}

bool intercept_apply(Fault *fault, const FaultLevel *level, G_GNUC_UNUSED GError **error)
{
    Interception *interception = fault->state;
    interception->tamper->began = clock_now();
    interception->tamper->started = true;
    intercept_renew(fault, level);
    interceptor_nudge(interception->interceptor);
    pool_start(interception->pool);
    return true;
}

bool intercept_follow(Fault *fault, const Selection *selection, GError **error)
{
    return net_follow(fault, selection, error) &&
           interception_catch_up(fault->state, selection, error);
}

void intercept_stop(Fault *fault)
{
    Interception *interception = fault->state;
    net_stop(fault);
    interception->tamper->until = 0;
    interception->tamper->stopped = true;
    interceptor_nudge(interception->interceptor);
}

bool intercept_lingers(const Fault *fault)
{
    const Interception *interception = fault->state;
    return interception->tamper->origins > 0;
}

void intercept_settle(Fault *fault)
{
    Interception *interception = fault->state;
    Tamper *tamper = interception->tamper;
    g_clear_pointer(&interception->pool, pool_free);
    if (interception->fronts && tamper->started) {
        g_autoptr(GPtrArray) namespaces = interception_namespaces(interception);
        fronts_await_handshakes(interception->fronts, namespaces,
                                clock_now() + MIN(tamper->settings->drain, LONGEST_HANDSHAKE));
    }
    /* A `connect` that was steered at the last moment may arrive during the first wait. */
    for (int round = 0; round < 2; round++) {
        interceptor_collect(interception->interceptor);
        do
            g_usleep(DRAIN_POLL / MICROSECOND);
        while (tamper->origins > 0);
    }
    tamper->settled = true;
    net_settle(fault);
}

void intercept_count(Fault *fault, FaultCounters *counters)
{
    Interception *interception = fault->state;
    struct rule *rule = interception->strike.rule->shared;
    tamper_count(interception->tamper, shared_load(rule->matched), shared_load(rule->spared),
                 counters);
}

bool intercept_revert(Fault *fault, GError **error)
{
    Interception *interception = fault->state;
    g_clear_pointer(&interception->pool, pool_free);
    g_clear_pointer(&interception->fronts, fronts_free);
    if (interception->interceptor)
        interceptor_discharge(fault->injector, interception->tamper);
    g_clear_pointer(&interception->tamper, tamper_unref);
    g_clear_pointer(&interception->door_ids, g_array_unref);
    return net_revert(fault, error);
}
