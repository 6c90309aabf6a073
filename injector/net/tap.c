#include "injector/net/tap.h"

#include <fcntl.h>
#include <malloc.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "injector/net/links.h"
#include "injector/net/pump.h"
#include "injector/net/tc.h"

#include <linux/if_tun.h>

#define THREAD_NICENESS (-10)

/* From Linux 6.12, a thread that asks for a short slice runs as soon as it wakes. */
#define THREAD_SLICE (300 * MICROSECOND)

struct Tap {
    Network *network;
    int device, wake;
    int ifindex;
    GThread *thread;

    GMutex callers; /* one order at a time */
    GAsyncQueue *orders, *receipts;
};

typedef struct {
    void (*carry_out)(Pump *pump, unsigned slot); /* NULL ends the thread */
    unsigned slot;
} Order;

/* glibc 2.36 has no wrapper for this call, and the kernel's header for it clashes with glibc's. */
static void thread_hasten(void)
{
    struct {
        uint32_t size, policy;
        uint64_t flags;
        int32_t niceness;
        uint32_t priority;
        uint64_t slice, deadline, period;
    } attributes = {.size = sizeof attributes, .niceness = THREAD_NICENESS, .slice = THREAD_SLICE};
    syscall(SYS_sched_setattr, 0, &attributes, 0);
    prctl(PR_SET_TIMERSLACK, 1);
}

static void *tap_run(void *context)
{
    Tap *tap = context;
    Pump *pump = pump_new(tap->network, tap->device);
    thread_hasten();
    for (;;) {
        pump_run(pump, tap->wake);
        eventfd_read(tap->wake, &(eventfd_t){0});
        Order *order = g_async_queue_pop(tap->orders);
        if (!order->carry_out)
            break;
        order->carry_out(pump, order->slot);
        g_async_queue_push(tap->receipts, order);
    }
    pump_flush(pump);
    pump_free(pump);
    return NULL;
}

static void tap_send(Tap *tap, Order *order)
{
    g_async_queue_push(tap->orders, order);
    eventfd_write(tap->wake, 1);
}

static void tap_order(Tap *tap, Order order)
{
    g_mutex_lock(&tap->callers);
    tap_send(tap, &order);
    g_async_queue_pop(tap->receipts);
    g_mutex_unlock(&tap->callers);
}

void tap_release(Tap *tap, unsigned slot)
{
    tap_order(tap, (Order){pump_release, slot});
}

void tap_dismiss(Tap *tap, unsigned slot)
{
    tap_order(tap, (Order){pump_dismiss, slot});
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
        Order last = {0};
        tap_send(tap, &last);
        g_thread_join(tap->thread);
        /* A standing agent should not keep what a busy line once held. */
        malloc_trim(0);
    }
    fd_clear(&tap->device);
    fd_clear(&tap->wake);
    g_async_queue_unref(tap->orders);
    g_async_queue_unref(tap->receipts);
    g_free(tap);
}
