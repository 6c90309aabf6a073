#include "injector/net/shaper.h"

#include <linux/gen_stats.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <linux/pkt_sched.h>
#include <linux/rtnetlink.h>
#include <math.h>

#include "injector/net/tc.h"

/* The rate of an open line, in bytes a second. */
#define OPEN_RATE 1e12

/* netem's default of 1,000 packets would turn delay into loss. */
#define NETEM_LIMIT 262144

/* A bucket holds this long of the rate, which absorbs a late timer. */
#define BUCKET_SECONDS 0.004

/* A queue holds this long of the rate, but at least so many full packets. */
#define QUEUE_SECONDS 0.25
#define QUEUE_PACKETS 16

/* A ramp's rate is set anew once so many buckets have passed, or once it is off by this share. */
#define BUCKETS_PER_CHANGE 20
#define LARGEST_LAG 0.2

/* What a packet of 64 KiB counts for, with the headers of its segments. */
#define OFFLOADED_PACKET (96 << 10)

/* A queue is let go over this time, or at this pace if that is quicker. At its patience's end, the
 * rest goes at once. */
#define RELEASE_SECONDS 0.02
#define RELEASE_PACE 2000
#define RELEASE_PATIENCE (50 * MILLISECOND)

/* An Ethernet header and two VLAN tags. */
#define FRAMING (ETH_HLEN + 8)

#define DRAIN_PATIENCE (4 * SHAPE_LONGEST_DELAY)

/* With a rate, netem sends each packet after the one before, whatever their delays were. */
static void netem_describe(Request *request, const Shape *shape)
{
    struct tc_netem_qopt fixed = {.limit = NETEM_LIMIT};
    struct tc_netem_rate rate = {.rate = UINT32_MAX};
    struct nlattr *options = nla_nest_start(request, TCA_OPTIONS);
    nlmsg_append(request, &fixed, sizeof fixed, NLMSG_ALIGNTO);
    nla_put_s64(request, TCA_NETEM_LATENCY64, shape->delay);
    nla_put(request, TCA_NETEM_RATE, sizeof rate, &rate);
    nla_put_u64(request, TCA_NETEM_RATE64, (uint64_t)OPEN_RATE);
    nla_nest_end(request, options);
}

/* tbf drops a packet that is larger than its bucket, or cuts it up if it is offloaded. */
static double bucket_size(const Shape *shape, unsigned mtu)
{
    double rate = shape->rate > 0 || shape->pace > 0 ? shape->rate : OPEN_RATE;
    return CLAMP(rate * BUCKET_SECONDS, MAX(mtu + FRAMING, shape->bucket), INT32_MAX);
}

/* With the largest overhead, a packet's own size hardly counts. */
static void tbf_describe(Request *request, const Shape *shape, unsigned mtu)
{
    uint16_t overhead = shape->pace > 0 ? UINT16_MAX : 0;
    double rate = shape->rate > 0 ? shape->rate : OPEN_RATE;
    double packet = mtu + FRAMING;
    double queue = CLAMP(rate * QUEUE_SECONDS, QUEUE_PACKETS * packet, INT32_MAX);
    rate = overhead ? shape->pace * overhead : rate;
    struct tc_tbf_qopt fixed = {
        .rate = {.rate = (uint32_t)MIN(rate, UINT32_MAX),
                 .overhead = overhead,
                 .linklayer = TC_LINKLAYER_ETHERNET},
        .limit = (uint32_t)queue,
    };
    struct nlattr *options = nla_nest_start(request, TCA_OPTIONS);
    nla_put(request, TCA_TBF_PARMS, sizeof fixed, &fixed);
    nla_put_u64(request, TCA_TBF_RATE64, (uint64_t)rate);
    nla_put_u32(request, TCA_TBF_BURST, (uint32_t)bucket_size(shape, mtu));
    nla_nest_end(request, options);
}

int shape_set(Netlink *netlink, int ifindex, const Shape *shape, unsigned mtu)
{
    Request *request = root_qdisc_request(ifindex, shape->kind == SHAPE_DELAY ? "netem" : "tbf");
    if (shape->kind == SHAPE_DELAY)
        netem_describe(request, shape);
    else
        tbf_describe(request, shape, mtu);
    return nl_send_sync(netlink, request);
}

/* A qdisc looks at its queue only when a packet comes or its timer fires, and the timer was set by
 * the old rate. This frame has no ticket, so the far end drops it. */
static void shaper_nudge(const Shaper *shaper, int ifindex)
{
    struct ethhdr frame = {0};
    struct sockaddr_ll address = {.sll_family = AF_PACKET, .sll_ifindex = ifindex};
    (void)sendto(shaper->nudge, &frame, sizeof frame, MSG_DONTWAIT, (void *)&address,
                 sizeof address);
}

