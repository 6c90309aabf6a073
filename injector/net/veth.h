/* A private veth pair: a packet that enters one end comes off the other, into the classifier. */
#pragma once

#include "injector/net/links.h"
#include "injector/net/network.h"

typedef struct {
    Journal *journal;
    const Netns *netns;
    char names[2][IFNAMSIZ];
    int ends[2];
    json_t *record;
    unsigned entry;
} Veth;

/* Borrows the namespace. Call veth_close afterwards, also on failure. */
bool veth_open(Veth *veth, const Network *network, const Netns *netns, Netlink *netlink,
               GError **error);

/* Makes the first end cut packets to their size on the wire, and complete their checksums. */
bool veth_disable_offloads(const Veth *veth, GError **error);

/* Works on a zeroed pair, and twice. What could not be removed stays in the journal. */
bool veth_close(Veth *veth, Netlink *netlink, GError **error);

/* Only makes the devices, unjournalled. Returns 0 or a libnl error. */
int veth_add(Netlink *netlink, const char *name, const char *peer_name);

extern const JournalKind veth_journal_kind;
