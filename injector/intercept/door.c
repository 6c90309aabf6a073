#include "injector/intercept/door.h"

#include <bpf/bpf.h>
#include <netinet/tcp.h>

#include "injector/intercept/connection.h"

#define ACCEPTS_AT_ONCE 64
#define ACCEPT_PAUSE (20 * MILLISECOND)

typedef struct {
    Interceptor *interceptor;
    Outpost *outpost;
    struct door key;
    uint64_t id;
    struct end bound;
    int fd;
    bool watches;
    Event *knocking, *pause;
} Door;

struct end door_outbound(int family)
{
    SocketAddress ipv4 = {.ipv4 = {AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}}};
    SocketAddress ipv6 = {.ipv6 = {AF_INET6, .sin6_addr = IN6ADDR_LOOPBACK_INIT}};
    return end_of_address(family == AF_INET ? &ipv4 : &ipv6);
}

static void ends_set(struct endpoints *ends, struct end local, struct end peer)
{
    *ends = (struct endpoints){{local.address[0], local.address[1]},
                               {peer.address[0], peer.address[1]},
                               (uint16_t)local.port,
                               (uint16_t)peer.port,
                               .protocol = IPPROTO_TCP};
}

/* The target's socket has left word of whose it is, and what it dialled. */
static bool door_meet_outbound(const Door *door, struct end client, struct arrival *arrival)
{
    uint64_t id = leg_id(door->key.netns, end_hash(client.address, (uint16_t)client.port),
                         end_hash(door->bound.address, (uint16_t)door->bound.port));
    int legs = bpf_map__fd(door->interceptor->network->bpf->maps.legs);
    if (bpf_map_lookup_and_delete_elem(legs, &id, &arrival->owner) < 0)
        return false;
    ends_set(&arrival->inquiry.ends, (struct end){0}, arrival->owner.detour.shown);
    arrival->inquiry.dice = arrival->owner.detour.dice;
    return true;
}

static bool door_meet_inbound(const Door *door, int fd, struct end client, struct arrival *arrival)
{
    SocketAddress dialled = {0};
    if (getsockname(fd, &dialled.any, &(socklen_t){sizeof dialled}) < 0 ||
        end_of_address(&dialled).port != door->key.end.port)
        return false;
    ends_set(&arrival->inquiry.ends, end_of_address(&dialled), client);
    arrival->inquiry.door = door->id;
    arrival->owner.detour.shown = client;
    arrival->owner.detour.device =
        dialled.any.sa_family == AF_INET6 ? dialled.ipv6.sin6_scope_id : 0;
    return true;
}

/* False once none is waiting. */
static bool door_admit(Door *door)
{
    SocketAddress address = {0};
    auto_fd fd =
        accept4(door->fd, &address.any, &(socklen_t){sizeof address}, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd < 0 && errno != EAGAIN && errno != ECONNABORTED) {
        /* Out of descriptors, the socket would stay readable and spin the loop. */
        event_del(door->knocking);
        timer_set(door->pause, clock_now() + ACCEPT_PAUSE);
    }
    if (fd < 0)
        return errno == ECONNABORTED;
    struct end client = end_of_address(&address);
    struct arrival arrival = {.inquiry.netns = door->key.netns};
    if (door->key.end.port ? door_meet_inbound(door, fd, client, &arrival)
                           : door_meet_outbound(door, client, &arrival))
        connection_open(door->interceptor, door->outpost, g_steal_fd(&fd), &arrival, client);
    return true;
}

static void on_knocking(G_GNUC_UNUSED evutil_socket_t fd, G_GNUC_UNUSED short what, void *door)
{
    for (int count = 0; count < ACCEPTS_AT_ONCE && door_admit(door); count++)
        continue;
}

static void on_pause_over(G_GNUC_UNUSED evutil_socket_t fd, G_GNUC_UNUSED short what, void *door)
{
    event_add(((Door *)door)->knocking, NULL);
}

static void door_empty(G_GNUC_UNUSED void *id, void *door, G_GNUC_UNUSED void *context)
{
    for (int count = 0; count < SOMAXCONN && door_admit(door); count++)
        continue;
}

void doors_admit(Interceptor *interceptor)
{
    g_hash_table_foreach(interceptor->doors, door_empty, NULL);
}

