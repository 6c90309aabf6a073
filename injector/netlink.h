/* Netlink in a network namespace, on libnl. */
#pragma once

#include <netlink/attr.h>
#include <netlink/msg.h>
#include <netlink/netlink.h>

#include "injector/targets/netns.h"

typedef struct nl_sock Netlink;
typedef struct nl_msg Request;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Netlink, nl_socket_free)

Netlink *netlink_open(const Netns *netns, int protocol, GError **error);

/* Has room for a page of attributes. nl_send_sync and netlink_query free it. */
Request *netlink_request(int type, int flags, const void *header, size_t size);

/* Calls `visit` with each message of the answer. Returns 0 or a libnl error. */
typedef void (*NetlinkVisitor)(void *context, struct nlmsghdr *message);
int netlink_query(Netlink *netlink, Request *request, NetlinkVisitor visit, void *context);

/* True unless `result` is a libnl error, whose text then follows a colon. */
bool netlink_check(int result, GError **error, const char *format, ...) G_GNUC_PRINTF(3, 4);

/* For the result of a removal, where it is no error that the thing, or its device, is gone. */
static inline int netlink_unless_gone(int result)
{
    return result == -NLE_NODEV || result == -NLE_OBJ_NOTFOUND ? 0 : result;
}

/* Runs `undo` in the namespace that is a journal record's `netns`, unless that is gone. */
bool netlink_undo(const json_t *record, int (*undo)(Netlink *, const json_t *record),
                  GError **error);
