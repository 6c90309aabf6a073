/* The sockets of a network namespace, from sock_diag. */
#pragma once

#include <netinet/in.h>
#include <netinet/tcp.h>

#include <linux/inet_diag.h>

#include "injector/net/segment.h"
#include "injector/netlink.h"

typedef struct {
    int protocol;
    unsigned states; /* bits of TCP_ESTABLISHED and the like, which UDP uses too */
    uint16_t port;   /* the socket's own, or 0 for any */
} SocketFilter;

/* Visits those of both families. `netlink` is of NETLINK_SOCK_DIAG. */
typedef void (*FoundSocketVisitor)(void *context, const struct inet_diag_msg *found);
bool sockets_visit(Netlink *netlink, SocketFilter filter, FoundSocketVisitor visit, void *context,
                   GError **error);

Terminal socket_local(const struct inet_diag_msg *found);
Terminal socket_peer(const struct inet_diag_msg *found);

/* Never given to another socket, unlike the inode. */
uint64_t socket_cookie(const struct inet_diag_msg *found);
