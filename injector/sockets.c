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
