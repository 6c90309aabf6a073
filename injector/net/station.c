#include "injector/net/station.h"

#include <bpf/bpf.h>
#include <linux/if_ether.h>

#define DESCRIBED_DEVICES 8

static bool station_uses_tap(const Station *station)
{
    return 1U << station->rule->shared->effect & EFFECTS_ON_TAP;
}

static struct line_key station_line_key(const Station *station, bool loopback)
{
    return (struct line_key){station->site->netns->cookie, station->rule->shared->since, loopback};
}

static int station_lines_map(const Station *station)
{
    return bpf_map__fd(station->rule->network->bpf->maps.lines);
}

/* A delay is the same for packets of any size, so one line serves loopback too. */
static bool station_add_line(Station *station, bool loopback, const Shape *shape, GError **error)
{
    const Shaper *shaper = station->shapers[0];
    if (!loopback || shape->kind == SHAPE_RATE) {
        station->shapers[loopback] = shaper_new(station->rule->network, station->site->netns, shape,
                                                station->mtus[loopback], error);
        shaper = station->shapers[loopback];
    }
    if (!shaper)
        return false;
    struct line_key key = station_line_key(station, loopback);
    struct line_ends ends = {{(uint32_t)shaper->veth.ends[0], (uint32_t)shaper->veth.ends[1]}};
    return bpf_map_update_elem(station_lines_map(station), &key, &ends, BPF_ANY) == 0 ||
           raise_errno(error, errno, "cannot record a kernel line");
}

Station *station_new(Rule *rule, const Traffic *traffic, Netns *netns, const Shape *shape,
                     GError **error)
{
    Site *site = site_acquire(rule->network, netns, error);
    if (!site)
        return NULL;
    Station *station = g_new(Station, 1);
    *station = (Station){site, rule, traffic, g_hash_table_new(NULL, NULL),
                         .mtus = {ETH_DATA_LEN, ETH_MAX_MTU}};
    if (!site_provide(site, 1U << rule->shared->effect, error) ||
        (shape->kind != SHAPE_NONE && !(station_add_line(station, false, shape, error) &&
                                        station_add_line(station, true, shape, error)))) {
        station_close(station, NULL);
        return NULL;
    }
    if (station_uses_tap(station))
        station->tap_drops = link_read_drops(site->netlink, tap_ifindex(site->tap));
    return station;
}

/* A device stays hooked under a new name. */
static bool station_hook(Station *station, const Link *link, bool *changed, GError **error)
{
    Hook *hook = g_hash_table_lookup(station->hooks, GINT_TO_POINTER(link->ifindex));
    if (!hook && !traffic_crosses(station->traffic, link))
        return true;
    if (!hook) {
        hook = site_hook(station->site, link, error);
        if (!hook)
            return false;
        g_hash_table_insert(station->hooks, GINT_TO_POINTER(link->ifindex), hook);
        *changed = true;
    }
    if (!(link->flags & DEVICE_LOOPBACK) && link->mtu > station->mtus[0]) {
        station->mtus[0] = link->mtu;
        *changed = true;
    }
    return hook_ensure(hook, link, error);
}

/* Of all devices if `present` is NULL. */
static bool station_unhook_others(Station *station, GHashTable *present, GError **error)
{
    bool removed = true;
    GHashTableIter at;
    void *ifindex = NULL;
    void *hook = NULL;
    g_hash_table_iter_init(&at, station->hooks);
    while (g_hash_table_iter_next(&at, &ifindex, &hook)) {
        if (present && g_hash_table_contains(present, ifindex))
            continue;
        removed &= site_unhook(station->site, hook, removed ? error : NULL);
        g_hash_table_iter_remove(&at);
    }
    return removed;
}

static bool pair_is_up(const Site *site, const Veth *veth)
{
    return link_is_up(site->netlink, veth->ends[0]) && link_is_up(site->netlink, veth->ends[1]);
}

