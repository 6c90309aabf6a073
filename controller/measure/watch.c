#include "controller/measure/watch.h"

#include <math.h>

struct Watch {
    const Condition *condition;
    const Series *series;
    Window *window;
    double limit;
    Duration length;
    Instant first_data; /* or NEVER */
    uint64_t cursor;    /* requests before it have been counted */
    bool calm, tripped;
    Reading nearest;
};

Watch *watch_new(const Condition *condition, double limit, const Series *series)
{
    Watch *watch = g_new(Watch, 1);
    *watch = (Watch){
        .condition = condition,
        .series = series,
        .window = window_new(condition, limit, true),
        .limit = limit,
        .length = condition_abort_window(condition),
        .first_data = NEVER,
        .nearest = {.value = NAN, .limit = limit},
    };
    return watch;
}

void watch_free(Watch *watch)
{
    window_free(watch->window);
    g_free(watch);
}

const Condition *watch_condition(const Watch *watch)
{
    return watch->condition;
}

static bool watch_takes_latest(const Watch *watch)
{
    return metric_is_level(watch->condition->metric) && !watch->condition->window;
}

static bool watch_counts_volume(const Watch *watch)
{
    return watch->condition->metric == METRIC_COUNT || watch->condition->metric == METRIC_RATE;
}

void watch_add(Watch *watch, uint64_t serial, const Observation *observation, Instant now)
{
    if (serial < watch->cursor && observation->outcome != SAMPLE_MISSING)
        return;
    if (observation_is_void(observation, watch->condition))
        return;
    if (watch_takes_latest(watch))
        window_slide(watch->window, NEVER);
    window_add(watch->window, observation, now);
    watch->first_data = MIN(watch->first_data, now);
}

/* A request enters the window once it is known to be on one side of the limit: when it ends, or
 * when it grows older than that. Counting it both while it waits and after would overweigh it. */
static void watch_add_overdue(Watch *watch, Instant now)
{
    Instant before = now - (Duration)fmin(watch->limit, (double)now);
    Observation overdue;
    while (series_next_overdue(watch->series, &watch->cursor, before, now, &overdue))
        watch_add(watch, watch->cursor, &overdue, now);
}

/* Until a window has filled, its first few requests would pass for all of it. */
static uint64_t watch_padding(const Watch *watch, Instant now)
{
    const NamedProbe *probe = watch->condition->probe;
    Duration horizon = watch->length;
    if (!watch_counts_volume(watch))
        horizon = MIN(horizon, probe_default_window(probe));
    Duration unseen = horizon - MAX(0, now - watch->first_data);
    if (unseen > 0 && probe_is_passive(probe->spec) && watch_counts_volume(watch))
        return UINT32_MAX;
    return unseen > 0 ? (uint64_t)probe_requests_in(probe, unseen) : 0;
}

static bool watch_test(const Watch *watch, View view, Instant now)
{
    if (window_test(watch->window, view))
        return true;
    if (watch->condition->metric != METRIC_MEAN || !(watch->condition->accepts & ORDER_GREATER))
        return false;
    view.unfinished = series_inflight(watch->series);
    view.unfinished_age = series_total_age(watch->series, now);
    return window_test(watch->window, view);
}

static bool watch_judge_inflight(Watch *watch, Reading *reading)
{
    reading->value = (double)series_inflight(watch->series);
    bool trips = condition_accepts(watch->condition, reading->value, watch->limit);
    watch->calm = !trips && watch->first_data != NEVER;
    return trips;
}

static bool watch_judge_window(Watch *watch, Reading *reading, Instant now)
{
    View view = {.span = watch->length};
    View padded = {.span = watch->length, .padding = watch_padding(watch, now)};
    bool leans = watch_test(watch, view, now);
    bool trips = leans && watch_test(watch, padded, now);
    bool filling = watch_counts_volume(watch) && padded.padding > 0;
    watch->calm = watch->first_data != NEVER && (!leans || (filling && !trips));
    if (filling && !trips)
        reading->value = NAN;
    if (trips && !window_test(watch->window, view)) {
        reading->outstanding = series_inflight(watch->series);
        reading->value = watch->limit;
    }
    view.without_lag = true;
    if (trips && !watch_test(watch, view, now))
        reading->doubt = DOUBT_LATE;
    return trips;
}

bool watch_judge(Watch *watch, Instant now)
{
    const Condition *condition = watch->condition;
    if (watch->tripped)
        return true;
    if (condition->metric == METRIC_PERCENTILE)
        watch_add_overdue(watch, now);
    bool gap = window_has_gap(watch->window);
    if (!watch_takes_latest(watch))
        window_slide(watch->window, now - watch->length + 1);

    Reading reading = window_read(watch->window, watch->length);
    if (condition->metric == METRIC_INFLIGHT && watch_takes_latest(watch))
        watch->tripped = watch_judge_inflight(watch, &reading);
    else
        watch->tripped = watch_judge_window(watch, &reading, now);
    if (gap) {
        watch->tripped = true;
        reading.doubt = DOUBT_GAP;
    }
    if (watch->tripped || (!isnan(reading.value) &&
                           condition_leans(condition, true, reading.value, watch->nearest.value)))
        watch->nearest = reading;
    return watch->tripped;
}

bool watch_is_calm(const Watch *watch)
{
    return watch->calm;
}

CheckResult watch_report(const Watch *watch)
{
    Reading reading = watch->nearest;
    reading.outcome = watch->tripped ? CHECK_BROKEN : CHECK_HELD;
    return window_report(watch->window, &reading);
}
