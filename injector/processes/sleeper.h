/* A process that faults may pause. All the faults of an injector share one Sleeper for it, so it
 * runs again only when the last of them lets go. */
#pragma once

#include "injector/fault.h"

typedef struct Sleeper Sleeper;

extern const JournalKind sleeper_journal_kind;

typedef enum {
    SLEEPER_READY,
    SLEEPER_GONE,
    SLEEPER_FOREIGN, /* something other than Squall has stopped it, so it is left alone */
    SLEEPER_FAILED,
} SleeperOutcome;

/* Worker. Journals the process, and sends nothing. Sets `*sleeper` only with SLEEPER_READY. */
SleeperOutcome sleeper_acquire(Injector *injector, const Process *process, Sleeper **sleeper,
                               GError **error);

/* Worker, with no hold of the caller's left. Fails if the process could not be continued, and the
 * journal then keeps it. */
bool sleeper_release(Sleeper *sleeper, GError **error);

/* The rest never block, and are for either thread. */

/* Stops it. SLEEPER_READY must be paired with sleeper_let_go, and SLEEPER_FAILED sets errno. */
SleeperOutcome sleeper_hold(Sleeper *sleeper);

/* During a hold: stops it again, in case something has continued it. */
void sleeper_insist(const Sleeper *sleeper);
void sleeper_let_go(Sleeper *sleeper);
bool sleeper_has_ended(const Sleeper *sleeper);
