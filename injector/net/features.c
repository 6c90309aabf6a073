#include "injector/net/features.h"

#include <fcntl.h>
#include <sched.h>

#include "injector/net/links.h"
#include "injector/net/shaper.h"
#include "injector/net/tap.h"
#include "injector/net/tc.h"
#include "injector/net/veth.h"

static const struct {
    Feature feature;
    const char *missing;
} remedies[] = {
    {FEATURE_FILTERS, "this kernel has no BPF filters for tc: load the modules sch_ingress and "
                      "cls_bpf (CONFIG_NET_SCH_INGRESS, CONFIG_NET_CLS_BPF)"},
    {FEATURE_TAP, "cannot open " TAP_CONTROL ": load the module tun (CONFIG_TUN), and give a "
                  "container that device"},
    {FEATURE_VETH, "this kernel has no veth devices: load the module veth (CONFIG_VETH)"},
    {FEATURE_TBF, "this kernel has no tbf qdisc: load the module sch_tbf (CONFIG_NET_SCH_TBF)"},
    {FEATURE_NETEM,
     "this kernel has no netem qdisc: load the module sch_netem (CONFIG_NET_SCH_NETEM)"},
};

static bool scratch_connect(void *netlink, GError **error)
{
    if (unshare(CLONE_NEWNET) < 0)
        return raise_error(error, ERROR_REFUSED,
                           "cannot make a network namespace to test the kernel in (%s): run as "
                           "root, with CAP_SYS_ADMIN",
                           g_strerror(errno));
    return netlink_check(nl_connect(netlink, NETLINK_ROUTE), error, "cannot open a netlink socket");
}

bool features_probe(Features *features, int stub, GError **error)
{
    /* The namespace, and all in it, goes with this socket. */
    g_autoptr(Netlink) netlink = nl_socket_alloc();
    g_autoptr(Netns) own = netns_of_process(0, error);
    if (!own || !netns_enter(own, scratch_connect, netlink, error))
        return false;

    auto_fd tap = open(TAP_CONTROL, O_RDWR | O_CLOEXEC);
    *features = tap >= 0 ? FEATURE_TAP : 0;
    if (tcx_exists(LOOPBACK_IFINDEX))
        *features |= FEATURE_TCX;
    if (line_attach_stub(netlink, LOOPBACK_IFINDEX, stub) == 0)
        *features |= FEATURE_FILTERS;
    if (shape_set(netlink, LOOPBACK_IFINDEX, &(Shape){.kind = SHAPE_RATE}, 1) == 0)
        *features |= FEATURE_TBF;
    if (shape_set(netlink, LOOPBACK_IFINDEX, &(Shape){.kind = SHAPE_DELAY}, 1) == 0)
        *features |= FEATURE_NETEM;
    if (veth_add(netlink, "a", "b") == 0)
        *features |= FEATURE_VETH;
    return true;
}

bool features_require(Features present, Features needed, GError **error)
{
    for (size_t index = 0; index < G_N_ELEMENTS(remedies); index++)
        if (needed & ~present & remedies[index].feature)
            return raise_error(error, ERROR_REFUSED, "%s", remedies[index].missing);
    return true;
}
