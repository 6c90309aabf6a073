/* The classifier's stubs on one device, in both directions. They are tcx links where the kernel has
 * those, which go with their descriptors and disturb no packet, and else filters. */
#pragma once

#include "injector/net/filters.h"
#include "injector/net/network.h"

typedef struct {
    Network *network;
    const Netns *netns;
    int ifindex;
    char name[IFNAMSIZ]; /* when it was first hooked */
    unsigned slot;       /* in the classifier's devices */
    unsigned users;

    int stubs[2], tcx_links[2]; /* egress, ingress */
    Filters filters;
} Hook;

/* ERROR_REFUSED, with the remedy, if the device cannot be hooked. */
bool hook_check(const Network *network, const Netns *netns, const Link *link, GError **error);

/* Borrows the namespace and its socket. Attaches nothing. */
Hook *hook_new(Network *network, const Netns *netns, Netlink *netlink, const Link *link,
               GError **error);

/* Attaches whichever stubs are not in place, as after someone has removed the qdisc. */
bool hook_ensure(Hook *hook, const Link *link, GError **error);

/* Detaches and frees it. What could not be removed stays in the journal. */
bool hook_close(Hook *hook, GError **error);
