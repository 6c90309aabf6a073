#include "injector/net/backlog.h"

#include "injector/sockets.h"

typedef struct {
    union {
        struct sockaddr any;
        struct sockaddr_in ipv4;
        struct sockaddr_in6 ipv6;
    } listener;
    GArray *ids; /* uint64_t */
} Backlog;

static void backlog_add(void *context, const struct inet_diag_msg *found)
{
    Backlog *backlog = context;
    bool ipv4 = found->idiag_family == AF_INET;
    struct in6_addr bound = backlog->listener.ipv6.sin6_addr;
    if (ipv4)
        bound = (struct in6_addr){.s6_addr32 = {backlog->listener.ipv4.sin_addr.s_addr}};
    if (found->idiag_inode || found->idiag_family != backlog->listener.any.sa_family ||
        !(IN6_IS_ADDR_UNSPECIFIED(&bound) || IN6_ARE_ADDR_EQUAL(&bound, found->id.idiag_src)))
        return;
    uint64_t id = queued_socket_id(ntohs(found->id.idiag_sport), ntohs(found->id.idiag_dport),
                                   found->id.idiag_dst[ipv4 ? 0 : 3]);
    g_array_append_val(backlog->ids, id);
}

/* Of a listener, `tcpi_unacked` is the length of its queue. */
static bool socket_has_backlog(int socket)
{
    struct tcp_info info = {0};
    return getsockopt(socket, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info}) == 0 &&
           info.tcpi_state == TCP_LISTEN && info.tcpi_unacked > 0;
}

bool backlog_enrol(Rule *rule, const Process *process, int socket, GError **error)
{
    g_autoptr(Netns) netns =
        socket_has_backlog(socket) ? netns_of_process(process->pid, NULL) : NULL;
    if (!netns)
        return true;
    g_autoptr(GArray) ids = g_array_new(false, false, sizeof(uint64_t));
    Backlog backlog = {.ids = ids};
    if (getsockname(socket, &backlog.listener.any, &(socklen_t){sizeof backlog.listener}) < 0)
        return raise_errno(error, errno, "cannot read a listener of PID %d", process->pid);

    SocketFilter waiting = {IPPROTO_TCP, 1U << TCP_ESTABLISHED | 1U << TCP_CLOSE_WAIT,
                            ntohs(backlog.listener.ipv4.sin_port)};
    g_autoptr(Netlink) netlink = netlink_open(netns, NETLINK_SOCK_DIAG, error);
    if (!netlink || !sockets_visit(netlink, waiting, backlog_add, &backlog, error))
        return false;
    ARRAY_FOREACH (const uint64_t, id, ids)
        if (!rule_add_member(rule, MEMBER_SOCKET, *id, error))
            return false;
    return true;
}
