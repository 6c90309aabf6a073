#include "controller/measure/monitor.h"

#include <math.h>

#include "controller/measure/span.h"

struct Trial {
    GPtrArray *spans;
    GHashTable *seekers; /* from one of those to the Span that seeks its onset */
};

struct Monitor {
    const Experiment *experiment;
    Instant first;
    GPtrArray *confluences;
    GPtrArray *tracks;
    GPtrArray *watches;
    GPtrArray *trials;
    Trial *baseline;    /* the steady conditions that are not relative */
    Trial *references;  /* every relative condition, measured over the baseline */
    GHashTable *limits; /* from a relative Condition to a double */
    Recovery *recovery;
};

Confluence *monitor_probe_confluence(const Monitor *monitor, unsigned probe)
{
    return monitor->confluences->pdata[probe];
}

static Confluence *monitor_confluence(const Monitor *monitor, const Condition *condition)
{
    return monitor->confluences->pdata[condition->probe->index];
}

/* NAN with a control, and for a relative condition until the baseline is known. */
static double monitor_limit(const Monitor *monitor, const Condition *condition)
{
    const double *limit = g_hash_table_lookup(monitor->limits, condition);
    return !condition->relative && !condition->control ? condition->value : limit ? *limit : NAN;
}

static void monitor_watch(Monitor *monitor, bool relative)
{
    PTR_ARRAY_FOREACH (const Condition, rule, monitor->experiment->abort) {
        if (rule->relative != relative || (relative && isnan(monitor_limit(monitor, rule))))
            continue;
        Confluence *confluence = monitor_confluence(monitor, rule);
        Watch *watch = watch_new(rule, monitor_limit(monitor, rule), confluence->sides);
        g_ptr_array_add(monitor->watches, watch);
        g_ptr_array_add(confluence->watches, watch);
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
        Confluence *confluence = monitor_confluence(monitor, condition);
        span_set_hosts(span, confluence->series->len);
        g_ptr_array_add(trial->spans, span);
        g_ptr_array_add(confluence->spans, span);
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
        g_ptr_array_add(monitor_confluence(monitor, span->condition)->spans, seeker);
    }
}

void trial_set_sides(Trial *trial, const Condition *condition, const GByteArray *sides)
{
    PTR_ARRAY_FOREACH (Span, span, trial->spans)
        if (span->condition == condition)
            span->contrast = contrast_new(condition, sides, span->length > 0);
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
        if (confluence_frontier(monitor_confluence(monitor, span->condition)) <
            span->until - EDGE_SLACK)
            return false;
    return true;
}

static void monitor_drop_trial(Monitor *monitor, Trial *trial)
{
    PTR_ARRAY_FOREACH (Span, span, trial->spans) {
        GPtrArray *listening = monitor_confluence(monitor, span->condition)->spans;
        g_ptr_array_remove_fast(listening, span);
        g_ptr_array_remove_fast(listening, g_hash_table_lookup(trial->seekers, span));
    }
    g_ptr_array_remove_fast(monitor->trials, trial);
}

void monitor_close_trial(Monitor *monitor, Trial *trial, GArray *checks)
{
    PTR_ARRAY_FOREACH (const Span, span, trial->spans) {
        CheckResult check = span_report(span);
        const Span *seeker = g_hash_table_lookup(trial->seekers, span);
        check.onset = seeker ? seeker->onset : 0;
        g_array_append_val(checks, check);
    }
    monitor_drop_trial(monitor, trial);
}

bool trial_is_attained(const Trial *trial)
{
    return span_judge_latest(trial->spans->pdata[0]).outcome == CHECK_HELD;
}

CheckResult monitor_close_wait(Monitor *monitor, Trial *trial)
{
    const Span *span = trial->spans->pdata[0];
    Reading reading = span_judge_latest(span);
    CheckResult check = window_report(span->window, &reading);
    monitor_drop_trial(monitor, trial);
    return check;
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

Monitor *monitor_new(const Experiment *experiment, const GPtrArray *sides, Instant first)
{
    Monitor *monitor = g_new(Monitor, 1);
    *monitor = (Monitor){
        .experiment = experiment,
        .first = first,
        .confluences = g_ptr_array_new_with_free_func((GDestroyNotify)confluence_free),
        .tracks = g_ptr_array_new_with_free_func((GDestroyNotify)track_free),
        .watches = g_ptr_array_new_with_free_func((GDestroyNotify)watch_free),
        .trials = g_ptr_array_new_with_free_func(trial_free),
        .limits = g_hash_table_new_full(NULL, NULL, NULL, g_free),
    };
    PTR_ARRAY_FOREACH (const NamedProbe, probe, experiment->probes) {
        Track *track = experiment->pattern_count > 0 ? track_new(probe) : NULL;
        if (track)
            g_ptr_array_add(monitor->tracks, track);
        g_ptr_array_add(
            monitor->confluences,
            confluence_new(probe, sides ? sides->pdata[probe->index] : NULL, track, first));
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
    g_ptr_array_unref(monitor->confluences);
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

bool monitor_begin(Monitor *monitor, unsigned probe, uint64_t serial, Instant planned, Instant now)
{
    confluence_begin(monitor->confluences->pdata[probe], 0, serial, planned);
    return confluence_judge(monitor->confluences->pdata[probe], now);
}

bool monitor_finish(Monitor *monitor, unsigned probe, const Sample *sample, Instant now)
{
    confluence_finish(monitor->confluences->pdata[probe], 0, sample, now);
    return confluence_judge(monitor->confluences->pdata[probe], now);
}

bool monitor_tick(Monitor *monitor, Instant now)
{
    bool tripped = false;
    PTR_ARRAY_FOREACH (Confluence, confluence, monitor->confluences) {
        confluence_tick(confluence, now);
        tripped |= confluence_judge(confluence, now);
    }
    return tripped;
}

static Instant monitor_frontier(const Monitor *monitor, const GPtrArray *conditions)
{
    Instant frontier = NEVER;
    PTR_ARRAY_FOREACH (const Condition, condition, conditions)
        frontier = MIN(frontier, confluence_frontier(monitor_confluence(monitor, condition)));
    return frontier;
}

void monitor_digest(Monitor *monitor)
{
    PTR_ARRAY_FOREACH (Confluence, confluence, monitor->confluences) {
        for (const Observation *next; (next = confluence_release(confluence));) {
            PTR_ARRAY_FOREACH (Span, span, confluence->spans)
                span_add(span, next);
            if (monitor->recovery)
                recovery_add(monitor->recovery, confluence->probe, next);
        }
    }
    if (monitor->recovery)
        recovery_advance(monitor->recovery, monitor_frontier(monitor, monitor->experiment->steady));
}

void monitor_stall(Monitor *monitor, Duration length)
{
    PTR_ARRAY_FOREACH (Confluence, confluence, monitor->confluences)
        series_stall(confluence->latest, length);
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
            confluence_frontier(monitor_confluence(monitor, rule)) < instant)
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
    PTR_ARRAY_FOREACH (Confluence, confluence, monitor->confluences)
        g_ptr_array_set_size(confluence->watches, 0);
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
    PTR_ARRAY_FOREACH (const Confluence, confluence, monitor->confluences) {
        ProbeFigures shown = confluence_figures(confluence, now - monitor->first);
        g_array_append_val(figures, shown);
    }
}
