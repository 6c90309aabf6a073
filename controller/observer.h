/* A run, as it is shown while it goes. */
#pragma once

#include "controller/result.h"

typedef enum {
    PHASE_PLAN,
    PHASE_BASELINE,
    PHASE_STEPS,
    PHASE_UNDO,
    PHASE_ROLLBACK,
    PHASE_RECOVERY,
    PHASE_DONE,
} Phase;

/* "baseline" */
const char *phase_name(Phase phase);

/* A probe's last second, or its last ten intervals if that is longer. NAN where it has no data. */
typedef struct {
    const char *name;
    double rate;          /* answers per second */
    double success;       /* 0 to 1 */
    double p50, p95, max; /* nanoseconds */
    double value;
    uint64_t inflight;
    uint64_t count, failures; /* over the whole run */
} ProbeFigures;

typedef struct {
    const char *id;
    const char *name;
    int64_t seed;
    Phase phase;
    Duration elapsed;
    Duration phase_elapsed;
    Duration phase_length; /* expected, and at most that in recovery; 0 if unknown */
    const GArray *probes;  /* ProbeFigures */
    const GArray *steps;   /* StepResult */
    const json_t *gates;   /* the approvals that are awaited: each {gate, question} */
    const GArray *checks;  /* CheckResult: those judged so far */
} Snapshot;

#define SNAPSHOT_INTERVAL (250 * MILLISECOND)

/* Each member is optional, and borrows its arguments. They are called on the loop that ends faults,
 * so none may block: not even in a write to a pipe or a terminal, which may be full or stopped. */
typedef struct {
    /* A line of progress: a phase or step began or ended, a plan's note, the cause of an abort. */
    void (*on_event)(void *context, Duration elapsed, const char *text);

    /* Once the plan stands: every SNAPSHOT_INTERVAL, after events, and last with PHASE_DONE. */
    void (*on_snapshot)(void *context, const Snapshot *snapshot);

    /* Once, when the plan stands and the run begins to measure. */
    void (*on_begin)(void *context);

    /* When a run that has begun is cut short, just after its faults were told to end. */
    void (*on_stop)(void *context, Verdict verdict, const char *reason);

    /* What a person has noted. Without this, it is told as an event. */
    void (*on_note)(void *context, Duration elapsed, const char *user, const char *text);

    /* Once, when the first fault is active. */
    void (*on_active)(void *context, const char *id);

    void *context;
} Observer;
