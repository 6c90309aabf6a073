/* `PROBE.METRIC OP VALUE [over WINDOW]` */
#pragma once

#include "controller/fleet/hosts/selector.h"
#include "probes/probe.h"

/* A window keeps each of its samples, so its size has a cap. */
#define WINDOW_MAX_SAMPLES 5000000

typedef struct {
    char *name;
    unsigned index; /* among the experiment's probes */
    ProbeSpec *spec;
    Duration phase; /* how long after the others it starts */

    /* Whose agents carry it out: its own, or for `calls` the experiment's. NULL for this host. */
    const Selector *hosts;
} NamedProbe;

/* Whether agents carry it out, and report its samples. */
static inline bool probe_is_reported(const NamedProbe *probe)
{
    return probe->hosts || probe_is_passive(probe->spec);
}

/* `probes` maps names to NamedProbe. The error has the nearest name, and no position. */
NamedProbe *probe_find(GHashTable *probes, const char *name, GError **error);

/* What is computed from the samples. Metrics of one sort are judged alike. */
typedef enum {
    METRIC_SUCCESS,
    METRIC_ERRORS,
    METRIC_FAILURES,
    METRIC_COUNT,
    METRIC_RATE,
    METRIC_MEAN,
    METRIC_PERCENTILE, /* `max` too */
    METRIC_VALUE,
    METRIC_INFLIGHT,
} Metric;

/* The results of a comparison. An operator is the set of those that it accepts. */
typedef enum { ORDER_LESS = 1 << 0, ORDER_EQUAL = 1 << 1, ORDER_GREATER = 1 << 2 } Order;

typedef struct {
    char *text;
    Node *node; /* for positions */
    const NamedProbe *probe;
    Metric metric;
    Unit unit;
    double quantile;  /* of a percentile, above 0 and up to 1 */
    unsigned accepts; /* Order */
    bool relative;
    bool control;    /* it compares the hosts that are struck with those that are not */
    bool alarm;      /* an abort rule: it is bad for it to be true */
    double value;    /* in the unit's base; or a multiple of the baseline or the control */
    Duration window; /* `over`, or 0 */
} Condition;

/* `probes` maps names to NamedProbe, which must outlive the condition. */
Condition *condition_parse(const Node *node, GHashTable *probes, GError **error);
void condition_free(Condition *condition);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Condition, condition_free)

/* "p95" and "<=", however they were spelt. */
char *condition_metric_name(const Condition *condition);
const char *condition_operator_name(const Condition *condition);

bool metric_is_latency(Metric metric);

/* Whether it is a reading at one moment, as opposed to a summary of requests. */
bool metric_is_level(Metric metric);

/* Whether it adds up over time and over hosts. */
bool metric_is_volume(Metric metric);

/* How many samples it takes to show that the condition holds against `limit`, which may be NAN. */
uint64_t condition_samples_needed(const Condition *condition, double limit);

/* How many samples an abort rule with `control` waits for on each side. */
uint64_t condition_contrast_samples(const Condition *condition);

/* The length of its window as an abort rule, and as anything else. 0 stands for the whole time
 * under test, and 1 for the latest sample. */
Duration condition_abort_window(const Condition *condition);
Duration condition_test_window(const Condition *condition);

Duration probe_interval(const NamedProbe *probe);

/* A second, or ten intervals if that is longer. */
Duration probe_default_window(const NamedProbe *probe);

/* How many requests are planned in `span` on one host: not always a whole number. */
double probe_requests_in(const NamedProbe *probe, Duration span);
