/* What the faults in one network namespace share: the hooks on its devices, and its lines. */
#pragma once

#include "injector/net/hook.h"
#include "injector/net/tap.h"
#include "injector/net/veth.h"

typedef struct {
    Network *network;
    Netns *netns;
    Netlink *netlink;
    Netlink *events;
    unsigned users;

    GArray *links;     /* Link */
    unsigned version;  /* rises when they, or the filters on them, may have changed */
    GHashTable *hooks; /* Hook, by ifindex */

    Tap *tap;
    Veth splitter;
} Site;

Site *site_acquire(Network *network, Netns *netns, GError **error);

/* The last user takes the lines away. */
bool site_release(Site *site, GError **error);

/* Reads the devices again if the kernel has announced a change. */
bool site_refresh(Site *site, GError **error);

/* Makes the lines that these effects need, as bits of enum effect. */
bool site_provide(Site *site, unsigned effects, GError **error);

/* Counts a user of the device's hook. The caller attaches it with hook_ensure. */
Hook *site_hook(Site *site, const Link *link, GError **error);
bool site_unhook(Site *site, Hook *hook, GError **error);
