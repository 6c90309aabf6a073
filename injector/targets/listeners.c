#include "injector/targets/listeners.h"

#include "injector/sockets.h"
#include "injector/targets/census.h"

struct Listeners {
    uint16_t port;
    GHashTable *sockets; /* a set of inodes */
    bool grown;          /* the last look-up found a socket that the one before did not */
    Census *census;
};

typedef struct {
    Listeners *listeners;
    GHashTable *sockets;
} Lookup;

typedef struct {
    GHashTable *sockets;
    bool held;
} Holding;

static bool holding_check(void *context, G_GNUC_UNUSED int fd, ino_t inode)
{
    Holding *holding = context;
    holding->held = g_hash_table_contains(holding->sockets, GSIZE_TO_POINTER(inode));
    return !holding->held;
}

static bool pid_holds_listener(void *listeners, pid_t pid)
{
    Holding holding = {((Listeners *)listeners)->sockets, false};
    process_visit_sockets(&(Process){.pid = pid}, holding_check, &holding);
    return holding.held;
}

/* Reading every descriptor is slow, and an old process is seldom handed an old listener. */
static const CensusRules holder_rules = {pid_holds_listener, 10 * SECOND, 0};

Listeners *listeners_new(uint16_t port)
{
    Listeners *listeners = g_new0(Listeners, 1);
    listeners->port = port;
    listeners->sockets = g_hash_table_new(NULL, NULL);
    listeners->census = process_census_new(&holder_rules, listeners);
    return listeners;
}

void listeners_free(Listeners *listeners)
{
    if (!listeners)
        return;
    g_hash_table_unref(listeners->sockets);
    process_census_free(listeners->census);
    g_free(listeners);
}

static void lookup_add_socket(void *context, const struct inet_diag_msg *found)
{
    Lookup *lookup = context;
    void *inode = GSIZE_TO_POINTER(found->idiag_inode);
    g_hash_table_add(lookup->sockets, inode);
    if (!g_hash_table_contains(lookup->listeners->sockets, inode))
        lookup->listeners->grown = true;
}

static bool lookup_in(Lookup *lookup, const Netns *netns, GError **error)
{
    SocketFilter tcp = {IPPROTO_TCP, 1U << TCP_LISTEN, lookup->listeners->port};
    SocketFilter udp = {IPPROTO_UDP, 1U << TCP_CLOSE, lookup->listeners->port};
    g_autoptr(Netlink) netlink = netlink_open(netns, NETLINK_SOCK_DIAG, error);
    return netlink && sockets_visit(netlink, tcp, lookup_add_socket, lookup, error) &&
           sockets_visit(netlink, udp, lookup_add_socket, lookup, error);
}

static bool lookup_beside(Lookup *lookup, const GArray *located, GError **error)
{
    if (!located) {
        g_autoptr(Netns) own = netns_of_process(0, error);
        return own && lookup_in(lookup, own, error);
    }
    g_autoptr(GPtrArray) namespaces = netns_of_processes(located, error);
    PTR_ARRAY_FOREACH (const Netns, netns, namespaces)
        if (!lookup_in(lookup, netns, error))
            return false;
    return namespaces != NULL;
}

static bool listeners_look_up(Listeners *listeners, const GArray *located, GError **error)
{
    g_autoptr(GHashTable) sockets = g_hash_table_new(NULL, NULL);
    Lookup lookup = {listeners, sockets};
    listeners->grown = false;
    if (!lookup_beside(&lookup, located, error))
        return false;
    if (listeners->grown || g_hash_table_size(sockets) != g_hash_table_size(listeners->sockets))
        census_forget(listeners->census);
    g_hash_table_unref(listeners->sockets);
    listeners->sockets = g_steal_pointer(&sockets);
    return true;
}

GArray *listeners_find(Listeners *listeners, GArray *among, const GArray *located, GError **error)
{
    if (!listeners_look_up(listeners, located, error))
        return NULL;
    if (!g_hash_table_size(listeners->sockets))
        return g_array_new(false, false, sizeof(Process));
    return census_take(listeners->census, among, error);
}
