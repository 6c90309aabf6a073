/* The blast radius, summed over every run: pure functions of the shared record and a census.
 *
 * A run enters its claim only once it is open on each of its hosts, and a run that an agent has let
 * go of never comes back. So a claim needs no renewal and no clock: it lasts for as long as its
 * hosts list the run. */
#pragma once

#include "common/policy.h"
#include "controller/fleet/hosts/census.h"

typedef struct {
    const char *run, *name;
    const GPtrArray *hosts; /* Host: every one that any step strikes */
    const char *group;      /* the label, if they are one whole group that `group` chose */
    Duration longest;       /* of its faults */
} Claim;

typedef struct {
    const Census *census;
    const char *store;     /* its id: runs that name another are counted from the census */
    const json_t *earlier; /* the record as it was before the census began, or NULL */
    const GPtrArray *policies;
    int64_t now; /* seconds since 1970 */
} Reckoning;

/* Drops from `record` what the census shows to be over, and enters the claim. Fails with
 * ERROR_REFUSED if the fleet is halted or a limit would be passed, and names the limit, its origin,
 * the numbers and the runs that hold the budget. A claim that is there already is left as it is. */
bool budget_claim(json_t *record, const Reckoning *reckoning, const Claim *claim, GError **error);

/* Keeps of the run's claim only the hosts in `unconfirmed`, which holds Host. */
void budget_release(json_t *record, const char *run, const GPtrArray *unconfirmed);

bool budget_is_halted(const json_t *record);
void budget_set_halted(json_t *record, bool halted);

/* What is in use, for people: {halted, runs: [{run, name, hosts}], max_hosts, max_runs, group_by,
 * groups: [{name, hosts, down, struck, allowed}]}. The limits are the policy file's, and null if
 * not set. A run's `hosts` are names, and a group's a number. A group's name is the label's value,
 * or null for the hosts that lack it, or for the whole fleet. */
json_t *budget_describe(const json_t *record, const Reckoning *reckoning);
