#include "injector/intercept/fronts.h"

#include <bpf/bpf.h>

#include "injector/intercept/holders.h"
#include "injector/intercept/outpost.h"
#include "injector/sockets.h"

#define HANDSHAKE_POLL (5 * MILLISECOND)

typedef struct {
    const Network *network;
    bool ours, dual; /* the target holds it; it takes IPv4 as well as IPv6 */
    struct end end;
    struct owner owner;
} Front;

struct Fronts {
    const Network *network;
    const GArray *ports;
    GHashTable *known; /* Front, by inode */
    uint64_t company;  /* a hash of the processes among which those were sought */
};

typedef struct {
    const GArray *ports;
    GHashTable *found;
    bool by_cookie;
} Survey;

Fronts *fronts_new(const Network *network, const GArray *ports)
{
    Fronts *fronts = g_new(Fronts, 1);
    *fronts = (Fronts){network, ports, g_hash_table_new_full(NULL, NULL, NULL, g_free), 0};
    return fronts;
}

void fronts_free(Fronts *fronts)
{
    g_hash_table_unref(fronts->known);
    g_free(fronts);
}

static void survey_add(void *context, const struct inet_diag_msg *found)
{
    const Survey *survey = context;
    uint16_t port = ntohs(found->id.idiag_sport);
    ARRAY_FOREACH (const PortRange, range, survey->ports)
        if (port >= range->low && port <= range->high)
            g_hash_table_add(
                survey->found,
                GSIZE_TO_POINTER(survey->by_cookie ? socket_cookie(found) : found->idiag_inode));
}

static bool survey_run(Survey survey, const Netns *netns, int state, GError **error)
{
    g_autoptr(Netlink) netlink = netlink_open(netns, NETLINK_SOCK_DIAG, error);
    return netlink && sockets_visit(netlink, (SocketFilter){IPPROTO_TCP, 1U << state, 0},
                                    survey_add, &survey, error);
}

/* By the listener's inode, network faults that start later know the door for the target's too. */
static void front_read(void *context, int socket)
{
    Front *front = context;
    SocketAddress address = {0};
    int only_ipv6 = true;
    front->ours = getsockname(socket, &address.any, &(socklen_t){sizeof address}) == 0;
    front->end = end_of_address(&address);
    getsockopt(socket, IPPROTO_IPV6, IPV6_V6ONLY, &only_ipv6, &(socklen_t){sizeof only_ipv6});
    front->dual = !only_ipv6 && IN6_IS_ADDR_UNSPECIFIED(&address.ipv6.sin6_addr);
    bpf_map_lookup_elem(bpf_map__fd(front->network->bpf->maps.owners), &socket, &front->owner);
}

static void fronts_meet(Fronts *fronts, GHashTable *inodes, const GArray *processes)
{
    g_autoptr(GHashTable) fresh = g_hash_table_new(NULL, NULL);
    GHashTableIter each;
    g_hash_table_iter_init(&each, inodes);
    for (void *inode = NULL; g_hash_table_iter_next(&each, &inode, NULL);) {
        if (g_hash_table_contains(fronts->known, inode))
            continue;
        g_hash_table_add(fresh, inode);
        g_hash_table_insert(fronts->known, inode, g_new0(Front, 1));
    }
    g_autoptr(GArray) holders = holders_find(processes, fresh);
    ARRAY_FOREACH (const Holder, holder, holders) {
        Front *front = g_hash_table_lookup(fronts->known, GSIZE_TO_POINTER(holder->inode));
        front->network = fronts->network;
        holder_borrow(holder, front_read, front);
        front->owner.inodes[0] = holder->inode;
    }
}

static void front_order(const Front *front, Netns *netns, GArray *orders)
{
    DoorOrder order = {netns, front->end, front->owner};
    if (front->ours)
        g_array_append_val(orders, order);
    order.end = end_of_address(
        &(SocketAddress){.ipv4 = {AF_INET, htons((uint16_t)order.end.port), {0}, {0}}});
    if (front->dual)
        g_array_append_val(orders, order);
}

bool fronts_order(Fronts *fronts, const GPtrArray *namespaces, const GArray *processes,
                  GArray *orders, GError **error)
{
    uint64_t company = 0;
    ARRAY_FOREACH (const Process, process, processes)
        company = mix(company, (uint64_t)process->pid);
    if (company != fronts->company)
        g_hash_table_remove_all(fronts->known);
    fronts->company = company;

    PTR_ARRAY_FOREACH (Netns, netns, namespaces) {
        g_autoptr(GHashTable) inodes = g_hash_table_new(NULL, NULL);
        if (!survey_run((Survey){fronts->ports, inodes, false}, netns, TCP_LISTEN, error))
            return false;
        fronts_meet(fronts, inodes, processes);
        GHashTableIter each;
        g_hash_table_iter_init(&each, inodes);
        for (void *inode = NULL; g_hash_table_iter_next(&each, &inode, NULL);)
            front_order(g_hash_table_lookup(fronts->known, inode), netns, orders);
    }
    return true;
}

static GHashTable *fronts_list_handshakes(const Fronts *fronts, const GPtrArray *namespaces)
{
    GHashTable *cookies = g_hash_table_new(NULL, NULL);
    PTR_ARRAY_FOREACH (const Netns, netns, namespaces)
        survey_run((Survey){fronts->ports, cookies, true}, netns, TCP_SYN_RECV, NULL);
    return cookies;
}

static gboolean cookie_is_gone(void *cookie, G_GNUC_UNUSED void *value, void *present)
{
    return !g_hash_table_contains(present, cookie);
}

/* One that a door has answered would be reset if the door closed now. */
void fronts_await_handshakes(const Fronts *fronts, const GPtrArray *namespaces, Instant deadline)
{
    g_autoptr(GHashTable) awaited = fronts_list_handshakes(fronts, namespaces);
    while (g_hash_table_size(awaited) > 0 && clock_now() < deadline) {
        g_usleep(HANDSHAKE_POLL / MICROSECOND);
        g_autoptr(GHashTable) present = fronts_list_handshakes(fronts, namespaces);
        g_hash_table_foreach_remove(awaited, cookie_is_gone, present);
    }
}
