#include "injector/net/pump.h"

#include <poll.h>

#include <bpf/bpf.h>
#include <linux/if_ether.h>
#include <linux/virtio_net.h>

#include "injector/net/queue.h"
#include "injector/net/rule.h"

/* What all TAP lines together may hold. Packets beyond it are lost, and counted. */
#define TAP_CAPACITY ((size_t)512 << 20)

/* The largest IP packet, under its headers. */
#define LARGEST_FRAME (sizeof(struct virtio_net_hdr) + ETH_HLEN + 8 + 40 + 65535)

/* A frame above this keeps the buffer that it was read into. A smaller one is copied out. */
#define LARGE_FRAME (LARGEST_FRAME * 3 / 4)

/* How much is read or written before the other side has a turn, by frame_weight. Large frames take
 * short turns, so that one is read into a buffer that is still in the cache from the last write. */
#define BATCH 64
#define BYTES_PER_WEIGHT 4096

/* Under a flood the device is never empty, so catching up gives in after this many turns. */
#define CATCH_UP_TURNS 64

/* A sleep ends late by about this much, so a lightly loaded thread wakes early and spins. */
#define WAKE_MARGIN (100 * MICROSECOND)

/* With this much weight in a window, the thread works in rounds, and not frame by frame. */
#define BUSY_WINDOW (10 * MILLISECOND)
#define BUSY_WEIGHT 20
#define BUSY_ROUND (100 * MICROSECOND)

/* With this much, which is 6 Gbit/s, waking that often slows the traffic's own processes. A round
 * then lasts a small part of the shortest delay. */
#define HEAVY_WEIGHT 2000
#define HEAVY_ROUND (500 * MICROSECOND)
#define ROUNDS_PER_DELAY 16

struct Pump {
    Network *network;
    int device;
    Queue *queue;
    Frame *spare;
    GHashTable *routes;          /* the holders of each route, as far as they have been needed */
    Instant released[MAX_RULES]; /* when each slot's rule last let its frames go */
    Instant window_start;
    size_t window_weight;
    Duration window_hold; /* the shortest of its frames */
    Duration round;       /* 0 while the thread works frame by frame */
};

typedef struct {
    Pump *pump;
    unsigned slot;
    Instant now;
} Release;

Pump *pump_new(Network *network, int device)
{
    Pump *pump = g_new0(Pump, 1);
    pump->network = network;
    pump->device = device;
    pump->queue = queue_new();
    pump->routes = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref);
    return pump;
}

void pump_free(Pump *pump)
{
    queue_free(pump->queue);
    g_hash_table_unref(pump->routes);
    g_free(pump->spare);
    g_free(pump);
}

/* The rules that hold packets of this route now, as slots. */
static GArray *route_holders(Pump *pump, uint32_t number)
{
    GArray *holders = g_hash_table_lookup(pump->routes, GUINT_TO_POINTER(number));
    if (holders)
        return holders;
    struct route route = {0};
    bpf_map_lookup_elem(bpf_map__fd(pump->network->bpf->maps.routes), &number, &route);
    holders = g_array_new(false, false, sizeof(unsigned));
    for (unsigned slot = 0; slot < MAX_RULES; slot++)
        if ((route.rules.words[slot / 64] >> (slot % 64) & 1) &&
            (1U << pump->network->shared->rules[slot].effect & EFFECTS_ON_TAP))
            g_array_append_val(holders, slot);
    g_hash_table_insert(pump->routes, GUINT_TO_POINTER(number), holders);
    return holders;
}

static size_t frame_cost(size_t length)
{
    return sizeof(Frame) + (length > LARGE_FRAME ? LARGEST_FRAME : length);
}

static unsigned frame_weight(size_t length)
{
    return 1 + (unsigned)(length / BYTES_PER_WEIGHT);
}

static bool pump_reserve(Pump *pump, size_t length, uint32_t route)
{
    atomic_size_t *held = &pump->network->tap_bytes;
    if (atomic_fetch_add(held, frame_cost(length)) + frame_cost(length) <= TAP_CAPACITY)
        return true;
    atomic_fetch_sub(held, frame_cost(length));
    GArray *holders = route_holders(pump, route);
    ARRAY_FOREACH (const unsigned, slot, holders)
        __atomic_add_fetch(&pump->network->shared->rules[*slot].overflow, 1, __ATOMIC_RELAXED);
    return false;
}

/* Returns the frame's weight, or 0 if the device has nothing more. */
static unsigned pump_take(Pump *pump, Instant now)
{
    if (!pump->spare)
        pump->spare = g_malloc(sizeof(Frame) + LARGEST_FRAME);
    ssize_t length = read(pump->device, pump->spare->bytes, LARGEST_FRAME);
    if (length < (ssize_t)(sizeof(struct virtio_net_hdr) + ETH_HLEN))
        return 0;
    struct ticket ticket;
    memcpy(&ticket, pump->spare->bytes + sizeof(struct virtio_net_hdr), sizeof ticket);
    if (!pump_reserve(pump, (size_t)length, ticket.route))
        return frame_weight((size_t)length);

    Frame *frame = (size_t)length > LARGE_FRAME
                       ? g_steal_pointer(&pump->spare)
                       : g_memdup2(pump->spare, sizeof(Frame) + (size_t)length);
    int64_t microseconds = now / MICROSECOND;
    frame->due = (microseconds + (int32_t)(ticket.due - (uint32_t)microseconds) + 1) * MICROSECOND;
    frame->arrived = now;
    pump->window_hold = MIN(pump->window_hold, frame->due - now);
    frame->route = ticket.route;
    frame->flow = ticket.flow;
    frame->length = (uint32_t)length;
    queue_push(pump->queue, frame);
    return frame_weight((size_t)length);
}

