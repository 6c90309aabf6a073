#include "controller/measure/monitor.h"

#include <math.h>

#include "controller/measure/span.h"
#include "controller/measure/watch.h"
#include "controller/observer.h"

/* One probe, and all that listens to it. */
typedef struct {
    const NamedProbe *probe;
    Series *series;
    GPtrArray *watches; /* Watch, borrowed */
    GPtrArray *spans;   /* Span, borrowed */
    Condition shown;    /* a percentile, so that `recent` keeps a histogram */
    Window *recent;
    ProbeFigures totals;
} Feed;

struct Trial {
    GPtrArray *spans;
    GHashTable *seekers; /* from one of those to the Span that seeks its onset */
};

struct Monitor {
    const Experiment *experiment;
    Instant first;
    GPtrArray *feeds;
    GPtrArray *tracks;
    GPtrArray *watches;
    GPtrArray *trials;
    Trial *baseline;    /* the steady conditions that are not relative */
    Trial *references;  /* every relative condition, measured over the baseline */
    GHashTable *limits; /* from a relative Condition to a double */
    Recovery *recovery;
};

static Feed *feed_new(const NamedProbe *probe, Instant first)
{
    Feed *feed = g_new(Feed, 1);
    *feed = (Feed){
        .probe = probe,
        .series = series_new(probe, first),
        .watches = g_ptr_array_new(),
        .spans = g_ptr_array_new(),
        .shown = {.probe = probe, .metric = METRIC_PERCENTILE, .quantile = 1},
        .totals = {.name = probe->name, .value = NAN},
    };
    feed->recent = window_new(&feed->shown, NAN, true);
    return feed;
}

static void feed_free(void *data)
{
    Feed *feed = data;
    series_free(feed->series);
    g_ptr_array_unref(feed->watches);
    g_ptr_array_unref(feed->spans);
    window_free(feed->recent);
    g_free(feed);
}

static Feed *monitor_feed(const Monitor *monitor, const Condition *condition)
{
    return monitor->feeds->pdata[condition->probe->index];
}

/* NAN for a relative condition, until the baseline is known. */
static double monitor_limit(const Monitor *monitor, const Condition *condition)
{
    const double *limit = g_hash_table_lookup(monitor->limits, condition);
    return !condition->relative ? condition->value : limit ? *limit : NAN;
}

static void monitor_watch(Monitor *monitor, bool relative)
{
    PTR_ARRAY_FOREACH (const Condition, rule, monitor->experiment->abort) {
        if (rule->relative != relative || isnan(monitor_limit(monitor, rule)))
            continue;
        Feed *feed = monitor_feed(monitor, rule);
        Watch *watch = watch_new(rule, monitor_limit(monitor, rule), feed->series);
        g_ptr_array_add(monitor->watches, watch);
        g_ptr_array_add(feed->watches, watch);
    }
}

static void trial_free(void *data)
{
    Trial *trial = data;
    g_ptr_array_unref(trial->spans);
    g_hash_table_unref(trial->seekers);
    g_free(trial);
}

Trial *monitor_open_trial(Monitor *monitor, const GPtrArray *conditions, Instant from,
                          Instant until)
{
    Trial *trial = g_new(Trial, 1);
    trial->spans = g_ptr_array_new_with_free_func((GDestroyNotify)span_free);
    trial->seekers = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)span_free);
    PTR_ARRAY_FOREACH (const Condition, condition, conditions) {
        Span *span = span_new(condition, monitor_limit(monitor, condition), from, until, false);
        g_ptr_array_add(trial->spans, span);
        g_ptr_array_add(monitor_feed(monitor, condition)->spans, span);
    }
    g_ptr_array_add(monitor->trials, trial);
    return trial;
}

void monitor_seek_onsets(Monitor *monitor, Trial *trial)
{
    PTR_ARRAY_FOREACH (Span, span, trial->spans) {
        Span *seeker = span_new_seeker(span, monitor_limit(monitor, span->condition));
        if (!seeker)
            continue;
        g_hash_table_insert(trial->seekers, span, seeker);
        g_ptr_array_add(monitor_feed(monitor, span->condition)->spans, seeker);
    }
}