static bool shaper_apply(Shaper *shaper, const Shape *shape, unsigned mtu, GError **error)
{
    for (int end = 0; end < 2; end++) {
        if (!netlink_check(shape_set(shaper->netlink, shaper->veth.ends[end], shape, mtu), error,
                           "cannot set the qdisc of %s", shaper->veth.names[end]))
            return false;
        if (shaper->shape.rate > 0 && shape->rate == 0)
            shaper_nudge(shaper, shaper->veth.ends[end]);
    }
    shaper->shape = *shape;
    shaper->mtu = mtu;
    shaper->changed = clock_now();
    return true;
}

/* tbf fills its bucket at each change, so to follow each step of a ramp would pass too much. */
static bool shaper_is_near(const Shaper *shaper, double rate)
{
    double current = shaper->shape.rate;
    double passed = current * (double)(clock_now() - shaper->changed) / SECOND;
    return rate == current ||
           (fabs(rate - current) < LARGEST_LAG * current &&
            passed < BUCKETS_PER_CHANGE * bucket_size(&shaper->shape, shaper->mtu));
}

/* A packet that is already queued would block the line for good if its bucket became too small. */
bool shaper_set(Shaper *shaper, const Shape *shape, unsigned mtu, GError **error)
{
    if (shape->kind == shaper->shape.kind && shape->delay == shaper->shape.delay &&
        mtu == shaper->mtu && shaper_is_near(shaper, shape->rate))
        return true;
    Shape next = *shape;
    if (shaper->shape.rate > 0)
        next.bucket = MIN(bucket_size(&shaper->shape, shaper->mtu), OFFLOADED_PACKET);
    return shaper_apply(shaper, &next, mtu, error);
}

Shaper *shaper_new(const Network *network, const Netns *netns, const Shape *shape, unsigned mtu,
                   GError **error)
{
    g_autoptr(Netlink) netlink = netlink_open(netns, NETLINK_ROUTE, error);
    auto_fd nudge = netlink ? netns_socket(netns, AF_PACKET, SOCK_RAW, 0, error) : -1;
    if (nudge < 0)
        return NULL;
    Shaper *shaper = g_new0(Shaper, 1);
    shaper->netlink = g_steal_pointer(&netlink);
    shaper->nudge = g_steal_fd(&nudge);
    if (veth_open(&shaper->veth, network, netns, shaper->netlink, error) &&
        shaper_set(shaper, shape, mtu, error))
        return shaper;
    shaper_close(shaper, NULL);
    return NULL;
}

typedef struct {
    const Veth *veth;
    uint64_t drops, queued;
} Tally;

static void qdisc_tally(void *context, struct nlmsghdr *message)
{
    Tally *tally = context;
    const struct tcmsg *header = nlmsg_data(message);
    const struct nlattr *attribute = nlmsg_find_attr(message, sizeof *header, TCA_STATS);
    if (!attribute || header->tcm_parent != TC_H_ROOT ||
        (header->tcm_ifindex != tally->veth->ends[0] &&
         header->tcm_ifindex != tally->veth->ends[1]))
        return;
    struct tc_stats stats = {0};
    nla_memcpy(&stats, attribute, sizeof stats);
    tally->drops += stats.drops;
    tally->queued += stats.qlen;
}

static Tally shaper_tally(const Shaper *shaper)
{
    Tally tally = {.veth = &shaper->veth};
    struct tcmsg header = {0};
    netlink_query(shaper->netlink,
                  netlink_request(RTM_GETQDISC, NLM_F_DUMP, &header, sizeof header), qdisc_tally,
                  &tally);
    return tally;
}

uint64_t shaper_take_drops(Shaper *shaper)
{
    uint64_t before = shaper->drops;
    uint64_t now = shaper_tally(shaper).drops;
    shaper->drops = MAX(now, before);
    return shaper->drops - before;
}

static void shaper_await_empty(const Shaper *shaper, Instant deadline)
{
    while (shaper_tally(shaper).queued > 0 && clock_now() < deadline)
        g_usleep(MILLISECOND / MICROSECOND);
}

/* A veth hands each packet to the processor that dequeued it. If the queue went all at once, a
 * sender on another processor would dequeue some too, and they would overtake the rest. */
void shaper_release(Shaper *shaper)
{
    Shape open = {.kind = shaper->shape.kind};
    uint64_t queued = shaper->shape.rate > 0 ? shaper_tally(shaper).queued : 0;
    if (queued > 0)
        open.pace = MAX((double)queued / RELEASE_SECONDS, RELEASE_PACE);
    shaper_set(shaper, &open, shaper->mtu, NULL);
}

void shaper_finish_release(Shaper *shaper)
{
    if (shaper->shape.pace == 0)
        return;
    shaper_await_empty(shaper, shaper->changed + RELEASE_PATIENCE);
    shaper_apply(shaper, &(Shape){.kind = SHAPE_RATE}, shaper->mtu, NULL);
}

void shaper_drain(Shaper *shaper)
{
    shaper_await_empty(shaper, clock_now() + DRAIN_PATIENCE);
}

bool shaper_close(Shaper *shaper, GError **error)
{
    bool removed = veth_close(&shaper->veth, shaper->netlink, error);
    nl_socket_free(shaper->netlink);
    fd_clear(&shaper->nudge);
    g_free(shaper);
    return removed;
}
