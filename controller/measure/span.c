#include "controller/measure/span.h"

#include <math.h>

Span *span_new(const Condition *condition, double limit, Instant from, Instant until, bool slides)
{
    Duration length = condition_test_window(condition);
    Span *span = g_new(Span, 1);
    *span = (Span){
        .condition = condition,
        .window = window_new(condition, limit, slides || length > 0),
        .length = length,
        .from = from,
        .until = until,
        .last_bad_start = INT64_MIN,
    };
    return span;
}

Span *span_new_seeker(const Span *span, double limit)
{
    const Condition *condition = span->condition;
    bool totals = !span->length &&
                  (condition->metric == METRIC_COUNT || condition->metric == METRIC_FAILURES);
    if (condition->control)
        return NULL;
    if (totals && (condition->relative || (condition->accepts & ORDER_GREATER) ||
                   !(condition->accepts & ORDER_LESS)))
        return NULL;
    Span *seeker = span_new(condition, limit, span->from, span->until, !totals);
    seeker->cumulative = totals;
    if (!totals && !seeker->length)
        seeker->length = probe_default_window(condition->probe);
    return seeker;
}

void span_set_hosts(Span *span, unsigned hosts)
{
    if (span->condition->window || !metric_is_level(span->condition->metric))
        return;
    span->wanting = g_hash_table_new(NULL, NULL);
    for (unsigned host = 0; host < hosts; host++)
        g_hash_table_add(span->wanting, GUINT_TO_POINTER(host));
}

void span_free(Span *span)
{
    window_free(span->window);
    g_clear_pointer(&span->contrast, contrast_free);
    g_clear_pointer(&span->wanting, g_hash_table_unref);
    g_free(span);
}

static bool reading_is_worse(const Condition *condition, const Reading *reading,
                             const Reading *other)
{
    static const int ranks[] = {[CHECK_HELD] = 0, [CHECK_UNKNOWN] = 1, [CHECK_BROKEN] = 2};
    if (reading->outcome != other->outcome)
        return ranks[reading->outcome] > ranks[other->outcome];
    return reading_leans(condition, false, reading, other);
}

/* A window breaks some time after its requests have begun to: as long as it takes for the share
 * that the condition allows to go bad. Failures that thicken by degrees pass that share in the
 * middle of the window. */
static Duration span_inertia(const Span *span, Instant end)
{
    const Condition *condition = span->condition;
    double limit = span->latest.limit;
    double share = condition->metric == METRIC_PERCENTILE ? 1 - condition->quantile
                   : condition->metric == METRIC_SUCCESS  ? 1 - limit
                   : condition->metric == METRIC_ERRORS   ? limit
                   : condition->metric == METRIC_FAILURES ? 0
                                                          : 0.5;
    if (span->last_failure &&
        (condition->metric == METRIC_SUCCESS || condition->metric == METRIC_ERRORS) && share > 0)
        share = MAX(share, (double)(end - span->failing_since) / (double)span->length);
    return (Duration)(CLAMP(share, 0, 0.5) * (double)span->length);
}

static Reading span_read(const Span *span, Duration length)
{
    if (!span->contrast)
        return window_judge(span->window, length);
    return contrast_judge(span->contrast, length, condition_samples_needed(span->condition, NAN));
}

static void span_judge_window(Span *span, Instant end)
{
    span->latest = span_read(span, span->length);
    if (!span->judged || reading_is_worse(span->condition, &span->latest, &span->worst))
        span->worst = span->latest;
    if (span->latest.outcome == CHECK_BROKEN && !span->onset)
        span->onset = span->judged ? end - span_inertia(span, end) : span->from;
    span->judged = true;
    if (span->latest.outcome != CHECK_HELD) {
        span->last_bad = span->latest;
        span->last_bad_start = MIN(window_oldest(span->window), end);
    }
}

static void span_note_host(Span *span, unsigned host)
{
    if (span->wanting && span->latest.outcome == CHECK_HELD)
        g_hash_table_remove(span->wanting, GUINT_TO_POINTER(host));
    else if (span->wanting)
        g_hash_table_add(span->wanting, GUINT_TO_POINTER(host));
}

static void span_take(Span *span, const Observation *observation)
{
    Instant start = observation->start;
    Instant from = span->length ? MIN(start - span->length + EDGE_SLACK, start) : INT64_MIN;
    if (span->contrast) {
        contrast_slide(span->contrast, from);
        contrast_add(span->contrast, observation, start);
    } else {
        window_slide(span->window, from);
        window_add(span->window, observation, start);
    }
}

void span_add(Span *span, const Observation *observation)
{
    bool missing = observation->outcome == SAMPLE_MISSING;
    Instant start = observation->start;
    Instant last = missing ? start + observation->latency : start;
    if (last < span->from || start >= span->until ||
        observation_is_void(observation, span->condition))
        return;
    /* This one may push the earliest out of the first window. */
    if (span->length && span->begun && !span->judged &&
        start + EDGE_SLACK >= span->from + span->length)
        span_judge_window(span, start);
    span->begun = true;
    span_take(span, observation);
    if (observation->outcome == SAMPLE_FAILED) {
        if (!span->last_failure || start - span->last_failure > span->length / 2)
            span->failing_since = start;
        span->last_failure = start;
    }

    if (span->cumulative && !span->onset && window_judge(span->window, 0).outcome == CHECK_BROKEN)
        span->onset = start;
    /* Before the next request of one host, those of others may start. */
    const NamedProbe *probe = span->condition->probe;
    Duration covered = start + (probe->hosts ? 0 : probe_interval(probe)) - span->from;
    if (span->length && covered + EDGE_SLACK >= span->length) {
        span_judge_window(span, last);
        span_note_host(span, observation->host);
    }
}

static Reading reading_doubt(Reading reading)
{
    reading.outcome = CHECK_UNKNOWN;
    reading.doubt = reading.doubt == DOUBT_GAP ? DOUBT_GAP : DOUBT_FEW;
    return reading;
}

Reading span_judge(const Span *span)
{
    if (span->judged)
        return span->worst;
    Reading reading = span_read(span, span->until - span->from);
    return span->until > span->from ? reading : reading_doubt(reading);
}

Reading span_judge_latest(const Span *span)
{
    if (span->judged && (!span->wanting || g_hash_table_size(span->wanting) == 0))
        return span->latest;
    if (span->judged && span->last_bad_start != INT64_MIN)
        return span->last_bad;
    if (span->judged) /* a host has yet to give a sample */
        return reading_doubt((Reading){.value = NAN, .limit = span->latest.limit});
    Reading reading = window_judge(span->window, MAX(span->length, SECOND));
    return span->length ? reading_doubt(reading) : reading;
}

CheckResult span_report(const Span *span)
{
    Reading reading = span_judge(span);
    return span->contrast ? contrast_report(span->contrast, &reading)
                          : window_report(span->window, &reading);
}