void trial_set_end(Trial *trial, Instant until)
{
    PTR_ARRAY_FOREACH (Span, span, trial->spans) {
        Span *seeker = g_hash_table_lookup(trial->seekers, span);
        span->until = MAX(span->from, MIN(span->until, until));
        if (seeker)
            seeker->until = span->until;
    }
}

bool monitor_trial_is_complete(const Monitor *monitor, const Trial *trial)
{
    PTR_ARRAY_FOREACH (const Span, span, trial->spans)
        if (series_frontier(monitor_feed(monitor, span->condition)->series) <
            span->until - EDGE_SLACK)
            return false;
    return true;
}

static void monitor_drop_trial(Monitor *monitor, Trial *trial)
{
    PTR_ARRAY_FOREACH (Span, span, trial->spans) {
        GPtrArray *listening = monitor_feed(monitor, span->condition)->spans;
        g_ptr_array_remove_fast(listening, span);
        g_ptr_array_remove_fast(listening, g_hash_table_lookup(trial->seekers, span));
    }
    g_ptr_array_remove_fast(monitor->trials, trial);
}

void monitor_close_trial(Monitor *monitor, Trial *trial, GArray *checks)
{
    PTR_ARRAY_FOREACH (const Span, span, trial->spans) {
        Reading reading = span_judge(span);
        CheckResult check = window_report(span->window, &reading);
        const Span *seeker = g_hash_table_lookup(trial->seekers, span);
        check.onset = seeker ? seeker->onset : 0;
        g_array_append_val(checks, check);
    }
    monitor_drop_trial(monitor, trial);
}

static Trial *monitor_open_baseline(Monitor *monitor, const GPtrArray *conditions, bool relative)
{
    g_autoptr(GPtrArray) chosen = g_ptr_array_new();
    PTR_ARRAY_FOREACH (Condition, condition, conditions)
        if (condition->relative == relative)
            g_ptr_array_add(chosen, condition);
    return monitor_open_trial(monitor, chosen, monitor->first,
                              monitor->first + monitor->experiment->baseline);
}

Monitor *monitor_new(const Experiment *experiment, Instant first)
{
    Monitor *monitor = g_new(Monitor, 1);
    *monitor = (Monitor){
        .experiment = experiment,
        .first = first,
        .feeds = g_ptr_array_new_with_free_func(feed_free),
        .tracks = g_ptr_array_new_with_free_func((GDestroyNotify)track_free),
        .watches = g_ptr_array_new_with_free_func((GDestroyNotify)watch_free),
        .trials = g_ptr_array_new_with_free_func(trial_free),
        .limits = g_hash_table_new_full(NULL, NULL, NULL, g_free),
    };
    PTR_ARRAY_FOREACH (const NamedProbe, probe, experiment->probes) {
        g_ptr_array_add(monitor->feeds, feed_new(probe, first));
        if (experiment->pattern_count > 0)
            g_ptr_array_add(monitor->tracks, track_new(probe));
    }
    monitor_watch(monitor, false);
    monitor->baseline = monitor_open_baseline(monitor, experiment->steady, false);
    monitor->references = monitor_open_baseline(monitor, experiment->conditions, true);
    PTR_ARRAY_FOREACH (Span, span, monitor->references->spans)
        span->length = 0;
    return monitor;
}

void monitor_free(Monitor *monitor)
{
    g_clear_pointer(&monitor->recovery, recovery_free);
    g_ptr_array_unref(monitor->trials);
    g_ptr_array_unref(monitor->watches);
    g_ptr_array_unref(monitor->feeds);
    g_ptr_array_unref(monitor->tracks);
    g_hash_table_unref(monitor->limits);
    g_free(monitor);
}