/* Returns the frame's weight, or 0 if nothing is due. */
static unsigned pump_give(Pump *pump, Instant now)
{
    Frame *frame = queue_pop(pump->queue, now);
    if (!frame)
        return 0;
    /* The device counts a frame that it refuses. */
    G_GNUC_UNUSED ssize_t written = write(pump->device, frame->bytes, frame->length);
    atomic_fetch_sub(&pump->network->tap_bytes, frame_cost(frame->length));
    unsigned weight = frame_weight(frame->length);
    g_free(frame);
    return weight;
}

static size_t pump_repeat(Pump *pump, unsigned (*step)(Pump *, Instant), Instant now, size_t limit)
{
    size_t total = 0;
    for (unsigned weight; total < limit && (weight = step(pump, now));)
        total += weight;
    return total;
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
    const Release *release = context;
    const struct network_bpf__bss *shared = release->pump->network->shared;
    bool held_by_it = false;
    Instant earliest = frame->arrived, latest = frame->arrived;
    GArray *holders = route_holders(release->pump, frame->route);
    ARRAY_FOREACH (const unsigned, slot, holders) {
        const struct rule *rule = &shared->rules[*slot];
        if (frame->arrived <= release->pump->released[*slot])
            continue;
        if (*slot == release->slot) {
            held_by_it = true;
        } else if ((Instant)rule->strike_until > release->now) {
            earliest += rule->chance >= CERTAIN ? rule_delay_at(shared, rule, 0) : 0;
            latest += rule_delay_at(shared, rule, QUANTILES - 1);
        }
    }
    Instant rest = frame->due - (Duration)shared->rules[release->slot].delay;
    return held_by_it ? MIN(frame->due, CLAMP(rest, earliest, latest)) : frame->due;
}

/* A ticket's time is rounded up. */
static void pump_catch_up(Pump *pump)
{
    for (int round = 0; round < CATCH_UP_TURNS && pump_repeat(pump, pump_take, clock_now(), BATCH);
         round++)
        pump_repeat(pump, pump_give, clock_now() + MICROSECOND, SIZE_MAX);
}

static void pump_take_all(Pump *pump)
{
    Instant now = clock_now();
    for (int count = 0; count < RING_PACKETS; count++)
        if (!pump_take(pump, now))
            break;
}

void pump_release(Pump *pump, unsigned slot)
{
    pump_take_all(pump);
    Release release = {pump, slot, clock_now()};
    g_hash_table_remove_all(pump->routes);
    queue_revise(pump->queue, frame_release, &release);
    pump->released[slot] = release.now;
    pump_repeat(pump, pump_give, release.now, SIZE_MAX);
}

void pump_dismiss(Pump *pump, unsigned slot)
{
    pump_take_all(pump);
    pump_repeat(pump, pump_give, clock_now(), SIZE_MAX);
    pump_catch_up(pump);
    shared_store(pump->network->shared->rules[slot].carry_until, 0);
    pump_catch_up(pump);
}

void pump_flush(Pump *pump)
{
    pump_take_all(pump);
    pump_repeat(pump, pump_give, NEVER, SIZE_MAX);
}

static void pump_note_load(Pump *pump, Instant now, size_t weight)
{
    pump->window_weight += weight;
    if (now - pump->window_start < BUSY_WINDOW)
        return;
    Duration load = (Duration)pump->window_weight * BUSY_WINDOW / (now - pump->window_start);
    pump->round = load >= BUSY_WEIGHT ? BUSY_ROUND : 0;
    if (load >= HEAVY_WEIGHT)
        pump->round = CLAMP(pump->window_hold / ROUNDS_PER_DELAY, BUSY_ROUND, HEAVY_ROUND);
    pump->window_hold = NEVER;
    pump->window_start = now;
    pump->window_weight = 0;
}

/* True if `wake` can be read. */
static bool pump_sleep(Pump *pump, int wake, bool behind)
{
    Instant due = queue_next(pump->queue);
    Duration wait = pump->round ? pump->round : due - WAKE_MARGIN - clock_now();
    if (behind || wait < 0)
        wait = 0;
    struct timespec timeout = {wait / SECOND, wait % SECOND};
    struct pollfd sources[] = {{wake, POLLIN, 0}, {pump->device, POLLIN, 0}};
    ppoll(sources, pump->round ? 1 : 2, &timeout, NULL);
    /* Someone has deleted the device, and polling it would never block. */
    if (sources[1].revents & POLLERR)
        poll(sources, 1, -1);
    return sources[0].revents;
}

void pump_run(Pump *pump, int wake)
{
    bool behind = false;
    do {
        Instant now = clock_now();
        size_t given = pump_repeat(pump, pump_give, now, BATCH);
        size_t taken = pump_repeat(pump, pump_take, now, BATCH);
        pump_note_load(pump, now, taken);
        behind = given >= BATCH || taken >= BATCH;
    } while (!pump_sleep(pump, wake, behind));
}
