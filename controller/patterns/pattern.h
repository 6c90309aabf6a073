/* Pattern checks: verdicts on a breaker, retries and the like, from what the probes saw. */
#pragma once

#include "controller/measure/track.h"
#include "controller/result.h"

/* A step, and all that is known of it so far. */
typedef struct {
    const GPtrArray *tracks; /* Track, by the probe's index */
    Instant baseline_start, baseline_end;
    Instant start, end;
    Instant from; /* the start, after `settle` */
    Instant now;

    const GPtrArray *steady; /* Condition */
    GHashTable *limits;      /* from a relative Condition to a double */
} Scene;

/* What a check makes of a scene. */
typedef struct {
    CheckOutcome outcome;
    Unit unit;
    double value;    /* its main figure, or NAN */
    GString *note;   /* a sentence with the figures */
    json_t *figures; /* an object */
} Finding;

/* A key that names a probe. */
typedef struct {
    char *name;
    NamedProbe *probe;
} ProbeChoice;

extern const ParamType param_probe; /* ProbeChoice */

/* A kind's one descriptor. */
typedef struct {
    const char *name;
    const char *summary;
    const Param *params;
    size_t settings_size;
    bool pools_hosts; /* it can judge a probe that runs on several */

    /* Finds its probes, with probe_choose, and checks what no single row can. */
    bool (*validate)(void *settings, const Node *map, GHashTable *probes, GError **error);

    /* From the step's end on. False while it has to see more, which must come to an end. */
    bool (*judge)(const void *settings, const Scene *scene, Finding *finding);
} PatternKind;

/* Ends with NULL. */
extern const PatternKind *const pattern_kinds[];
extern const PatternKind breaker_kind, retry_kind, timeout_kind, fallback_kind, bulkhead_kind,
    rate_limit_kind, idempotent_kind;

typedef enum { WANT_CALLS, WANT_LOAD, WANT_HTTP, WANT_VALUE } ProbeWant;

/* Looks up the probe that `key` names, if it is there. */
bool probe_choose(ProbeChoice *choice, ProbeWant want, const Node *map, const char *key,
                  GHashTable *probes, GError **error);

typedef struct {
    const PatternKind *kind;
    void *settings;
} Pattern;

/* From a map such as {breaker: {...}}. `probes` maps names to NamedProbe. */
Pattern *pattern_load(const Node *node, GHashTable *probes, GError **error);
void pattern_free(Pattern *pattern);

/* Whether one of its keys names the probe. */
bool pattern_uses(const Pattern *pattern, const NamedProbe *probe);

/* False while it has to see more. Leaves the phase unset. */
bool pattern_judge(const Pattern *pattern, const Scene *scene, CheckResult *check);

/* For a check that will never be judged. */
CheckResult pattern_give_up(const Pattern *pattern, const char *why);
