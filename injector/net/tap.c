#include "injector/net/tap.h"

#include <bpf/bpf.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "injector/net/links.h"
#include "injector/net/queue.h"
#include "injector/net/rule.h"
#include "injector/net/tc.h"

#include <linux/if_ether.h>
#include <linux/if_tun.h>
#include <linux/virtio_net.h>

/* The packets that the device keeps until the thread reads them. Newer kernels allow no more. */
#define RING_PACKETS INT16_MAX

/* The largest IP packet, under its headers. */
#define LARGEST_FRAME (sizeof(struct virtio_net_hdr) + ETH_HLEN + 8 + 40 + 65535)

/* A frame above this keeps the buffer that it was read into. A smaller one is copied out. */
#define LARGE_FRAME (LARGEST_FRAME * 3 / 4)

/* How many frames are read or written before the other side has a turn. */
#define BATCH 64

#define THREAD_NICENESS (-10)

/* A sleep ends late by about this much, so a lightly loaded thread wakes early and spins. */
#define WAKE_MARGIN (100 * MICROSECOND)

/* With this many frames in a window, the thread works in rounds, and not frame by frame. */
#define BUSY_WINDOW (10 * MILLISECOND)
#define BUSY_FRAMES 20
#define BUSY_ROUND (200 * MICROSECOND)

struct Tap {
    Network *network;
    int device, wake;
    int ifindex;
    GThread *thread;

    GMutex callers; /* one order at a time */
    GAsyncQueue *orders, *receipts;

    /* The thread's. */
    Queue *queue;
    Frame *spare;
    GHashTable *routes;          /* struct route, by number, as far as they have been needed */
    Instant released[MAX_RULES]; /* when each slot's rule last let its frames go */
    Instant window_start;
    unsigned window_frames;
    bool busy;
};

typedef struct {
    Tap *tap;
    bool last; /* every frame goes, and the thread ends */
    bool dismiss;
    unsigned slot;
    Instant now;
} Order;

/* The rules that hold packets of this route now, as slots. */
static GArray *route_holders(Tap *tap, uint32_t number)
{
    GArray *holders = g_hash_table_lookup(tap->routes, GUINT_TO_POINTER(number));
    if (holders)
        return holders;
    struct route route = {0};
    bpf_map_lookup_elem(bpf_map__fd(tap->network->bpf->maps.routes), &number, &route);
    holders = g_array_new(false, false, sizeof(unsigned));
    for (unsigned slot = 0; slot < MAX_RULES; slot++)
        if ((route.rules.words[slot / 64] >> (slot % 64) & 1) &&
            (1U << tap->network->shared->rules[slot].effect & EFFECTS_ON_TAP))
            g_array_append_val(holders, slot);
    g_hash_table_insert(tap->routes, GUINT_TO_POINTER(number), holders);
    return holders;
}

static size_t frame_cost(size_t length)
{
    return sizeof(Frame) + (length > LARGE_FRAME ? LARGEST_FRAME : length);
}

static bool tap_reserve(Tap *tap, size_t length, uint32_t route)
{
    atomic_size_t *held = &tap->network->tap_bytes;
    if (atomic_fetch_add(held, frame_cost(length)) + frame_cost(length) <= TAP_CAPACITY)
        return true;
    atomic_fetch_sub(held, frame_cost(length));
    GArray *holders = route_holders(tap, route);
    ARRAY_FOREACH (const unsigned, slot, holders)
        __atomic_add_fetch(&tap->network->shared->rules[*slot].overflow, 1, __ATOMIC_RELAXED);
    return false;
}

/* False if the device has nothing more. */
static bool tap_take(Tap *tap, Instant now)
{
    if (!tap->spare)
        tap->spare = g_malloc(sizeof(Frame) + LARGEST_FRAME);
    ssize_t length = read(tap->device, tap->spare->bytes, LARGEST_FRAME);
    if (length < (ssize_t)(sizeof(struct virtio_net_hdr) + ETH_HLEN))
        return false;
    struct ticket ticket;
    memcpy(&ticket, tap->spare->bytes + sizeof(struct virtio_net_hdr), sizeof ticket);
    if (!tap_reserve(tap, (size_t)length, ticket.route))
        return true;

    Frame *frame = (size_t)length > LARGE_FRAME
                       ? g_steal_pointer(&tap->spare)
                       : g_memdup2(tap->spare, sizeof(Frame) + (size_t)length);
    int64_t microseconds = now / MICROSECOND;
    frame->due = (microseconds + (int32_t)(ticket.due - (uint32_t)microseconds) + 1) * MICROSECOND;
    frame->arrived = now;
    frame->route = ticket.route;
    frame->flow = ticket.flow;
    frame->length = (uint32_t)length;
    queue_push(tap->queue, frame);
    return true;
}

