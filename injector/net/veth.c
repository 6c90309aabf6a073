#include "injector/net/veth.h"

#include <sys/ioctl.h>

#include <linux/ethtool.h>
#include <linux/if_ether.h>
#include <linux/sockios.h>
#include <linux/veth.h>
#include <netlink/route/link.h>

#include "common/protocol.h"
#include "injector/net/tc.h"

/* A veth drops what is larger than its MTU, and loopback's packets are as large as any can be. With
 * one queue, it is quicker to make. */
static void end_describe(Request *request, const char *name)
{
    nla_put_string(request, IFLA_IFNAME, name);
    nla_put_u32(request, IFLA_MTU, ETH_MAX_MTU);
    nla_put_u32(request, IFLA_NUM_TX_QUEUES, 1);
    nla_put_u32(request, IFLA_NUM_RX_QUEUES, 1);
}

int veth_add(Netlink *netlink, const char *name, const char *peer_name)
{
    struct ifinfomsg header = {0};
    Request *request =
        netlink_request(RTM_NEWLINK, NLM_F_CREATE | NLM_F_EXCL, &header, sizeof header);
    end_describe(request, name);
    struct nlattr *info = nla_nest_start(request, IFLA_LINKINFO);
    nla_put_string(request, IFLA_INFO_KIND, "veth");
    struct nlattr *data = nla_nest_start(request, IFLA_INFO_DATA);
    struct nlattr *peer = nla_nest_start(request, VETH_INFO_PEER);
    nlmsg_append(request, &header, sizeof header, NLMSG_ALIGNTO);
    end_describe(request, peer_name);
    nla_nest_end(request, peer);
    nla_nest_end(request, data);
    nla_nest_end(request, info);
    return nl_send_sync(netlink, request);
}

/* By name, which is random and known before the device exists. Either end takes the other along. */
static int veth_remove(Netlink *netlink, const json_t *record)
{
    struct ifinfomsg header = {0};
    Request *request = netlink_request(RTM_DELLINK, 0, &header, sizeof header);
    nla_put_string(request, IFLA_IFNAME, message_text(record, "name"));
    return nl_send_sync(netlink, request);
}

static bool veth_undo(const json_t *record, GError **error)
{
    return netlink_undo(record, veth_remove, error);
}

const JournalKind veth_journal_kind = {"veth", veth_undo};

static int end_start(Veth *veth, int end, Netlink *netlink, int stub)
{
    struct rtnl_link *link = NULL;
    int result = rtnl_link_get_kernel(netlink, 0, veth->names[end], &link);
    if (result < 0)
        return result;
    veth->ends[end] = rtnl_link_get_ifindex(link);
    rtnl_link_put(link);
    result = line_attach_stub(netlink, veth->ends[end], stub);
    return result < 0 ? result : link_start_quietly(netlink, veth->ends[end], 0);
}

bool veth_open(Veth *veth, const Network *network, const Netns *netns, Netlink *netlink,
               GError **error)
{
    *veth = (Veth){.journal = network->journal, .netns = netns};
    uint32_t number = g_random_int();
    for (int end = 0; end < 2; end++)
        g_snprintf(veth->names[end], IFNAMSIZ, LINE_PREFIX "%08x%c", number, 'a' + end);

    veth->record = json_pack("{so ss}", "netns", netns_record(netns), "name", veth->names[0]);
    g_autofree char *what = g_strdup_printf("the veth pair %s in %s", veth->names[0], netns->label);
    veth->entry = journal_add(veth->journal, &veth_journal_kind, what, veth->record, error);
    if (!veth->entry)
        return false;

    int result = veth_add(netlink, veth->names[0], veth->names[1]);
    for (int end = 0; end < 2 && result >= 0; end++)
        result = end_start(veth, end, netlink, network->veth_stub);
    return netlink_check(result, error, "cannot set up %s", what);
}

/* Every kind of segmentation offload depends on checksum offload, and goes with it. */
bool veth_disable_offloads(const Veth *veth, GError **error)
{
    auto_fd control = netns_socket(veth->netns, AF_UNIX, SOCK_DGRAM, 0, error);
    if (control < 0)
        return false;
    struct ethtool_value setting = {.cmd = ETHTOOL_STXCSUM, .data = false};
    struct ifreq request = {.ifr_data = (void *)&setting};
    g_strlcpy(request.ifr_name, veth->names[0], sizeof request.ifr_name);
    return ioctl(control, SIOCETHTOOL, &request) == 0 ||
           raise_errno(error, errno, "cannot turn off the offloads of %s", veth->names[0]);
}

bool veth_close(Veth *veth, Netlink *netlink, GError **error)
{
    bool removed =
        !veth->entry ||
        netlink_check(netlink_unless_gone(veth_remove(netlink, veth->record)), error,
                      "cannot remove the veth pair %s in %s", veth->names[0], veth->netns->label);
    if (removed && veth->entry)
        journal_remove(veth->journal, veth->entry);
    json_decref(veth->record);
    *veth = (Veth){0};
    return removed;
}
