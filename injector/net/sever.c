#include "injector/net/sever.h"

#include <bpf/bpf.h>
#include <linux/pkt_cls.h>
#include <linux/rtnetlink.h>

#include "injector/net/segment.h"
#include "injector/net/stub.h"
#include "injector/sockets.h"

#define OPEN_STATES                                                                                \
    (1U << TCP_ESTABLISHED | 1U << TCP_FIN_WAIT1 | 1U << TCP_FIN_WAIT2 | 1U << TCP_CLOSE_WAIT)

typedef struct {
    Terminal local, peer;
} Connection;

typedef struct {
    const Station *station;
    Netlink *routes;
    int stub;
    int raw[2]; /* IPv6, IPv4 */
} Sweep;

static void connection_collect(void *connections, const struct inet_diag_msg *found)
{
    Connection connection = {socket_local(found), socket_peer(found)};
    g_array_append_val(connections, connection);
}

static void route_read_device(void *ifindex, struct nlmsghdr *message)
{
    const struct nlattr *device = nlmsg_find_attr(message, sizeof(struct rtmsg), RTA_OIF);
    if (device)
        *(int *)ifindex = nla_get_s32(device);
}

/* The station's hook on the device that leads to the peer, or NULL. */
static const Hook *sweep_find_hook(const Sweep *sweep, const struct in6_addr *peer)
{
    bool ipv4 = IN6_IS_ADDR_V4MAPPED(peer);
    struct rtmsg header = {.rtm_family = ipv4 ? AF_INET : AF_INET6, .rtm_dst_len = ipv4 ? 32 : 128};
    Request *request = netlink_request(RTM_GETROUTE, 0, &header, sizeof header);
    nla_put(request, RTA_DST, header.rtm_dst_len / 8,
            ipv4 ? (const void *)&peer->s6_addr32[3] : peer);
    int ifindex = 0;
    netlink_query(sweep->routes, request, route_read_device, &ifindex);
    return g_hash_table_lookup(sweep->station->hooks, GINT_TO_POINTER(ifindex));
}

/* The classifier decides, as it would for a packet. False if the rule does not strike it. */
static bool sweep_ask(const Sweep *sweep, const Connection *connection, struct answer *answer)
{
    const Hook *hook = sweep_find_hook(sweep, &connection->peer.address);
    if (!hook)
        return false;
    struct question question = {sweep->station->rule->slot, hook->slot};
    uint32_t numbers[2];
    memcpy(numbers, &question, sizeof question);
    Segment segment = segment_build(connection->peer, connection->local, numbers);
    LIBBPF_OPTS(bpf_test_run_opts, run, .data_in = segment.bytes,
                .data_size_in = (uint32_t)segment.length, .data_out = segment.bytes,
                .data_size_out = sizeof segment.bytes);
    if (bpf_prog_test_run_opts(sweep->stub, &run) < 0 || run.retval != TC_ACT_OK)
        return false;
    memcpy(answer, segment.bytes + segment.numbers, sizeof *answer);
    return true;
}

/* If it is lost, the connection's next packet is reset instead. */
static void sweep_send(const Sweep *sweep, Terminal from, Terminal to, uint32_t sequence,
                       uint32_t acknowledged)
{
    Segment segment = segment_build(from, to, (uint32_t[]){sequence, acknowledged});
    bool ipv4 = IN6_IS_ADDR_V4MAPPED(&to.address);
    struct sockaddr_in four = {.sin_family = AF_INET, .sin_addr = {to.address.s6_addr32[3]}};
    struct sockaddr_in6 six = {.sin6_family = AF_INET6, .sin6_addr = to.address};
    (void)sendto(sweep->raw[ipv4], segment.bytes + ETH_HLEN, segment.length - ETH_HLEN,
                 MSG_DONTWAIT, ipv4 ? (void *)&four : (void *)&six,
                 ipv4 ? sizeof four : sizeof six);
}

/* A peer whose window is closed takes only the exact number, and may have dropped what was sent. */
static void sweep_break(const Sweep *sweep, const Connection *connection)
{
    struct answer answer;
    if (!sweep_ask(sweep, connection, &answer))
        return;
    Terminal local = connection->local, peer = connection->peer;
    sweep_send(sweep, local, peer, answer.to_send, answer.to_receive);
    if (answer.unacknowledged != answer.to_send)
        sweep_send(sweep, local, peer, answer.unacknowledged, answer.to_receive);
    sweep_send(sweep, peer, local, answer.to_receive, answer.to_send);
}

/* Inside the namespace, which is where a test run looks for sockets. */
static bool sweep_run(void *context, GError **error)
{
    const Station *station = context;
    g_autoptr(GArray) connections = g_array_new(false, false, sizeof(Connection));
    g_autoptr(Netlink) diagnosis = netlink_open(station->site->netns, NETLINK_SOCK_DIAG, error);
    SocketFilter open = {IPPROTO_TCP, OPEN_STATES, 0};
    if (!diagnosis || !sockets_visit(diagnosis, open, connection_collect, connections, error))
        return false;
    auto_fd ipv4 = socket(AF_INET, SOCK_RAW | SOCK_CLOEXEC, IPPROTO_RAW);
    if (ipv4 < 0)
        return raise_errno(error, errno, "cannot open a raw socket");
    auto_fd ipv6 = socket(AF_INET6, SOCK_RAW | SOCK_CLOEXEC, IPPROTO_RAW);
    g_autoptr(Netlink) routes = netlink_open(station->site->netns, NETLINK_ROUTE, error);
    auto_fd stub = routes ? stub_load(station->rule->network, PLACE_QUERY, 0, error) : -1;
    if (stub < 0)
        return false;

    Sweep sweep = {station, routes, stub, {ipv6, ipv4}};
    ARRAY_FOREACH (const Connection, connection, connections)
        sweep_break(&sweep, connection);
    return true;
}

bool station_sever(Station *station, GError **error)
{
    return netns_enter(station->site->netns, sweep_run, station, error);
}
