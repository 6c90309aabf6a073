/* Stubs as clsact filters, for a kernel without tcx. They outlive the agent, so they are
 * journalled. The kernel restarts a device's queues when that qdisc comes or goes, which can lose
 * packets. */
#pragma once

#include "injector/journal.h"
#include "injector/net/links.h"

typedef struct {
    Journal *journal;
    const Netns *netns;
    Netlink *netlink;
    bool shadowed; /* another filter sees the packets first */

    json_t *record;
    unsigned entry;
    char *what;
} Filters;

/* ERROR_REFUSED, with the remedy, if the device cannot take them. */
bool filters_check(const Netns *netns, const Link *link, GError **error);

/* Adds whichever of the two are not in place: egress, ingress. */
bool filters_ensure(Filters *filters, const Link *link, const int stubs[2], GError **error);

/* Works if none was added. What could not be removed stays in the journal. */
bool filters_close(Filters *filters, GError **error);

extern const JournalKind filters_journal_kind;