static void monitor_take_reference(Monitor *monitor, const Span *span, GArray *checks)
{
    const Condition *condition = span->condition;
    Reading reading = span_judge(span);
    if (reading.outcome == CHECK_HELD) {
        double limit = reading.limit = reading.value * condition->value;
        if (condition->metric == METRIC_COUNT || condition->metric == METRIC_FAILURES)
            limit *= (double)SECOND / (double)monitor->experiment->baseline;
        g_hash_table_insert(monitor->limits, (void *)condition, g_memdup2(&limit, sizeof limit));
        if (!g_ptr_array_find(monitor->experiment->steady, condition, NULL))
            return;
        if (!condition_accepts(condition, reading.value, reading.limit))
            reading.outcome = CHECK_BROKEN;
    }
    CheckResult check = window_report(span->window, &reading);
    g_array_append_val(checks, check);
}

bool monitor_report_baseline(Monitor *monitor, GArray *checks)
{
    if (!monitor_trial_is_complete(monitor, monitor->baseline) ||
        !monitor_trial_is_complete(monitor, monitor->references))
        return false;
    monitor_close_trial(monitor, g_steal_pointer(&monitor->baseline), checks);
    PTR_ARRAY_FOREACH (const Span, span, monitor->references->spans)
        monitor_take_reference(monitor, span, checks);
    monitor_drop_trial(monitor, g_steal_pointer(&monitor->references));
    monitor_watch(monitor, true);
    return true;
}

static bool feed_judge(Feed *feed, Instant now)
{
    bool tripped = false;
    PTR_ARRAY_FOREACH (Watch, watch, feed->watches)
        tripped |= watch_judge(watch, now);
    return tripped;
}

static void feed_add(Feed *feed, uint64_t serial, const Observation *observation, Instant now)
{
    PTR_ARRAY_FOREACH (Watch, watch, feed->watches)
        watch_add(watch, serial, observation, now);
    window_add(feed->recent, observation, now);
    feed->totals.count +=
        observation->outcome == SAMPLE_OK || observation->outcome == SAMPLE_FAILED;
    feed->totals.failures += observation->outcome == SAMPLE_FAILED;
    feed->totals.value = observation->outcome == SAMPLE_MISSING ? NAN : observation->value;
}

void monitor_begin_unjudged(Monitor *monitor, unsigned probe, uint64_t serial, Instant start)
{
    series_begin(((Feed *)monitor->feeds->pdata[probe])->series, serial, start);
}

bool monitor_begin(Monitor *monitor, unsigned probe, uint64_t serial, Instant planned, Instant now)
{
    monitor_begin_unjudged(monitor, probe, serial, planned);
    if (monitor->tracks->len > 0)
        track_begin(monitor_track(monitor, probe), serial, planned);
    return feed_judge(monitor->feeds->pdata[probe], now);
}

bool monitor_finish(Monitor *monitor, unsigned probe, const Sample *sample, Instant now)
{
    Feed *feed = monitor->feeds->pdata[probe];
    const Observation *observation = series_finish(feed->series, sample);
    if (observation)
        feed_add(feed, sample->serial, observation, now);
    if (monitor->tracks->len > 0 && !probe_is_passive(feed->probe->spec))
        track_take_sample(monitor_track(monitor, probe), sample);
    return feed_judge(feed, now);
}

bool monitor_tick(Monitor *monitor, Instant now)
{
    bool tripped = false;
    PTR_ARRAY_FOREACH (Feed, feed, monitor->feeds) {
        for (const Observation *gap; (gap = series_expire(feed->series, now));)
            feed_add(feed, 0, gap, now);
        window_slide(feed->recent, now - probe_default_window(feed->probe));
        tripped |= feed_judge(feed, now);
    }
    return tripped;
}

static Instant monitor_frontier(const Monitor *monitor, const GPtrArray *conditions)
{
    Instant frontier = NEVER;
    PTR_ARRAY_FOREACH (const Condition, condition, conditions)
        frontier = MIN(frontier, series_frontier(monitor_feed(monitor, condition)->series));
    return frontier;
}

