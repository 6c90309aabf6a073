#include "injector/intercept/outpost.h"

#include <bpf/bpf.h>

#include "injector/net/segment.h"
#include "injector/net/stub.h"

/* Entering a namespace takes a thread, so sockets are made several at a time. */
#define STOCK 32

struct end end_of_address(const SocketAddress *address)
{
    struct in6_addr mapped = {
        .s6_addr32 = {0, 0, htonl(UINT16_MAX), address->ipv4.sin_addr.s_addr}};
    struct end end = {.port = ntohs(address->ipv4.sin_port)};
    memcpy(end.address, address->any.sa_family == AF_INET ? &mapped : &address->ipv6.sin6_addr,
           sizeof end.address);
    return end;
}

struct end end_local(const struct endpoints *ends)
{
    return (struct end){{ends->local[0], ends->local[1]}, ends->local_port};
}

struct end end_peer(const struct endpoints *ends)
{
    return (struct end){{ends->peer[0], ends->peer[1]}, ends->peer_port};
}

static Terminal end_to_terminal(const struct end *end)
{
    Terminal terminal = {.port = htons((uint16_t)end->port)};
    memcpy(&terminal.address, end->address, sizeof end->address);
    return terminal;
}

int end_family(const struct end *end)
{
    Terminal terminal = end_to_terminal(end);
    return IN6_IS_ADDR_V4MAPPED(&terminal.address) ? AF_INET : AF_INET6;
}

SocketAddress end_to_address(const struct end *end, uint32_t scope)
{
    Terminal terminal = end_to_terminal(end);
    if (end_family(end) == AF_INET6)
        return (SocketAddress){.ipv6 = {AF_INET6, terminal.port, 0, terminal.address, scope}};
    return (SocketAddress){.ipv4 = {AF_INET, terminal.port, {terminal.address.s6_addr32[3]}, {0}}};
}

Outpost *outpost_get(GHashTable *registry, Network *network, Netns *netns)
{
    Outpost *outpost = g_hash_table_lookup(registry, &netns->cookie);
    if (outpost)
        return outpost_ref(outpost);
    outpost = g_rc_box_new(Outpost);
    *outpost = (Outpost){network, netns_ref(netns), registry, .raw = {-1, -1}, .lookup_link = -1};
    g_hash_table_insert(registry, &netns->cookie, outpost);
    return outpost;
}

Outpost *outpost_ref(Outpost *outpost)
{
    return g_rc_box_acquire(outpost);
}

static void stock_free(GArray *stock)
{
    ARRAY_FOREACH (int, fd, stock)
        fd_clear(fd);
    g_array_unref(stock);
}

static void outpost_clear(void *untyped)
{
    Outpost *outpost = untyped;
    for (int ipv6 = 0; ipv6 < 2; ipv6++) {
        fd_clear(&outpost->raw[ipv6]);
        for (int udp = 0; udp < 2; udp++)
            g_clear_pointer(&outpost->stocks[ipv6][udp], stock_free);
    }
    g_hash_table_remove(outpost->registry, &outpost->netns->cookie);
    netns_unref(outpost->netns);
}

void outpost_unref(Outpost *outpost)
{
    g_rc_box_release_full(outpost, outpost_clear);
}

typedef struct {
    GArray *stock;
    int family, type;
    int failure; /* errno, which is another thread's */
} Order;

static bool stock_fill(void *context, G_GNUC_UNUSED GError **error)
{
    Order *order = context;
    while (order->stock->len < STOCK) {
        int fd = socket(order->family, order->type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
        if (fd < 0) {
            order->failure = errno;
            break;
        }
        g_array_append_val(order->stock, fd);
    }
    return true;
}

int outpost_socket(Outpost *outpost, int family, int type, const struct owner *owner)
{
    GArray **stock = &outpost->stocks[family == AF_INET6][type == SOCK_DGRAM];
    if (!*stock)
        *stock = g_array_new(false, false, sizeof(int));
    Order order = {*stock, family, type, EAGAIN};
    if ((*stock)->len == 0)
        netns_enter(outpost->netns, stock_fill, &order, NULL);
    if ((*stock)->len == 0) {
        errno = order.failure;
        return -1;
    }
    auto_fd fd = g_array_index(*stock, int, (*stock)->len - 1);
    g_array_set_size(*stock, (*stock)->len - 1);

    const struct detour *detour = &owner->detour;
    if (detour->mark)
        setsockopt(fd, SOL_SOCKET, SO_MARK, &detour->mark, sizeof detour->mark);
    if (detour->device)
        setsockopt(fd, SOL_SOCKET, SO_BINDTOIFINDEX, &detour->device, sizeof detour->device);
    int owners = bpf_map__fd(outpost->network->bpf->maps.owners);
    return bpf_map_update_elem(owners, &fd, owner, BPF_ANY) == 0 ? g_steal_fd(&fd) : -1;
}

static void outpost_send_raw(Outpost *outpost, struct end to, uint32_t scope,
                             const Segment *headers, const void *payload, size_t length)
{
    int family = end_family(&to);
    int *raw = &outpost->raw[family == AF_INET6];
    if (*raw < 0)
        *raw = netns_socket(outpost->netns, family, SOCK_RAW, IPPROTO_RAW, NULL);
    to.port = 0;
    SocketAddress address = end_to_address(&to, scope);
    struct iovec parts[] = {{(void *)(headers->bytes + ETH_HLEN), headers->length - ETH_HLEN},
                            {(void *)payload, length}};
    struct msghdr message = {&address, sizeof address, parts, .msg_iovlen = G_N_ELEMENTS(parts)};
    (void)sendmsg(*raw, &message, MSG_DONTWAIT);
}

void outpost_forge(Outpost *outpost, struct end from, struct end to, uint32_t scope,
                   const void *payload, size_t length)
{
    Segment headers =
        segment_build_datagram(end_to_terminal(&from), end_to_terminal(&to), payload, length);
    outpost_send_raw(outpost, to, scope, &headers, payload, length);
}

void outpost_forge_refusal(Outpost *outpost, struct end from, struct end to, uint32_t scope)
{
    Segment refusal = segment_build_refusal(end_to_terminal(&from), end_to_terminal(&to));
    outpost_send_raw(outpost, to, scope, &refusal, NULL, 0);
}

bool outpost_watch_lookups(Outpost *outpost, GError **error)
{
    if (outpost->lookup_users == 0) {
        auto_fd stub = stub_load_lookup(outpost->network, outpost->netns->cookie, error);
        if (stub < 0)
            return false;
        int link = bpf_link_create(stub, outpost->netns->fd, BPF_SK_LOOKUP, NULL);
        if (link < 0)
            return raise_errno(error, -link, "cannot steer the inbound connections of %s",
                               outpost->netns->label);
        outpost->lookup_link = link;
    }
    outpost->lookup_users++;
    return true;
}

void outpost_unwatch_lookups(Outpost *outpost)
{
    if (--outpost->lookup_users == 0)
        fd_clear(&outpost->lookup_link);
}