/* False if nothing is due. */
static bool tap_give(Tap *tap, Instant now)
{
    Frame *frame = queue_pop(tap->queue, now);
    if (!frame)
        return false;
    /* The device counts a frame that it refuses. */
    G_GNUC_UNUSED ssize_t written = write(tap->device, frame->bytes, frame->length);
    atomic_fetch_sub(&tap->network->tap_bytes, frame_cost(frame->length));
    g_free(frame);
    return true;
}

static unsigned tap_repeat(Tap *tap, bool (*step)(Tap *, Instant), Instant now, unsigned limit)
{
    unsigned count = 0;
    while (count < limit && step(tap, now))
        count++;
    return count;
}

static Duration rule_delay_at(const struct network_bpf__bss *shared, const struct rule *rule,
                              unsigned quantile)
{
    Duration step = (Duration)(rule->jitter / QUANTILE_SCALE);
    return MAX(0, (Duration)rule->delay + shared->quantiles[rule->distribution][quantile] * step);
}

/* Other rules that hold the frame keep their part of its delay. Only the sum is known, and jitter,
 * chance or a ramp may have made the ending rule's part any size, so the rest is kept within what
 * the others can give. */
static Instant frame_release(void *context, Frame *frame)
{
    const Order *order = context;
    const struct network_bpf__bss *shared = order->tap->network->shared;
    bool held_by_it = false;
    Instant earliest = frame->arrived, latest = frame->arrived;
    GArray *holders = route_holders(order->tap, frame->route);
    ARRAY_FOREACH (const unsigned, slot, holders) {
        const struct rule *rule = &shared->rules[*slot];
        if (frame->arrived <= order->tap->released[*slot])
            continue;
        if (*slot == order->slot) {
            held_by_it = true;
        } else if ((Instant)rule->strike_until > order->now) {
            earliest += rule->chance >= CERTAIN ? rule_delay_at(shared, rule, 0) : 0;
            latest += rule_delay_at(shared, rule, QUANTILES - 1);
        }
    }
    Instant rest = frame->due - (Duration)shared->rules[order->slot].delay;
    return held_by_it ? MIN(frame->due, CLAMP(rest, earliest, latest)) : frame->due;
}

/* A ticket's time is rounded up. */
static void tap_catch_up(Tap *tap)
{
    for (int round = 0; round < BATCH && tap_repeat(tap, tap_take, clock_now(), BATCH); round++)
        tap_repeat(tap, tap_give, clock_now() + MICROSECOND, UINT_MAX);
}

/* False after the last order. */
static bool tap_obey(Tap *tap)
{
    eventfd_t count = 0;
    eventfd_read(tap->wake, &count);
    Order *order = g_async_queue_try_pop(tap->orders);
    if (!order)
        return true;
    bool last = order->last;
    tap_repeat(tap, tap_take, clock_now(), RING_PACKETS);
    order->now = clock_now();
    g_hash_table_remove_all(tap->routes);
    if (!last && !order->dismiss) {
        queue_revise(tap->queue, frame_release, order);
        tap->released[order->slot] = order->now;
    }
    tap_repeat(tap, tap_give, last ? NEVER : order->now, UINT_MAX);
    if (order->dismiss) {
        tap_catch_up(tap);
        shared_store(tap->network->shared->rules[order->slot].carry_until, 0);
        tap_catch_up(tap);
    }
    g_async_queue_push(tap->receipts, order);
    return !last;
}

static void tap_note_load(Tap *tap, Instant now, unsigned frames)
{
    tap->window_frames += frames;
    if (now - tap->window_start < BUSY_WINDOW)
        return;
    tap->busy = tap->window_frames * BUSY_WINDOW >= BUSY_FRAMES * (now - tap->window_start);
    tap->window_start = now;
    tap->window_frames = 0;
}

