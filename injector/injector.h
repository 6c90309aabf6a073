/* The injector, as the agent drives it.
 *
 * Calls marked "worker" may block, and all of them must come from one thread at a time. Calls
 * marked "loop" never block, all come from one thread, and may run while a worker call is under
 * way, on the same fault too. So nothing slow can delay the end of a fault. */
#pragma once

#include "common/policy.h"
#include "injector/journal.h"
#include "injector/kinds.h"

typedef struct Injector Injector;
typedef struct Fault Fault;

/* Optional, and only of use before any thread starts: makes the first fault start sooner. */
void injector_set_up_process(void);

/* Borrows the journal, and touches nothing. */
Injector *injector_new(Journal *journal);

/* Worker. Loads the BPF programs, attached to nothing, so that the first fault starts sooner. */
void injector_warm(Injector *injector);

/* Worker. Unloads them, unless a fault needs them. */
void injector_rest(Injector *injector);

/* Worker. Tries each kind's needs: an array of {fault, supported, means} or {fault, supported,
 * missing}, where `missing` includes the remedy. */
json_t *injector_examine(Injector *injector);

/* Worker. Undoes all that the journal lists. Only while no fault is prepared. Returns an array of
 * sentences, one for each thing undone; what could not be stays in the journal. */
json_t *injector_recover(Journal *journal);

/* Worker. Every fault must have been freed. */
void injector_free(Injector *injector);

/* Takes ownership of `spec`, and a reference to `policies`, which holds Policy. Touches nothing. */
Fault *fault_new(Injector *injector, FaultSpec *spec, GPtrArray *policies, uint64_t seed);
const FaultSpec *fault_spec(const Fault *fault);

/* Worker. Applies the policies, resolves the target and tests the kernel, and changes nothing.
 * Returns the `plan` object of docs/protocol.md. */
json_t *fault_plan(Fault *fault, GError **error);

/* Worker. Resolves the target afresh and puts everything in place, inert. Call fault_revert
 * afterwards, also on failure. ERROR_REFUSED means that the target is gone or now off limits. */
bool fault_prepare(Fault *fault, GError **error);

/* Loop. Starts a prepared fault, with a lease of LEASE_LENGTH. */
bool fault_apply(Fault *fault, GError **error);

/* Loop, while it is active. Whether it has yet to reach its first level, as a disk that is filling.
 */
bool fault_gathers(const Fault *fault);

typedef enum {
    FAULT_ACTIVE,
    FAULT_DONE,    /* its `for` is over */
    FAULT_EXPIRED, /* the lease ran out before it was renewed, which is final */
} FaultState;

/* Loop. Renews the lease, never past `for`, and moves ramps and pulses on. While the fault is
 * active, call it again at `*next`. Once it is not, call fault_stop. */
FaultState fault_renew(Fault *fault, Instant *next);

/* Worker. Catches up with a changing target: new processes, interfaces and addresses. Call it
 * every FAULT_FOLLOW_INTERVAL while the fault is active. On failure the fault must be stopped. */
#define FAULT_FOLLOW_INTERVAL (100 * MILLISECOND)
bool fault_follow(Fault *fault, GError **error);

/* Loop. Ends the fault's effect at once. Works in any state, and twice. */
void fault_stop(Fault *fault);

/* Loop, between fault_stop and fault_revert. While it is true, fault_revert would keep the worker
 * waiting for calls to finish. */
bool fault_lingers(const Fault *fault);

/* Loop, between the end of fault_prepare and the start of fault_revert; or at any time after
 * fault_revert. Returns the `counters` object of docs/protocol.md. */
json_t *fault_counters(Fault *fault);

/* Worker, after fault_stop. Takes away what fault_prepare put in place. Works on a half-prepared
 * fault, and twice. A failure says what is still in place, and the journal keeps it. */
bool fault_revert(Fault *fault, GError **error);

/* Either thread. The fault was never prepared, or has been reverted. */
void fault_free(Fault *fault);
