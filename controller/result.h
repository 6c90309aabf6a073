/* What a run found. Texts may hold anything that a user or a service wrote: escape them. */
#pragma once

#include "common/cleanup.h"
#include "common/units.h"
#include "controller/verdict.h"

#define RESULT_VERSION 1

typedef enum {
    STEP_PENDING, /* in a result: it never started */
    STEP_RUNNING,
    STEP_DONE,
    STEP_FAILED,
    STEP_INTERRUPTED,
} StepStatus;

/* "skipped", "running", "done", "failed" or "interrupted" */
const char *step_status_name(StepStatus status);

/* What a fault is on one host. Its JSON is described in docs/protocol.md, and is NULL until the
 * agent has sent it. */
typedef struct {
    char *name;
    uint64_t matched, affected;
    json_t *plan;
    json_t *counters;
} StepHost;

/* A step, or a rollback step. Those of a `parallel` follow it, one level deeper. */
typedef struct {
    char *name;        /* as given, else "step 2" or "step 2.1" */
    const char *fault; /* the kind, or NULL for another sort of step */
    char *summary;     /* as understood: "net.delay on cgroup shop: delay 300ms", "wait 5s" */
    unsigned depth;
    bool runs_program; /* which writes to Squall's stderr */
    StepStatus status;
    Duration started; /* since the start of the run */
    Duration elapsed;

    GArray *hosts; /* StepHost: where a fault, or a program with `hosts`, was planned */
    uint64_t matched, affected; /* on all of them */
} StepResult;

typedef enum { CHECK_HELD, CHECK_BROKEN, CHECK_UNKNOWN } CheckOutcome;

/* As in JSON: "held", and "seconds". */
const char *check_outcome_name(CheckOutcome outcome);
const char *check_unit_name(Unit unit);

/* One condition, judged. An abort rule is broken if it tripped. */
typedef struct {
    char *check;       /* as written */
    const char *phase; /* "baseline", "step", "recovery" or "abort" */
    char *step;        /* its name, in the phase "step"; else NULL */
    CheckOutcome outcome;
    Unit unit;
    double value; /* in the unit's base, or NAN. Of sliding windows, the worst */
    uint64_t samples;
    char *note; /* why it is unknown, or how requests failed; or NULL */

    /* Of a pattern check: its kind, and an object of what it measured. Else NULL. */
    const char *pattern;
    json_t *figures;

    /* Under a ramp: when it first broke, or 0; and that as {after, levels, text}, or NULL. */
    Instant onset;
    json_t *breaking_point;
} CheckResult;

typedef struct {
    char *id;   /* NULL if no run began */
    char *name; /* NULL if the file could not be read */
    Verdict verdict;
    char *reason;      /* one or more sentences; never NULL */
    unsigned findings; /* of that verdict */
    bool dry_run;      /* if so, VERDICT_PASSED only means that it was planned: show "planned" */
    bool interrupted;  /* a signal or `squall stop` came, whatever the verdict; not in its JSON */
    int64_t seed;
    bool spreads; /* the experiment names hosts, so their names are worth showing */
    Duration elapsed;
    Duration recovery_time; /* or -1 if it was not measured, or steady state did not return */
    int command_status;  /* of `-- COMMAND`, 128 + N for signal N; -1 unless it ended by itself */
    GArray *steps;       /* StepResult */
    GArray *rollback;    /* StepResult */
    GArray *checks;      /* CheckResult */
    GPtrArray *left;     /* char *: what is still in place */
    GPtrArray *warnings; /* char * */
    json_t *limits;      /* the tightest value of each limit, as text; or NULL */
} Result;

/* An empty array that owns its StepHost. */
GArray *step_hosts_new(void);

/* The `details` of all its hosts, with numbers summed; and their `notes`, each led by the host's
 * name if there are several. NULL if no host has sent counters. */
json_t *step_result_details(const StepResult *step);
json_t *step_result_notes(const StepResult *step);

/* Has nothing against it yet, and an empty reason. Both arguments may be NULL. */
Result *result_new(const char *id, const char *name);

/* The result of a run that could not begin. `name` may be NULL. */
Result *result_from_error(const char *name, const GError *error);
void result_free(Result *result);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Result, result_free)

/* Adds a finding. The highest verdict stands, and the reason lists the first findings of it. */
void result_add_finding(Result *result, Verdict verdict, const char *text);

/* Adds to `left`, unless it is there already, and makes the verdict an error. */
void result_add_left(Result *result, const char *what);

/* What `--json` prints. */
json_t *result_to_json(const Result *result);

/* The reverse, or NULL if it has no verdict. */
Result *result_from_json(const json_t *json);

/* Its `steps`, of StepResult. With `spreads`, each has `by_host`. */
json_t *steps_to_json(const GArray *steps, bool spreads);

/* Its `checks`, of CheckResult. */
json_t *checks_to_json(const GArray *checks);

/* The command's status if that is not 0, else the verdict's. */
int result_exit_status(const Result *result);
