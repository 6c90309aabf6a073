/* A world on simulated time: an agent, a service under the probes, and programs.
 *
 * The programs are `true`, `false`, `sleep DURATION`, `unkillable` and `missing`. Each message
 * takes HOP in either direction, and preparing a fault takes PREPARATION. */
#pragma once

#include "controller/runner/runner.h"
#include "tests/unit/controller/support.h"

#define HOP (100 * MICROSECOND)
#define PREPARATION (20 * MILLISECOND)

#define WEB "probes: {web: {http: 'http://127.0.0.1/', rate: 100/s}}\n"
#define DELAY "fault: net.delay, delay: 300ms, target: {cgroup: shop}"
#define KILL "fault: process.kill, target: {process: redis}"

#define MAX_HOSTS 6

typedef struct Simulation Simulation;

/* How the service answers a request. A latency past the timeout makes it time out. */
typedef struct {
    Duration latency;
    Duration lag;
    SampleOutcome outcome;
    bool unanswered;
    bool lost; /* the probe never reports it */
} Answer;

typedef enum {
    CUE_NONE,
    CUE_SIGNAL,
    CUE_HALT,
    CUE_AGENT_DIES,
    CUE_AGENT_FREEZES,
    CUE_AGENT_FAILS,
    CUE_NETWORK_CUT,
    CUE_APPROVE,
    CUE_DECLINE,
    CUE_SUSPEND, /* the controller, for `length` */
} CueKind;

/* Times count from the start of the run. */
typedef struct {
    CueKind kind;
    Duration at, length;
} Cue;

typedef struct {
    const char *yaml; /* without `name` */
    const char *const *command;
    const char *policy; /* YAML */
    const char *other;  /* the text of other.yaml */
    bool dry_run, yes;
    Cue cues[3];

    /* The service takes 1 ms, except during a fault and `aftermath` after it, and from `sick_from`
     * until `sick_until`. Then one request in `every`, or each, gets `sick`. */
    Answer sick;
    unsigned every;
    Duration aftermath, sick_from, sick_until;

    const char *refuses;   /* a type of request that the agent answers with an error */
    ErrorCode refusal;     /* its code */
    unsigned refuses_from; /* the lowest fault number that this applies to */
    const char *ignores;   /* a type that it never answers */
    const char *withholds; /* a type of report that it never sends */
    bool misses;           /* faults affect nothing */
    bool matches_nothing;
    bool counts_late; /* only `reverted` shows what a fault did */
    unsigned victims;
    const char *left; /* what cannot be undone */
    unsigned agents;  /* how many can be started, unless 0 */

    /* An inventory of h1, h2 and so on, each slower to prepare than the last. Cues, refusals and
     * misses then apply to h2 alone, and traces read "apply@h2 1". */
    unsigned hosts;
    bool halted, store_fails;
    Duration queued; /* how long each connection waits for its turn to log in */
} Scenario;

typedef struct {
    Duration at;
    char *what; /* a message's type with its fault or phase, "start PROGRAM" or "stop PROGRAM" */
} Trace;

typedef struct {
    Experiment *experiment;
    Result *result;
    GArray *trace;
    GString *events;
    bool owed;      /* at the end */
    bool end_first; /* the last `end` came before the observer heard anything of that moment */
    unsigned activations, snapshots;
    unsigned
        abandoned; /* faults still in place as the controller left an agent that it could reach */
    json_t *last_spec, *opening, *record;
} Outcome;

Outcome simulate(const Scenario *scenario);
void outcome_clear(Outcome *outcome);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Outcome, outcome_clear)

#define SIMULATE(name, ...) g_auto(Outcome) name = simulate(&(Scenario){.yaml = __VA_ARGS__})

/* When it first happened, or -1. */
Duration outcome_time(const Outcome *outcome, const char *what);

/* The same, but it fails the test if that never happened: -1 is early, and near to 0. */
Duration outcome_require_time(const Outcome *outcome, const char *what);

const StepResult *outcome_step(const Outcome *outcome, unsigned index);

/* The first of that phase. */
const CheckResult *outcome_check(const Outcome *outcome, const char *phase);

#define assert_verdict(outcome, expected, words)                                                   \
    check_verdict(&(outcome), expected, words, __FILE__, __LINE__)
void check_verdict(const Outcome *outcome, Verdict verdict, const char *words, const char *file,
                   int line);

#define assert_never(outcome, what) assert_int_equal(outcome_time(&(outcome), what), -1)
#define assert_at(outcome, what, when)                                                             \
    assert_near(outcome_require_time(&(outcome), what), when, SLACK)

/* More than set-up and hops take, and less than any time that a test is about. */
#define SLACK (60 * MILLISECOND)
