#include "injector/net/strike.h"

static bool strike_watch(Strike *strike, Watch watch, GError **error)
{
    strike->watches[watch] = network_watch(strike->design.network, watch, error);
    return strike->watches[watch];
}

static bool strike_judges_connects(const Strike *strike)
{
    const Traffic *traffic = strike->spec->settings;
    bool beyond_resets = strike->design.draft.error != ECONNREFUSED;
    ARRAY_FOREACH (const Protocol, protocol, traffic->protocols)
        beyond_resets |= *protocol != PROTOCOL_TCP;
    enum effect effect = strike->design.draft.effect;
    return effect == EFFECT_INTERCEPT || (effect == EFFECT_REFUSE && beyond_resets);
}

static Station *strike_find_station(const Strike *strike, const Netns *netns)
{
    PTR_ARRAY_FOREACH (Station, station, strike->stations)
        if (station->site->netns->cookie == netns->cookie)
            return station;
    return NULL;
}

static bool strike_add_station(Strike *strike, Netns *netns, GError **error)
{
    Shape shape = strike_shape(strike, strike_wish(strike));
    Station *station = station_new(strike->rule, strike->spec->settings, netns, &shape, error);
    if (!station)
        return false;
    g_mutex_lock(&strike->stations_lock);
    g_ptr_array_add(strike->stations, station);
    g_mutex_unlock(&strike->stations_lock);
    return true;
}

static bool strike_remove_station(Strike *strike, unsigned index, GError **error)
{
    g_mutex_lock(&strike->stations_lock);
    Station *station = g_ptr_array_steal_index(strike->stations, index);
    g_mutex_unlock(&strike->stations_lock);
    return station_close(station, error);
}

/* A station stays in a namespace that its target has left, where the next process will likely
 * start. But it must not be what keeps a dead container's namespace, and its veth, alive. */
static bool station_is_needed(const Station *station, const Selection *selection)
{
    const Netns *netns = station->site->netns;
    if (selection->netns)
        return selection->netns->cookie == netns->cookie;
    ARRAY_FOREACH (const Process, process, selection->processes)
        if (process->netns == netns->inode)
            return true;
    g_autoptr(json_t) record = netns_record(netns);
    g_autoptr(Netns) found = NULL;
    return !netns_find(record, &found, NULL) || found;
}

static bool strike_follow_station(Strike *strike, Station *station, bool *changed, GError **error)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&strike->stations_lock);
    return station_follow(station, changed, error);
}

static bool strike_follow_namespaces(Strike *strike, const Selection *selection, bool *changed,
                                     GError **error)
{
    g_autoptr(GPtrArray) namespaces = selection_namespaces(selection, error);
    if (!namespaces)
        return false;
    PTR_ARRAY_FOREACH (Netns, netns, namespaces)
        if (!strike_find_station(strike, netns) && !strike_add_station(strike, netns, error))
            return false;
    for (unsigned index = strike->stations->len; index-- > 0;) {
        Station *station = g_ptr_array_index(strike->stations, index);
        if (!(station_is_needed(station, selection)
                  ? strike_follow_station(strike, station, changed, error)
                  : strike_remove_station(strike, index, error)))
            return false;
    }
    return true;
}

static bool strike_follow_traffic(Strike *strike, const Selection *selection, bool *changed,
                                  GError **error)
{
    const Traffic *traffic = strike->spec->settings;
    uint64_t share = chance_scale(ramp_at(traffic->flows, strike_wish(strike).progress));
    *changed |= share != strike->rule->shared->share;
    shared_store(strike->rule->shared->share, share);
    return traffic_follow_names(traffic, strike->hostnames, selection, strike->rule, changed,
                                error);
}

static void strike_note_whereabouts(Strike *strike)
{
    GString *text = g_string_new(NULL);
    bool shadowed = false;
    PTR_ARRAY_FOREACH (const Station, station, strike->stations) {
        g_string_append(text, text->len ? "; " : "");
        shadowed |= station_describe(station, text);
    }
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&strike->lock);
    g_free(strike->whereabouts);
    strike->whereabouts = g_string_free(text, false);
    strike->shadowed |= shadowed;
}

/* After a change, a new station may have missed an errand, a new device may have larger packets,
 * and the target may have more idle connections. */
