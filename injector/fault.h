/* What a fault kind implements. injector.h says which thread makes each call, and in what order. */
#pragma once

#include "injector/injector.h"
#include "injector/targets/selection.h"

typedef struct Network Network;
typedef struct Interceptor Interceptor;
typedef struct Tracer Tracer;

struct Injector {
    Journal *journal;
    Network *network;         /* NULL until a network fault needs it */
    Interceptor *interceptor; /* NULL unless a protocol fault is prepared */
    Tracer *tracer;           /* NULL unless a fault traces processes */
    GHashTable *sleepers;     /* a set of Sleeper; NULL unless a pause is prepared */
};

/* The part of a fault's life that is the same for every kind. */
typedef struct FaultCourse FaultCourse;

struct Fault {
    Injector *injector;
    FaultSpec *spec;
    GPtrArray *policies;
    uint64_t seed;
    void *state; /* the kind's own, from `prepare` to `revert` */
    FaultCourse *course;
};

typedef struct {
    uint64_t matched, affected;
    json_t *details; /* an object, for the kind's own figures */
    json_t *notes;   /* an array of sentences: what was spared or lost, why nothing was struck */
    const char
        *doubt; /* static: why it did something other than was asked, so that no pass holds */
} FaultCounters;

void counters_detail(FaultCounters *counters, const char *name, uint64_t number);
void counters_note(FaultCounters *counters, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* Adds a sentence to a plan's notes. */
void plan_note(json_t *plan, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* How hard a fault strikes at one moment. */
typedef struct {
    Instant until;   /* it must lapse then, unless it is given a later time */
    double progress; /* 0 to 1 over `for`, for ramps */
    bool idle;       /* the idle part of a pulse */
} FaultLevel;

struct FaultMethods {
    /* Worker. Whether this host can do it at all: names the means, or refuses with the remedy. */
    char *(*examine)(Injector *injector, const FaultKind *kind, GError **error);

    /* Worker. Adds `means`, and perhaps `victims`, `namespaces` and `notes`, to the plan. */
    bool (*plan)(Fault *fault, const Selection *selection, json_t *plan, GError **error);

    bool (*prepare)(Fault *fault, const Selection *selection, GError **error);

    /* Loop. Starts the fault. */
    bool (*apply)(Fault *fault, const FaultLevel *level, GError **error);

    /* Loop; optional. After `apply`: whether it has yet to reach its first level. */
    bool (*gathers)(const Fault *fault);

    /* Loop; optional. Returns the latest time for the next call, or NEVER to leave that open. */
    Instant (*renew)(Fault *fault, const FaultLevel *level);

    /* Worker; optional. The selection may be empty, as between a target's exit and its restart. */
    bool (*follow)(Fault *fault, const Selection *selection, GError **error);

    /* Loop; optional. Called once, and only after `apply`. */
    void (*stop)(Fault *fault);

    /* Loop; optional. After `stop`: whether `settle` would have long to wait. It ends by itself. */
    bool (*lingers)(const Fault *fault);

    /* Worker; optional. After `stop`, or in place of `apply`: waits for what is still under way. */
    void (*settle)(Fault *fault);

    /* Loop, and once on the worker just before `revert`. Only after `prepare` has succeeded. */
    void (*count)(Fault *fault, FaultCounters *counters);

    /* Worker. Called once after any `prepare`, even one that failed. Frees `state`. */
    bool (*revert)(Fault *fault, GError **error);
};