/* A packet that is sent to a dead line is lost, which would be another fault than was asked for. */
static bool station_check_lines(const Station *station, GError **error)
{
    const Site *site = station->site;
    bool up = !station_uses_tap(station) || link_is_up(site->netlink, tap_ifindex(site->tap));
    if (1U << station->rule->shared->effect & EFFECTS_PER_WIRE_PACKET)
        up = up && pair_is_up(site, &site->splitter);
    for (int loopback = 0; loopback < 2; loopback++)
        if (station->shapers[loopback])
            up = up && pair_is_up(site, &station->shapers[loopback]->veth);
    return up || raise_error(error, ERROR_REFUSED,
                             "another program has removed or shut down one of Squall's devices in "
                             "%s: make it ignore those named " LINE_PREFIX "*",
                             site->netns->label);
}

bool station_follow(Station *station, bool *changed, GError **error)
{
    Site *site = station->site;
    if (!site_refresh(site, error))
        return false;
    if (station->version == site->version)
        return true;
    station->version = site->version;
    if (!station_check_lines(station, error))
        return false;

    g_autoptr(GHashTable) present = g_hash_table_new(NULL, NULL);
    ARRAY_FOREACH (const Link, link, site->links) {
        g_hash_table_add(present, GINT_TO_POINTER(link->ifindex));
        if (!station_hook(station, link, changed, error))
            return false;
    }
    return station_unhook_others(station, present, error);
}

bool station_shape(Station *station, const Shape *shape, GError **error)
{
    for (int loopback = 0; loopback < 2; loopback++)
        if (station->shapers[loopback] &&
            !shaper_set(station->shapers[loopback], shape, station->mtus[loopback], error))
            return false;
    return true;
}

void station_release(Station *station)
{
    if (station_uses_tap(station))
        tap_release(station->site->tap, station->rule->slot);
    for (int loopback = 0; loopback < 2; loopback++)
        if (station->shapers[loopback])
            shaper_release(station->shapers[loopback]);
}

void station_finish_release(Station *station, bool stopped)
{
    if (stopped && station_uses_tap(station))
        tap_dismiss(station->site->tap, station->rule->slot);
    for (int loopback = 0; loopback < 2; loopback++)
        if (station->shapers[loopback])
            shaper_finish_release(station->shapers[loopback]);
}

void station_count_drops(Station *station)
{
    uint64_t drops = 0;
    if (station_uses_tap(station)) {
        uint64_t before = station->tap_drops;
        uint64_t now = link_read_drops(station->site->netlink, tap_ifindex(station->site->tap));
        station->tap_drops = MAX(now, before);
        drops = station->tap_drops - before;
    }
    for (int loopback = 0; loopback < 2; loopback++)
        if (station->shapers[loopback])
            drops += shaper_take_drops(station->shapers[loopback]);
    __atomic_add_fetch(&station->rule->shared->overflow, drops, __ATOMIC_RELAXED);
}

void station_drain(Station *station)
{
    for (int loopback = 0; loopback < 2; loopback++)
        if (station->shapers[loopback])
            shaper_drain(station->shapers[loopback]);
}

bool station_describe(const Station *station, GString *text)
{
    bool shadowed = false;
    unsigned count = 0;
    ARRAY_FOREACH (const Link, link, station->site->links) {
        const Hook *hook = g_hash_table_lookup(station->hooks, GINT_TO_POINTER(link->ifindex));
        if (hook && ++count <= DESCRIBED_DEVICES)
            g_string_append_printf(text, "%s%s", count > 1 ? ", " : "", link->name);
        shadowed |= hook && hook->filters.shadowed;
    }
    if (count > DESCRIBED_DEVICES)
        g_string_append_printf(text, " and %u more", count - DESCRIBED_DEVICES);
    g_string_append_printf(text, "%s in %s", count ? "" : "no device", station->site->netns->label);
    return shadowed;
}

bool station_close(Station *station, GError **error)
{
    bool removed = station_unhook_others(station, NULL, error);
    for (int loopback = 0; loopback < 2; loopback++) {
        struct line_key key = station_line_key(station, loopback);
        bpf_map_delete_elem(station_lines_map(station), &key);
    }
    for (int loopback = 0; loopback < 2; loopback++)
        if (station->shapers[loopback])
            removed &= shaper_close(station->shapers[loopback], removed ? error : NULL);
    removed &= site_release(station->site, removed ? error : NULL);
    g_hash_table_unref(station->hooks);
    g_free(station);
    return removed;
}