static bool strike_catch_up(Strike *strike, const Selection *selection, GError **error)
{
    bool changed = false;
    if (!owners_follow(strike->owners, selection, &changed, error) ||
        !strike_follow_traffic(strike, selection, &changed, error) ||
        !strike_follow_namespaces(strike, selection, &changed, error))
        return false;
    if (changed) {
        strike->changes++;
        network_touch(strike->design.network);
        strike_note_whereabouts(strike);
        strike_run_errand(NULL, strike);
    }
    return true;
}

/* The socket hook comes first, so that no socket falls between it and the look at those open. */
bool strike_prepare(Strike *strike, Fault *fault, const Selection *selection, GError **error)
{
    fault->state = strike;
    strike->spec = fault->spec;
    strike->stations = g_ptr_array_new();
    strike->errands = g_thread_pool_new(strike_run_errand, strike, 1, false, NULL);
    if (!design_make(&strike->design, fault, selection, error) ||
        !strike_watch(strike, WATCH_OWNERS, error) ||
        (strike->design.draft.effect == EFFECT_INTERCEPT &&
         !strike_watch(strike, WATCH_LEGS, error)) ||
        (strike_judges_connects(strike) && !strike_watch(strike, WATCH_CONNECTS, error)))
        return false;

    strike->rule = rule_new(strike->design.network, &strike->design.draft, error);
    if (!strike->rule)
        return false;
    strike->owners = owners_new(strike->rule);
    if (!traffic_add_clauses(fault->spec->settings, strike->rule, error) ||
        !traffic_resolve(fault->spec->settings, selection, &strike->hostnames, error) ||
        !strike_catch_up(strike, selection, error))
        return false;
    network_touch(strike->design.network);
    return true;
}

bool net_prepare(Fault *fault, const Selection *selection, GError **error)
{
    return strike_prepare(g_new0(Strike, 1), fault, selection, error);
}

static void strike_count_drops(Strike *strike)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&strike->stations_lock);
    PTR_ARRAY_FOREACH (Station, station, strike->stations)
        station_count_drops(station);
}

static bool strike_check_errands(Strike *strike, GError **error)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&strike->lock);
    if (!strike->errand_error)
        return true;
    g_propagate_error(error, g_steal_pointer(&strike->errand_error));
    return false;
}

bool net_follow(Fault *fault, const Selection *selection, GError **error)
{
    Strike *strike = fault->state;
    struct network_bpf__bss *shared = strike->design.network->shared;
    shared_store(shared->epoch, (uint32_t)(clock_now() / FAULT_FOLLOW_INTERVAL));
    if (!selection_check_protection(selection, error) || !strike_catch_up(strike, selection, error))
        return false;

    /* The kernel reports on all of a namespace's qdiscs or none, so an idle fault does not ask. */
    uint64_t matched = shared_load(strike->rule->shared->matched);
    if (matched != strike->matched)
        strike_count_drops(strike);
    strike->matched = matched;
    return strike_check_errands(strike, error);
}

/* A packet that was being diverted as the fault stopped may have missed the first release. */
void net_settle(Fault *fault)
{
    Strike *strike = fault->state;
    g_thread_pool_free(g_steal_pointer(&strike->errands), false, true);
    strike_release(strike, true);
    PTR_ARRAY_FOREACH (Station, station, strike->stations)
        station_drain(station);
    shared_store(strike->rule->shared->carry_until, 0);
    PTR_ARRAY_FOREACH (Station, station, strike->stations)
        station_drain(station);
    strike_count_drops(strike);
}

bool net_revert(Fault *fault, GError **error)
{
    Strike *strike = fault->state;
    if (strike->errands)
        g_thread_pool_free(strike->errands, true, true);
    bool removed = true;
    while (strike->stations->len > 0)
        removed &= strike_remove_station(strike, 0, removed ? error : NULL);
    for (Watch watch = 0; watch < WATCHES; watch++)
        if (strike->watches[watch])
            network_unwatch(strike->design.network, watch);

    g_clear_pointer(&strike->hostnames, hostnames_free);
    g_clear_pointer(&strike->owners, owners_free);
    g_clear_pointer(&strike->rule, rule_free);
    g_ptr_array_unref(strike->stations);
    g_clear_error(&strike->errand_error);
    g_free(strike->whereabouts);
    g_free(strike);
    return removed;
}