/* True if an order is waiting. */
static bool tap_sleep(Tap *tap, bool behind)
{
    Instant due = queue_next(tap->queue);
    Duration wait = tap->busy ? BUSY_ROUND : due - WAKE_MARGIN - clock_now();
    if (behind || wait < 0)
        wait = 0;
    struct timespec timeout = {wait / SECOND, wait % SECOND};
    struct pollfd sources[] = {{tap->wake, POLLIN, 0}, {tap->device, POLLIN, 0}};
    ppoll(sources, tap->busy ? 1 : 2, &timeout, NULL);
    /* Someone has deleted the device, and polling it would never block. */
    if (sources[1].revents & POLLERR)
        poll(sources, 1, -1);
    return sources[0].revents;
}

static void *tap_run(void *context)
{
    Tap *tap = context;
    prctl(PR_SET_TIMERSLACK, 1);
    setpriority(PRIO_PROCESS, (id_t)gettid(), THREAD_NICENESS);
    for (;;) {
        Instant now = clock_now();
        unsigned given = tap_repeat(tap, tap_give, now, BATCH);
        unsigned taken = tap_repeat(tap, tap_take, now, BATCH);
        tap_note_load(tap, now, taken);
        if (tap_sleep(tap, given == BATCH || taken == BATCH) && !tap_obey(tap))
            return NULL;
    }
}

static void tap_order(Tap *tap, Order order)
{
    g_mutex_lock(&tap->callers);
    g_async_queue_push(tap->orders, &order);
    eventfd_write(tap->wake, 1);
    g_async_queue_pop(tap->receipts);
    g_mutex_unlock(&tap->callers);
}

void tap_release(Tap *tap, unsigned slot)
{
    tap_order(tap, (Order){.tap = tap, .slot = slot});
}

void tap_dismiss(Tap *tap, unsigned slot)
{
    tap_order(tap, (Order){.tap = tap, .dismiss = true, .slot = slot});
}

/* With offloads, a large TCP packet crosses the line whole. */
static bool device_create(void *context, GError **error)
{
    Tap *tap = context;
    struct ifreq request = {.ifr_name = LINE_PREFIX "%d",
                            .ifr_flags = IFF_TAP | IFF_NO_PI | IFF_VNET_HDR};
    tap->device = open(TAP_CONTROL, O_RDWR | O_NONBLOCK | O_CLOEXEC);
    if (tap->device < 0 || ioctl(tap->device, TUNSETIFF, &request) < 0 ||
        ioctl(tap->device, TUNSETOFFLOAD, TUN_F_CSUM | TUN_F_TSO4 | TUN_F_TSO6 | TUN_F_TSO_ECN) < 0)
        return raise_errno(error, errno, "cannot make a TAP device");
    tap->ifindex = (int)if_nametoindex(request.ifr_name);
    return true;
}

/* The default qdisc might drop or reorder. */
static bool device_start(const Tap *tap, Netlink *netlink, GError **error)
{
    int result = line_attach_stub(netlink, tap->ifindex, tap->network->tap_stub);
    if (result >= 0)
        result = nl_send_sync(netlink, root_qdisc_request(tap->ifindex, "noqueue"));
    if (result >= 0)
        result = link_start_quietly(netlink, tap->ifindex, RING_PACKETS);
    return netlink_check(result, error, "cannot set up the TAP device");
}

Tap *tap_new(Network *network, const Netns *netns, Netlink *netlink, GError **error)
{
    Tap *tap = g_new(Tap, 1);
    *tap = (Tap){
        .network = network,
        .device = -1,
        .wake = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC),
        .orders = g_async_queue_new(),
        .receipts = g_async_queue_new(),
        .queue = queue_new(),
        .routes = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref),
    };
    if (tap->wake < 0)
        error_set_errno(error, errno, "cannot make an eventfd");
    else if (netns_enter(netns, device_create, tap, error) && device_start(tap, netlink, error))
        tap->thread = g_thread_try_new("squall-tap", tap_run, tap, error);
    if (tap->thread)
        return tap;
    tap_free(tap);
    return NULL;
}

int tap_ifindex(const Tap *tap)
{
    return tap->ifindex;
}

void tap_free(Tap *tap)
{
    if (tap->thread) {
        tap_order(tap, (Order){.tap = tap, .last = true});
        g_thread_join(tap->thread);
    }
    fd_clear(&tap->device);
    fd_clear(&tap->wake);
    g_async_queue_unref(tap->orders);
    g_async_queue_unref(tap->receipts);
    queue_free(tap->queue);
    g_hash_table_unref(tap->routes);
    g_free(tap->spare);
    g_free(tap);
}
