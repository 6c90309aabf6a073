/* The hosts within a command's reach, and the ways to them. */
#pragma once

#include "controller/fleet/carriers/uplink.h"
#include "controller/fleet/hosts/roster.h"
#include "controller/fleet/record/store.h"

/* The flags of the same names, or NULL. */
typedef struct {
    const char *policy;
    const char *inventory;
    const char *fleet;
} Reach;

/* Whether there are other hosts: by either flag, by SQUALL_FLEET, or since this machine has a
 * controller's credentials in /etc/squall/fleet. */
bool reach_is_wide(const Reach *reach);

/* Tells one inventory or fleet from another, by its real path, as UTF-8. Empty if it is not wide.
 */
char *reach_identify(const Reach *reach);

typedef struct Fleet Fleet;

/* Reads the hosts, and connects to a standing fleet's servers, which blocks. It has only this host
 * unless the reach is wide. Borrows the text of `reach`. */
Fleet *fleet_open(Loop *loop, const Reach *reach, GError **error);

/* The same for a halt. If the list of hosts is faulty it sets `flaw`, and goes on with those that
 * roster_salvage finds. */
Fleet *fleet_salvage(Loop *loop, const Reach *reach, GError **flaw, GError **error);

/* Only reads the hosts of a wide reach. */
Roster *reach_load_roster(const Reach *reach, GError **error);

/* This host alone, whatever else is within reach. */
Fleet *fleet_open_here(Loop *loop, const char *policy);

/* After its uplinks. Gives what they sent last a moment to go out. */
void fleet_free(Fleet *fleet);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Fleet, fleet_free)

const Roster *fleet_roster(const Fleet *fleet);
Store *fleet_store(const Fleet *fleet);

/* To any host of the roster, or to its `here`. Does not connect. */
Uplink *fleet_uplink(Fleet *fleet, const Host *host, const UplinkHandlers *handlers, void *context);
