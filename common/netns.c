#include "common/netns.h"

#include <sched.h>
#include <sys/socket.h>
#include <sys/stat.h>

typedef struct {
    const Netns *netns;
    NetnsWork work;
    void *context;
    GError **error;
    bool succeeded;
} Visit;

static bool netns_is_current(const Netns *netns)
{
    struct stat status;
    return stat("/proc/thread-self/ns/net", &status) == 0 && status.st_ino == netns->inode;
}

static void *visit_run(void *data)
{
    Visit *visit = data;
    /* Staying needs no rights, but setns does, even to where the thread is. */
    if (netns_is_current(visit->netns) || setns(visit->netns->fd, CLONE_NEWNET) == 0)
        visit->succeeded = visit->work(visit->context, visit->error);
    else
        error_set_errno(visit->error, errno, "cannot enter %s", visit->netns->label);
    return NULL;
}

bool netns_enter(const Netns *netns, NetnsWork work, void *context, GError **error)
{
    Visit visit = {netns, work, context, error, false};
    GThread *thread = g_thread_try_new("squall", visit_run, &visit, error);
    if (thread)
        g_thread_join(thread);
    return visit.succeeded;
}

typedef struct {
    int domain, type, protocol, fd;
} SocketOrder;

static bool socket_make(void *context, GError **error)
{
    SocketOrder *order = context;
    order->fd = socket(order->domain, order->type | SOCK_CLOEXEC, order->protocol);
    return order->fd >= 0 || raise_errno(error, errno, "cannot make a socket");
}

int netns_socket(const Netns *netns, int domain, int type, int protocol, GError **error)
{
    SocketOrder order = {domain, type, protocol, -1};
    if (netns_is_current(netns))
        socket_make(&order, error);
    else
        netns_enter(netns, socket_make, &order, error);
    return order.fd;
}