static void door_clear(void *untyped)
{
    Door *door = untyped;
    bpf_map_delete_elem(bpf_map__fd(door->interceptor->network->bpf->maps.doors), &door->key);
    g_hash_table_remove(door->interceptor->doors, &door->id);
    if (door->knocking) {
        door_empty(NULL, door, NULL);
        event_free(door->knocking);
        event_free(door->pause);
    }
    fd_clear(&door->fd);
    if (door->watches)
        outpost_unwatch_lookups(door->outpost);
    outpost_unref(door->outpost);
}

static void door_unref(void *door)
{
    g_rc_box_release_full(door, door_clear);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Door, door_unref)

/* An inbound connection keeps its port, which SO_REUSEADDR leaves free for the real server. */
static bool door_listen(Door *door, const struct owner *owner)
{
    int family = end_family(&door->key.end);
    struct end loopback = door_outbound(family);
    SocketAddress address = end_to_address(&loopback, 0);
    auto_fd low = outpost_socket(door->outpost, family, SOCK_STREAM, owner);
    int fd = door->fd = low < 0 ? -1 : descriptor_duplicate_high(low), yes = 1;
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes) < 0 ||
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &yes, sizeof yes) < 0 ||
        bind(fd, &address.any, sizeof address) < 0 || listen(fd, INT_MAX) < 0 ||
        getsockname(fd, &address.any, &(socklen_t){sizeof address}) < 0)
        return false;
    door->bound = end_of_address(&address);
    int doors = bpf_map__fd(door->interceptor->network->bpf->maps.doors);
    return bpf_map_update_elem(doors, &door->key, &(uint64_t){(uint64_t)fd}, BPF_ANY) == 0;
}

/* Without an error, NULL means that the namespace has no IPv6. */
static Door *door_new(Interceptor *interceptor, const DoorOrder *order, GError **error)
{
    g_autoptr(Door) door = g_rc_box_new(Door);
    *door = (Door){interceptor,
                   outpost_get(interceptor->outposts, interceptor->network, order->netns),
                   {order->netns->cookie, order->end},
                   .fd = -1};
    door->id = door_id(&door->key);
    if (!door_listen(door, &order->owner)) {
        if (end_family(&order->end) == AF_INET || (errno != EADDRNOTAVAIL && errno != EAFNOSUPPORT))
            g_set_error(error, SQUALL_ERROR, ERROR_REFUSED, "cannot listen on loopback in %s: %s",
                        order->netns->label, g_strerror(errno));
        return NULL;
    }
    door->watches = order->end.port && outpost_watch_lookups(door->outpost, error);
    if (order->end.port && !door->watches)
        return NULL;
    door->knocking =
        event_new(interceptor->loop, door->fd, EV_READ | EV_PERSIST, on_knocking, door);
    door->pause = evtimer_new(interceptor->loop, on_pause_over, door);
    event_add(door->knocking, NULL);
    g_hash_table_insert(interceptor->doors, &door->id, door);
    return g_steal_pointer(&door);
}

/* A server that has restarted has a new listener behind the same door. */
static Door *door_get(Interceptor *interceptor, const DoorOrder *order, GError **error)
{
    uint64_t id = door_id(&(struct door){order->netns->cookie, order->end});
    Door *door = g_hash_table_lookup(interceptor->doors, &id);
    if (!door)
        return door_new(interceptor, order, error);
    bpf_map_update_elem(bpf_map__fd(interceptor->network->bpf->maps.owners), &door->fd,
                        &order->owner, BPF_ANY);
    return g_rc_box_acquire(door);
}

bool doors_place(Interceptor *interceptor, Tamper *tamper, const GArray *orders, GError **error)
{
    unsigned old = tamper->doors->len;
    g_autoptr(GError) failure = NULL;
    ARRAY_FOREACH (const DoorOrder, order, orders) {
        Door *door = failure ? NULL : door_get(interceptor, order, &failure);
        if (door)
            g_ptr_array_add(tamper->doors, door);
    }
    while (old-- > 0)
        door_unref(g_ptr_array_steal_index(tamper->doors, old));
    if (!failure)
        return true;
    g_propagate_error(error, g_steal_pointer(&failure));
    return false;
}
