#include "injector/sockets.h"

#include <linux/sock_diag.h>

typedef struct {
    in_port_t port;
    FoundSocketVisitor visit;
    void *context;
} Visit;

static void socket_visit(void *context, struct nlmsghdr *message)
{
    const Visit *each = context;
    const struct inet_diag_msg *found = nlmsg_data(message);
    if (!each->port || found->id.idiag_sport == each->port)
        each->visit(each->context, found);
}

bool sockets_visit(Netlink *netlink, SocketFilter filter, FoundSocketVisitor visit, void *context,
                   GError **error)
{
    static const uint8_t families[] = {AF_INET, AF_INET6};
    Visit each = {htons(filter.port), visit, context};
    int result = 0;
    for (size_t index = 0; result >= 0 && index < G_N_ELEMENTS(families); index++) {
        struct inet_diag_req_v2 question = {families[index], (uint8_t)filter.protocol,
                                            .idiag_states = filter.states,
                                            .id.idiag_sport = each.port};
        Request *request =
            netlink_request(SOCK_DIAG_BY_FAMILY, NLM_F_DUMP, &question, sizeof question);
        result = netlink_query(netlink, request, socket_visit, &each);
    }
    return netlink_check(result, error,
                         "cannot list sockets (is the module tcp_diag or udp_diag missing?)");
}

static Terminal terminal_read(int family, const uint32_t address[4], in_port_t port)
{
    Terminal end = {.address.s6_addr32 = {0, 0, htonl(UINT16_MAX), address[0]}, .port = port};
    if (family == AF_INET6)
        memcpy(&end.address, address, sizeof end.address);
    return end;
}

Terminal socket_local(const struct inet_diag_msg *found)
{
    return terminal_read(found->idiag_family, found->id.idiag_src, found->id.idiag_sport);
}

Terminal socket_peer(const struct inet_diag_msg *found)
{
    return terminal_read(found->idiag_family, found->id.idiag_dst, found->id.idiag_dport);
}

uint64_t socket_cookie(const struct inet_diag_msg *found)
{
    return (uint64_t)found->id.idiag_cookie[1] << 32 | found->id.idiag_cookie[0];
}
