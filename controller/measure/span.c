#include "controller/measure/span.h"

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
    if (totals && (condition->relative || (condition->accepts & ORDER_GREATER) ||
                   !(condition->accepts & ORDER_LESS)))
        return NULL;
    Span *seeker = span_new(condition, limit, span->from, span->until, !totals);
    seeker->cumulative = totals;
    if (!totals && !seeker->length)
        seeker->length = probe_default_window(condition->probe);
    return seeker;
}

void span_free(Span *span)
{
    window_free(span->window);
    g_free(span);
}

static bool reading_is_worse(const Condition *condition, const Reading *reading,
                             const Reading *other)
{
    static const int ranks[] = {[CHECK_HELD] = 0, [CHECK_UNKNOWN] = 1, [CHECK_BROKEN] = 2};
    if (reading->outcome != other->outcome)
        return ranks[reading->outcome] > ranks[other->outcome];
    return condition_leans(condition, false, reading->value, other->value);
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

static void span_judge_window(Span *span, Instant end)
{
    span->latest = window_judge(span->window, span->length);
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

void span_add(Span *span, const Observation *observation)
{
    bool missing = observation->outcome == SAMPLE_MISSING;
    Instant start = observation->start;
    Instant last = missing ? start + observation->latency : start;
    if (last < span->from || start >= span->until ||
        observation_is_void(observation, span->condition))
        return;
    if (span->length)
        window_slide(span->window, MIN(start - span->length + EDGE_SLACK, start));
    window_add(span->window, observation, start);
    if (observation->outcome == SAMPLE_FAILED) {
        if (!span->last_failure || start - span->last_failure > span->length / 2)
            span->failing_since = start;
        span->last_failure = start;
    }

    if (span->cumulative && !span->onset && window_judge(span->window, 0).outcome == CHECK_BROKEN)
        span->onset = start;
    Duration covered = start + probe_interval(span->condition->probe) - span->from;
    if (span->length && (missing || covered + EDGE_SLACK >= span->length))
        span_judge_window(span, last);
}

Reading span_judge(const Span *span)
{
    return span->judged ? span->worst : window_judge(span->window, span->until - span->from);
}
