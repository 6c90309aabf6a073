/* A network fault from `prepare` to `revert`. strike.c puts it in place and follows its target, on
 * the worker. course.c runs it, on the loop. */
#pragma once

#include "injector/net/owners.h"
#include "injector/net/plan.h"
#include "injector/net/station.h"

typedef enum { PHASE_READY, PHASE_STRIKING, PHASE_RESTING, PHASE_STOPPED } Phase;

/* What the loop wants of the lines. */
typedef struct {
    Phase phase;
    double progress;
} Wish;

typedef struct {
    const FaultSpec *spec;
    Design design;
    Rule *rule;

    /* The worker's. */
    Owners *owners;
    Hostnames *hostnames;
    bool watches[WATCHES];
    uint64_t matched; /* when its lines' drops were last counted */
    unsigned changes; /* rises when it comes to cover other sockets or addresses */

    /* The loop hands whatever may block to a thread of the fault's own, so that neither it nor a
     * busy worker can delay a change. */
    GThreadPool *errands;

    /* Held by an errand throughout, and by the worker to change the list or a station. */
    GMutex stations_lock;
    GPtrArray *stations; /* Station */

    /* Never held for long. */
    GMutex lock;
    Wish wish;
    char *whereabouts; /* its devices, for a note */
    bool shadowed;
    GError *errand_error;
} Strike;

/* net_prepare, for a kind whose state begins with a zeroed Strike. net_revert frees the whole. */
bool strike_prepare(Strike *strike, Fault *fault, const Selection *selection, GError **error);

Wish strike_wish(Strike *strike);

/* The kernel line's setting for that wish. */
Shape strike_shape(const Strike *strike, Wish wish);

/* Lets go of what the lines hold. The caller keeps other threads from the stations. */
void strike_release(const Strike *strike, bool stopped);

/* The function of `errands`: brings the lines in step with the wish. */
void strike_run_errand(void *task, void *context);
