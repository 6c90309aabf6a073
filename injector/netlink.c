#include "injector/netlink.h"

#include "common/format.h"

bool netlink_check(int result, GError **error, const char *format, ...)
{
    if (result >= 0)
        return true;
    g_autofree char *text = TEXT_OF(format);
    return raise_error(error, ERROR_FAILED, "%s: %s", text, nl_geterror(result));
}

typedef struct {
    Netlink *netlink;
    int protocol;
} Connection;

static bool connection_make(void *context, GError **error)
{
    const Connection *connection = context;
    return netlink_check(nl_connect(connection->netlink, connection->protocol), error,
                         "cannot open a netlink socket");
}

Netlink *netlink_open(const Netns *netns, int protocol, GError **error)
{
    g_autoptr(Netlink) netlink = nl_socket_alloc();
    if (!netns_enter(netns, connection_make, &(Connection){netlink, protocol}, error))
        return NULL;
    /* After an answer that ends in an error, libnl's own count of them is off. */
    nl_socket_disable_seq_check(netlink);
    return g_steal_pointer(&netlink);
}

Request *netlink_request(int type, int flags, const void *header, size_t size)
{
    Request *request = nlmsg_alloc_simple(type, flags);
    if (!request || nlmsg_append(request, (void *)header, size, NLMSG_ALIGNTO) < 0)
        g_error("out of memory");
    return request;
}

typedef struct {
    NetlinkVisitor visit;
    void *context;
} Visit;

static int message_visit(struct nl_msg *message, void *context)
{
    const Visit *visit = context;
    visit->visit(visit->context, nlmsg_hdr(message));
    return NL_OK;
}

int netlink_query(Netlink *netlink, Request *request, NetlinkVisitor visit, void *context)
{
    Visit each = {visit, context};
    nl_socket_modify_cb(netlink, NL_CB_VALID, NL_CB_CUSTOM, message_visit, &each);
    bool dump = (nlmsg_hdr(request)->nlmsg_flags & NLM_F_DUMP) == NLM_F_DUMP;
    int result = nl_send_auto(netlink, request);
    nlmsg_free(request);
    if (result >= 0)
        result = nl_recvmsgs_default(netlink);
    if (result >= 0 && !dump)
        result = nl_wait_for_ack(netlink);
    nl_socket_modify_cb(netlink, NL_CB_VALID, NL_CB_DEFAULT, NULL, NULL);
    return MIN(result, 0);
}

bool netlink_undo(const json_t *record, int (*undo)(Netlink *, const json_t *record),
                  GError **error)
{
    g_autoptr(Netns) netns = NULL;
    if (!netns_find(json_object_get(record, "netns"), &netns, error))
        return false;
    if (!netns)
        return true;
    g_autoptr(Netlink) netlink = netlink_open(netns, NETLINK_ROUTE, error);
    return netlink &&
           netlink_check(netlink_unless_gone(undo(netlink, record)), error, "the kernel refuses");
}
