/* The host, as all runs share it: the injector and its worker, the warden, and what is in place. */
#pragma once

#include "agent/guard.h"
#include "agent/ledger.h"
#include "agent/log.h"
#include "injector/injector.h"

typedef struct {
    Loop *loop;
    Log *log;           /* NULL on demand */
    const char *policy; /* for policy_path: the file named at the start, if any */
    bool on_demand;

    Journal *journal;
    Injector *injector;
    Worker *worker; /* for the injector */
    Worker *disk;   /* for other files, so that a slow disk holds up no revert */
    Ledger *ledger;
    Guard *guard;

    GPtrArray *runs; /* AgentRun, from `open` until its faults are undone; not owned */
    bool leaving;    /* the agent is shutting down */

    /* Faults that were asked to prepare, and whose revert is not queued yet. As the worker keeps
     * order, a job that is queued while this is 0 finds no fault in place. */
    unsigned placed;
    unsigned lingering; /* those of them that are withdrawn */

    json_t *left, *undone; /* sentences */
} Site;

/* Undoes what the journal lists, and updates `left` and `undone`. Only while `placed` is 0. */
void site_recover(Site *site, WorkDone done, void *context);

/* Updates `left` after a revert. `listed` is the journal just after it, or NULL if other faults
 * were in place, whose entries cannot be told from the rest. */
void site_note_revert(Site *site, json_t *listed, const GError *error);

/* Blocks. Adds the host's own policy, as it is now, to `policies`. */
bool site_load_policy(const Site *site, GPtrArray *policies, GError **error);