void monitor_digest(Monitor *monitor)
{
    PTR_ARRAY_FOREACH (Feed, feed, monitor->feeds) {
        for (const Observation *next; (next = series_release(feed->series));) {
            PTR_ARRAY_FOREACH (Span, span, feed->spans)
                span_add(span, next);
            if (monitor->recovery)
                recovery_add(monitor->recovery, feed->probe, next);
        }
    }
    if (monitor->recovery)
        recovery_advance(monitor->recovery, monitor_frontier(monitor, monitor->experiment->steady));
}

void monitor_stall(Monitor *monitor, Duration length)
{
    PTR_ARRAY_FOREACH (Feed, feed, monitor->feeds)
        series_stall(feed->series, length);
}

bool monitor_is_calm(const Monitor *monitor)
{
    PTR_ARRAY_FOREACH (const Watch, watch, monitor->watches)
        if (!watch_is_calm(watch))
            return false;
    return true;
}

bool monitor_has_watched(const Monitor *monitor, Instant instant, Instant now)
{
    PTR_ARRAY_FOREACH (const Watch, watch, monitor->watches) {
        const Condition *rule = watch_condition(watch);
        if (now - instant < condition_abort_window(rule) ||
            series_frontier(monitor_feed(monitor, rule)->series) < instant)
            return false;
    }
    return true;
}

void monitor_report_aborts(Monitor *monitor, GArray *checks)
{
    PTR_ARRAY_FOREACH (const Watch, watch, monitor->watches) {
        CheckResult check = watch_report(watch);
        g_array_append_val(checks, check);
    }
    monitor_forget_aborts(monitor);
}

void monitor_forget_aborts(Monitor *monitor)
{
    PTR_ARRAY_FOREACH (Feed, feed, monitor->feeds)
        g_ptr_array_set_size(feed->watches, 0);
    g_ptr_array_set_size(monitor->watches, 0);
}

Recovery *monitor_restart_recovery(Monitor *monitor, Instant origin)
{
    const Experiment *experiment = monitor->experiment;
    g_clear_pointer(&monitor->recovery, recovery_free);
    monitor->recovery = recovery_new(origin, experiment->baseline, experiment->recovery);
    PTR_ARRAY_FOREACH (const Condition, condition, experiment->steady)
        recovery_require(monitor->recovery, condition, monitor_limit(monitor, condition));
    return monitor->recovery;
}

Track *monitor_track(const Monitor *monitor, unsigned probe)
{
    return monitor->tracks->len > 0 ? monitor->tracks->pdata[probe] : NULL;
}

void monitor_forget_before(Monitor *monitor, Instant from)
{
    PTR_ARRAY_FOREACH (Track, track, monitor->tracks)
        track_forget(track, monitor->first + monitor->experiment->baseline + SECOND, from);
}

Scene monitor_scene(const Monitor *monitor, Instant now)
{
    return (Scene){monitor->tracks,
                   monitor->first,
                   monitor->first + monitor->experiment->baseline,
                   .now = now,
                   .steady = monitor->experiment->steady,
                   .limits = monitor->limits};
}

void monitor_figures(Monitor *monitor, Instant now, GArray *figures)
{
    g_array_set_size(figures, 0);
    PTR_ARRAY_FOREACH (const Feed, feed, monitor->feeds) {
        double span = (double)CLAMP(now - monitor->first, probe_interval(feed->probe),
                                    probe_default_window(feed->probe));
        Reading reading = window_read(feed->recent, 0);
        double samples = (double)reading.samples;
        ProbeFigures shown = feed->totals;
        shown.rate = samples * SECOND / span;
        shown.success = reading.samples ? 1 - (double)reading.failures / samples : NAN;
        shown.p50 = window_percentile(feed->recent, 0.5);
        shown.p95 = window_percentile(feed->recent, 0.95);
        shown.max = reading.value;
        shown.inflight = series_inflight(feed->series);
        g_array_append_val(figures, shown);
    }
}
