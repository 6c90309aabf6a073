#include "controller/measure/watch.h"

#include <math.h>

/* What is outstanding, as last seen. */
typedef struct {
    uint64_t inflight;
    Duration age;    /* in sum */
    uint64_t cursor; /* of one host: requests before it have been counted */
} Backlog;

struct Watch {
    const Condition *condition;
    unsigned hosts;
    Backlog *backlogs; /* for each host */
    Backlog total;
    Contrast *contrast; /* for a rule with `control` */
    Instant sides_changed;
    bool compared;
    Window *window;
    double limit;
    Duration length;
    Instant first_data; /* or NEVER */
    bool calm, tripped;
    Reading nearest;
};

Watch *watch_new(const Condition *condition, double limit, const GByteArray *sides)
{
    Watch *watch = g_new(Watch, 1);
    *watch = (Watch){
        .condition = condition,
        .hosts = sides->len,
        .backlogs = g_new0(Backlog, sides->len),
        .contrast = condition->control ? contrast_new(condition, sides, true) : NULL,
        .window = window_new(condition, limit, true),
        .limit = limit,
        .length = condition_abort_window(condition),
        .first_data = NEVER,
        .nearest = {.value = NAN, .limit = limit, .control.value = NAN},
    };
    return watch;
}

void watch_free(Watch *watch)
{
    window_free(watch->window);
    g_clear_pointer(&watch->contrast, contrast_free);
    g_free(watch->backlogs);
    g_free(watch);
}

const Condition *watch_condition(const Watch *watch)
{
    return watch->condition;
}

static bool watch_takes_latest(const Watch *watch)
{
    return metric_is_level(watch->condition->metric) && !watch->condition->window &&
           !watch->contrast;
}

static bool watch_counts_volume(const Watch *watch)
{
    return watch->condition->metric == METRIC_COUNT || watch->condition->metric == METRIC_RATE;
}

void watch_add(Watch *watch, uint64_t serial, const Observation *observation, Instant now)
{
    if (serial < watch->backlogs[observation->host].cursor &&
        observation->outcome != SAMPLE_MISSING)
        return;
    if (observation_is_void(observation, watch->condition))
        return;
    if (watch_takes_latest(watch))
        window_slide(watch->window, NEVER);
    window_add(watch->window, observation, now);
    if (watch->contrast)
        contrast_add(watch->contrast, observation, now);
    watch->first_data = MIN(watch->first_data, now);
}

void watch_mark(Watch *watch, unsigned host, bool struck, Instant now)
{
    if (watch->contrast && contrast_mark(watch->contrast, host, struck))
        watch->sides_changed = now;
}

static void watch_note_backlog(Watch *watch, const Series *series, Instant now)
{
    Backlog *old = &watch->backlogs[series_host(series)];
    Backlog new = {series_inflight(series), series_total_age(series, now), old->cursor};
    watch->total.inflight += new.inflight - old->inflight;
    watch->total.age += new.age - old->age;
    *old = new;
}

/* A request enters the window once it is known to be on one side of the limit: when it ends, or
 * when it grows older than that. Counting it both while it waits and after would overweigh it. */
static void watch_add_overdue(Watch *watch, const Series *series, Instant now)
{
    Duration age = (Duration)fmin(watch->limit, (double)now);
    uint64_t *cursor = &watch->backlogs[series_host(series)].cursor;
    Observation overdue;
    while (series_next_overdue(series, cursor, age, now, &overdue))
        watch_add(watch, *cursor, &overdue, now);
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
    return unseen > 0 ? (uint64_t)(probe_requests_in(probe, unseen) * watch->hosts) : 0;
}

static bool watch_test(const Watch *watch, View view)
{
    if (window_test(watch->window, view))
        return true;
    if (watch->condition->metric != METRIC_MEAN || !(watch->condition->accepts & ORDER_GREATER))
        return false;
    view.unfinished = watch->total.inflight;
    view.unfinished_age = watch->total.age;
    return window_test(watch->window, view);
}

static bool watch_judge_inflight(Watch *watch, const Series *series, Reading *reading)
{
    reading->value = (double)series_inflight(series);
    bool trips = condition_accepts(watch->condition, reading->value, watch->limit);
    watch->calm = !trips && watch->first_data != NEVER;
    return trips;
}

static bool watch_judge_window(Watch *watch, Reading *reading, Instant now)
{
    View view = {.span = watch->length};
    View padded = {.span = watch->length, .padding = watch_padding(watch, now)};
    bool leans = watch_test(watch, view);
    bool trips = leans && watch_test(watch, padded);
    bool filling = watch_counts_volume(watch) && padded.padding > 0;
    watch->calm = watch->first_data != NEVER && (!leans || (filling && !trips));
    if (filling && !trips)
        reading->value = NAN;
    if (trips && !window_test(watch->window, view)) {
        reading->outstanding = watch->total.inflight;
        reading->value = watch->limit;
    }
    view.without_lag = true;
    if (trips && !watch_test(watch, view))
        reading->doubt = DOUBT_LATE;
    return trips;
}

/* Requests count only once they have ended, since those of the control may be just as overdue. A
 * volume can be compared only over a whole window with the same hosts struck. */
static bool watch_judge_contrast(Watch *watch, Reading *reading, Instant now)
{
    const Condition *condition = watch->condition;
    contrast_slide(watch->contrast, now - watch->length + 1);
    *reading =
        contrast_judge(watch->contrast, watch->length, condition_contrast_samples(condition));
    watch->calm = watch->first_data != NEVER;
    if (reading->doubt == DOUBT_FEW || !contrast_has_struck(watch->contrast) ||
        (metric_is_volume(condition->metric) && now - watch->sides_changed < watch->length)) {
        reading->value = NAN;
        return false;
    }
    watch->compared = true;
    return condition_accepts(condition, reading->value, reading->limit);
}

bool watch_judge(Watch *watch, const Series *series, Instant now)
{
    const Condition *condition = watch->condition;
    if (watch->tripped)
        return true;
    watch_note_backlog(watch, series, now);
    if (condition->metric == METRIC_PERCENTILE && !watch->contrast)
        watch_add_overdue(watch, series, now);
    bool gap = window_has_gap(watch->window);
    if (!watch_takes_latest(watch))
        window_slide(watch->window, now - watch->length + 1);

    Reading reading = window_read(watch->window, watch->length);
    if (watch->contrast && !gap)
        watch->tripped = watch_judge_contrast(watch, &reading, now);
    else if (condition->metric == METRIC_INFLIGHT && watch_takes_latest(watch))
        watch->tripped = watch_judge_inflight(watch, series, &reading);
    else
        watch->tripped = watch_judge_window(watch, &reading, now);
    if (gap) {
        watch->tripped = true;
        reading.doubt = DOUBT_GAP;
    }
    if (watch->tripped ||
        (!isnan(reading.value) && reading_leans(condition, true, &reading, &watch->nearest)))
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
    if (!watch->contrast || reading.doubt == DOUBT_GAP)
        return window_report(watch->window, &reading);
    if (watch->compared || !watch->sides_changed)
        return contrast_report(watch->contrast, &reading);
    reading.outcome = CHECK_UNKNOWN;
    CheckResult check = window_report(watch->window, &reading);
    g_free(check.note);
    check.note = g_strdup("too few samples on a side while a fault was active");
    return check;
}
