#include "injector/net/links.h"

#include <net/if_arp.h>

#include <linux/pkt_sched.h>
#include <netlink/route/link.h>
#include <netlink/route/qdisc.h>

#include "kernel/shared.h"

/* It is there, in every namespace, once br_netfilter is loaded. */
#define BRIDGE_NETFILTER "/proc/sys/net/bridge"

typedef struct nl_cache Cache;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Cache, nl_cache_free)

/* False for a device whose frames the classifier cannot read. */
static bool link_read_framing(struct rtnl_link *source, unsigned *flags)
{
    switch (rtnl_link_get_arptype(source)) {
    case ARPHRD_LOOPBACK:
        *flags = DEVICE_ETHERNET | DEVICE_LOOPBACK;
        return true;
    case ARPHRD_ETHER:
        *flags = DEVICE_ETHERNET;
        return true;
    case ARPHRD_NONE:
    case ARPHRD_PPP:
    case ARPHRD_RAWIP:
    case ARPHRD_TUNNEL:
    case ARPHRD_TUNNEL6:
    case ARPHRD_SIT:
    case ARPHRD_IPGRE:
        *flags = 0;
        return true;
    default:
        return false;
    }
}

/* An ifb or VRF device shows packets that are on their way to another device, and cannot take them
 * back. A VRF's members, unlike a bridge's, have addresses of their own. */
static bool link_read(struct rtnl_link *source, Link *link)
{
    const char *name = rtnl_link_get_name(source);
    const char *kind = rtnl_link_get_type(source);
    if (!name || g_str_has_prefix(name, LINE_PREFIX) || g_strcmp0(kind, "ifb") == 0 ||
        g_strcmp0(kind, "vrf") == 0 || !link_read_framing(source, &link->flags))
        return false;
    link->ifindex = rtnl_link_get_ifindex(source);
    link->mtu = rtnl_link_get_mtu(source);
    g_strlcpy(link->name, name, sizeof link->name);
    if (rtnl_link_get_master(source) && g_strcmp0(rtnl_link_get_slave_type(source), "vrf") != 0)
        link->flags |= DEVICE_PORT;
    if (g_strcmp0(kind, "bridge") == 0 && g_file_test(BRIDGE_NETFILTER, G_FILE_TEST_IS_DIR))
        link->flags |= DEVICE_REWRITES;
    return true;
}

/* Maps the index of each device that has a gate to that gate. */
static GHashTable *gates_index(Cache *qdiscs)
{
    GHashTable *gates = g_hash_table_new(NULL, NULL);
    for (struct nl_object *at = nl_cache_get_first(qdiscs); at; at = nl_cache_get_next(at)) {
        struct rtnl_tc *qdisc = TC_CAST(at);
        if (rtnl_tc_get_parent(qdisc) != TC_H_CLSACT)
            continue;
        Gate gate = g_strcmp0(rtnl_tc_get_kind(qdisc), "clsact") == 0 ? GATE_CLSACT : GATE_OTHER;
        g_hash_table_insert(gates, GINT_TO_POINTER(rtnl_tc_get_ifindex(qdisc)),
                            GINT_TO_POINTER(gate));
    }
    return gates;
}

GArray *links_read(Netlink *netlink, GError **error)
{
    g_autoptr(Cache) devices = NULL;
    g_autoptr(Cache) qdiscs = NULL;
    int result = rtnl_link_alloc_cache(netlink, AF_UNSPEC, &devices);
    if (result >= 0)
        result = rtnl_qdisc_alloc_cache(netlink, &qdiscs);
    if (!netlink_check(result, error, "cannot list the network devices"))
        return NULL;

    g_autoptr(GHashTable) gates = gates_index(qdiscs);
    GArray *links = g_array_new(false, false, sizeof(Link));
    for (struct nl_object *at = nl_cache_get_first(devices); at; at = nl_cache_get_next(at)) {
        Link link = {0};
        if (!link_read((struct rtnl_link *)at, &link))
            continue;
        link.gate = GPOINTER_TO_INT(g_hash_table_lookup(gates, GINT_TO_POINTER(link.ifindex)));
        g_array_append_val(links, link);
    }
    return links;
}

int link_start_quietly(Netlink *netlink, int ifindex, unsigned queue_length)
{
    /* A request of its own, since a kernel without IPv6 refuses it. */
    struct ifinfomsg header = {.ifi_index = ifindex};
    Request *request = netlink_request(RTM_SETLINK, 0, &header, sizeof header);
    struct nlattr *families = nla_nest_start(request, IFLA_AF_SPEC);
    struct nlattr *ipv6 = nla_nest_start(request, AF_INET6);
    nla_put_u8(request, IFLA_INET6_ADDR_GEN_MODE, IN6_ADDR_GEN_MODE_NONE);
    nla_nest_end(request, ipv6);
    nla_nest_end(request, families);
    int result = nl_send_sync(netlink, request);
    if (result < 0 && result != -NLE_AF_NOSUPPORT)
        return result;

    header.ifi_flags = IFF_UP | IFF_NOARP;
    header.ifi_change = IFF_UP | IFF_NOARP | IFF_MULTICAST;
    request = netlink_request(RTM_SETLINK, 0, &header, sizeof header);
    if (queue_length)
        nla_put_u32(request, IFLA_TXQLEN, queue_length);
    return nl_send_sync(netlink, request);
}

int link_read_name(Netlink *netlink, int ifindex, char **name)
{
    struct rtnl_link *link = NULL;
    int result = rtnl_link_get_kernel(netlink, ifindex, NULL, &link);
    if (result >= 0)
        *name = g_strdup(rtnl_link_get_name(link));
    rtnl_link_put(link);
    return result;
}

bool link_is_up(Netlink *netlink, int ifindex)
{
    struct rtnl_link *link = NULL;
    bool up = rtnl_link_get_kernel(netlink, ifindex, NULL, &link) >= 0 &&
              (rtnl_link_get_flags(link) & IFF_UP);
    rtnl_link_put(link);
    return up;
}

uint64_t link_read_drops(Netlink *netlink, int ifindex)
{
    struct rtnl_link *link = NULL;
    if (rtnl_link_get_kernel(netlink, ifindex, NULL, &link) < 0)
        return 0;
    uint64_t drops = rtnl_link_get_stat(link, RTNL_LINK_TX_DROPPED);
    rtnl_link_put(link);
    return drops;
}
