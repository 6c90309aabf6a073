#include "injector/net/site.h"

#include <linux/rtnetlink.h>

static bool site_connect(Site *site, GError **error)
{
    site->netlink = netlink_open(site->netns, NETLINK_ROUTE, error);
    if (site->netlink)
        site->events = netlink_open(site->netns, NETLINK_ROUTE, error);
    return site->events &&
           netlink_check(nl_socket_add_memberships(site->events, RTNLGRP_LINK, RTNLGRP_TC, 0),
                         error, "cannot watch the devices of %s", site->netns->label);
}

Site *site_acquire(Network *network, Netns *netns, GError **error)
{
    PTR_ARRAY_FOREACH (Site, site, network->sites) {
        if (site->netns->cookie == netns->cookie) {
            site->users++;
            return site;
        }
    }
    Site *site = g_new(Site, 1);
    *site = (Site){network, netns_ref(netns), .users = 1, .hooks = g_hash_table_new(NULL, NULL)};
    g_ptr_array_add(network->sites, site);
    if (site_connect(site, error))
        return site;
    site_release(site, NULL);
    return NULL;
}

bool site_release(Site *site, GError **error)
{
    if (--site->users > 0)
        return true;
    g_clear_pointer(&site->tap, tap_free);
    bool removed = veth_close(&site->splitter, site->netlink, error);
    g_ptr_array_remove_fast(site->network->sites, site);
    g_hash_table_unref(site->hooks);
    g_clear_pointer(&site->links, g_array_unref);
    nl_socket_free(site->events);
    nl_socket_free(site->netlink);
    netns_unref(site->netns);
    g_free(site);
    return removed;
}

/* Only whether there were any matters, and ENOBUFS means that there were many. */
static bool site_take_events(const Site *site)
{
    bool any = false;
    while (recv(nl_socket_get_fd(site->events), NULL, 0, MSG_DONTWAIT) >= 0 || errno == ENOBUFS)
        any = true;
    return any;
}

bool site_refresh(Site *site, GError **error)
{
    if (!site_take_events(site) && site->links)
        return true;
    g_clear_pointer(&site->links, g_array_unref);
    site->links = links_read(site->netlink, error);
    site->version++;
    return site->links != NULL;
}

static void hook_point_at_lines(G_GNUC_UNUSED void *key, void *hook, void *context)
{
    const Site *site = context;
    struct device *device = &site->network->shared->devices[((const Hook *)hook)->slot];
    device->tap = site->tap ? (uint32_t)tap_ifindex(site->tap) : 0;
    device->splitter = (uint32_t)site->splitter.ends[0];
}

static bool site_make_splitter(Site *site, GError **error)
{
    if (veth_open(&site->splitter, site->network, site->netns, site->netlink, error) &&
        veth_disable_offloads(&site->splitter, error))
        return true;
    veth_close(&site->splitter, site->netlink, NULL);
    return false;
}

bool site_provide(Site *site, unsigned effects, GError **error)
{
    if ((effects & EFFECTS_ON_TAP) && !site->tap) {
        site->tap = tap_new(site->network, site->netns, site->netlink, error);
        if (!site->tap)
            return false;
    }
    if ((effects & EFFECTS_PER_WIRE_PACKET) && !site->splitter.entry &&
        !site_make_splitter(site, error))
        return false;
    g_hash_table_foreach(site->hooks, hook_point_at_lines, site);
    return true;
}

Hook *site_hook(Site *site, const Link *link, GError **error)
{
    Hook *hook = g_hash_table_lookup(site->hooks, GINT_TO_POINTER(link->ifindex));
    if (!hook) {
        hook = hook_new(site->network, site->netns, site->netlink, link, error);
        if (!hook)
            return NULL;
        g_hash_table_insert(site->hooks, GINT_TO_POINTER(link->ifindex), hook);
        hook_point_at_lines(NULL, hook, site);
    }
    hook->users++;
    return hook;
}

bool site_unhook(Site *site, Hook *hook, GError **error)
{
    if (--hook->users > 0)
        return true;
    g_hash_table_remove(site->hooks, GINT_TO_POINTER(hook->ifindex));
    return hook_close(hook, error);
}
