#include "injector/net/hook.h"

#include "injector/net/stub.h"
#include "injector/net/tc.h"

bool hook_check(const Network *network, const Netns *netns, const Link *link, GError **error)
{
    return (network->features & FEATURE_TCX) || filters_check(netns, link, error);
}

/* Round robin, so that a packet still on a line does not meet a new device in its slot. */
static bool device_claim(Hook *hook, const Link *link, GError **error)
{
    Network *network = hook->network;
    for (unsigned tried = 0; tried < MAX_DEVICES; tried++) {
        network->last_device = (network->last_device + 1) % MAX_DEVICES;
        struct device *device = &network->shared->devices[network->last_device];
        if (device->ifindex)
            continue;
        *device = (struct device){.netns = hook->netns->cookie, .ifindex = (uint32_t)link->ifindex};
        memcpy(device->first_name, link->name, sizeof device->first_name);
        hook->slot = network->last_device;
        return true;
    }
    return raise_error(error, ERROR_REFUSED, "faults can cover at most %d devices at once",
                       MAX_DEVICES);
}

Hook *hook_new(Network *network, const Netns *netns, Netlink *netlink, const Link *link,
               GError **error)
{
    Hook draft = {network,
                  netns,
                  link->ifindex,
                  .stubs = {-1, -1},
                  .tcx_links = {-1, -1},
                  .filters = {network->journal, netns, netlink}};
    if (!device_claim(&draft, link, error))
        return NULL;
    Hook *hook = g_memdup2(&draft, sizeof draft);
    g_strlcpy(hook->name, link->name, sizeof hook->name);
    hook->stubs[0] = stub_load(network, PLACE_EGRESS, hook->slot, error);
    if (hook->stubs[0] >= 0)
        hook->stubs[1] = stub_load(network, PLACE_INGRESS, hook->slot, error);
    if (hook->stubs[1] >= 0)
        return hook;
    hook_close(hook, NULL);
    return NULL;
}

/* A device that has just gone is no failure. */
static bool hook_add_links(void *context, GError **error)
{
    Hook *hook = context;
    for (int ingress = 0; ingress < 2; ingress++) {
        if (hook->tcx_links[ingress] < 0)
            hook->tcx_links[ingress] = tcx_add(hook->ifindex, ingress, hook->stubs[ingress]);
        if (hook->tcx_links[ingress] < 0 && errno != ENODEV)
            return raise_errno(error, errno, "cannot attach a tc program to %s in %s", hook->name,
                               hook->netns->label);
    }
    return true;
}

bool hook_ensure(Hook *hook, const Link *link, GError **error)
{
    struct device *device = &hook->network->shared->devices[hook->slot];
    device->flags = link->flags;
    memcpy(device->name, link->name, sizeof device->name);
    if (!(hook->network->features & FEATURE_TCX))
        return filters_ensure(&hook->filters, link, hook->stubs, error);

    for (int ingress = 0; ingress < 2; ingress++)
        if (hook->tcx_links[ingress] >= 0 && !tcx_is_attached(hook->tcx_links[ingress]))
            fd_clear(&hook->tcx_links[ingress]);
    return (hook->tcx_links[0] >= 0 && hook->tcx_links[1] >= 0) ||
           netns_enter(hook->netns, hook_add_links, hook, error);
}

bool hook_close(Hook *hook, GError **error)
{
    bool removed = filters_close(&hook->filters, error);
    for (int ingress = 0; ingress < 2; ingress++) {
        fd_clear(&hook->tcx_links[ingress]);
        fd_clear(&hook->stubs[ingress]);
    }
    /* A stub that is left behind keeps its slot, as a nameless port, which no rule strikes. */
    struct device *device = &hook->network->shared->devices[hook->slot];
    *device = removed ? (struct device){0}
                      : (struct device){.ifindex = device->ifindex, .flags = DEVICE_PORT};
    g_free(hook);
    return removed;
}
