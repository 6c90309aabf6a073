#include <math.h>

#include "controller/measure/span.h"
#include "controller/patterns/background.h"

/* What a spared route must keep to, if `steady` says nothing of it. */
#define SUCCESS_SLACK 0.01
#define LATENCY_FACTOR 2
#define LATENCY_SLACK (50 * MILLISECOND)

typedef struct {
    ProbeChoice calls, spares;
    int64_t at_most;
} Settings;

static const Param params[] = {
    {"calls", &param_probe, offsetof(Settings, calls), "the probe that watches the dependency",
     .flags = PARAM_REQUIRED},
    {"at_most", &param_integer, offsetof(Settings, at_most), "the most calls in flight",
     .flags = PARAM_REQUIRED | PARAM_POSITIVE},
    {"spares", &param_probe, offsetof(Settings, spares),
     .help = "a probe of another route, which must keep its steady state"},
    {0},
};

static bool validate(void *untyped, const Node *map, GHashTable *probes, GError **error)
{
    Settings *settings = untyped;
    return probe_choose(&settings->calls, WANT_CALLS, map, "calls", probes, error) &&
           probe_choose(&settings->spares, WANT_LOAD, map, "spares", probes, error);
}

/* For each of the episodes, which are by start: how many are in flight as it starts, or at `from`
 * if that is later. 0 for one that is over by then. */
static unsigned *episodes_inflight(const GPtrArray *episodes, Instant from)
{
    g_autoptr(GArray) ends = numbers_new();
    for (unsigned index = 0; index < episodes->len; index++)
        numbers_add(ends, (double)((const Episode *)episodes->pdata[index])->end);
    numbers_quantile(ends, 0);
    unsigned *inflight = g_new(unsigned, episodes->len);
    for (unsigned begun = 0, ended = 0; begun < episodes->len; begun++) {
        const Episode *episode = episodes->pdata[begun];
        Instant at = MAX(episode->start, from);
        while (ended < begun && g_array_index(ends, double, ended) <= (double)at)
            ended++;
        inflight[begun] = episode->end > at ? begun + 1 - ended : 0;
    }
    return inflight;
}

static unsigned calls_peak(const GPtrArray *calls, Instant from)
{
    g_autofree unsigned *inflight = episodes_inflight(calls, from);
    unsigned peak = 0;
    for (unsigned index = 0; index < calls->len; index++)
        peak = MAX(peak, inflight[index]);
    return peak;
}

static void span_add_track(Span *span, const Track *track, Instant now)
{
    g_autoptr(GPtrArray) requests = g_ptr_array_new();
    Stretch stretch = track_stretch(track, span->from - track->probe->spec->timeout, span->until);
    STRETCH_FOREACH (request, stretch)
        g_ptr_array_add(requests, (void *)request);
    g_autofree unsigned *inflight = episodes_inflight(requests, 0);
    for (unsigned index = 0; index < requests->len; index++) {
        const Episode *request = requests->pdata[index];
        span_add(span,
                 &(Observation){request->start, episode_length(request, now), request->lag,
                                request->value, inflight[index],
                                .outcome = request->ending == ENDING_OK ? SAMPLE_OK : SAMPLE_FAILED,
                                .timed_out = request->ending == ENDING_GIVEN_UP,
                                .unanswered = request->ending == ENDING_FAILED});
    }
}

static void spared_test(const Scene *scene, const Track *track, const Condition *condition,
                        Finding *finding)
{
    const double *limit = g_hash_table_lookup(scene->limits, condition);
    Span *span =
        span_new(condition, limit ? *limit : condition->value, scene->from, scene->end, false);
    span_add_track(span, track, scene->now);
    Reading reading = span_judge(span);
    span_free(span);
    if (reading.outcome == CHECK_BROKEN)
        finding_break(finding, "'%s' was not spared: %s broke, at %s", track->probe->name,
                      condition->text, units_format(condition->unit, reading.value).text);
    else if (reading.outcome == CHECK_UNKNOWN)
        finding_doubt(finding, "%s cannot be judged over this step", condition->text);
}

/* Its share of successes, and its p95. */
static void stretch_summarize(Stretch stretch, Instant now, double *success, double *latency)
{
    g_autoptr(GArray) latencies = numbers_new();
    unsigned good = 0;
    STRETCH_FOREACH (request, stretch) {
        good += request->ending == ENDING_OK;
        numbers_add(latencies, (double)(episode_length(request, now) - request->lag));
    }
    *success = latencies->len ? (double)good / latencies->len : NAN;
    *latency = numbers_quantile(latencies, 0.95);
}

static void spared_compare(const Scene *scene, const Track *track, Finding *finding)
{
    double success[2], latency[2];
    stretch_summarize(scene_baseline(scene, track), scene->now, &success[0], &latency[0]);
    stretch_summarize(track_stretch(track, scene->from, scene->end), scene->now, &success[1],
                      &latency[1]);
    if (!(success[0] > 0) || isnan(success[1]))
        finding_doubt(finding, "'%s' had no steady state to keep", track->probe->name);
    else if (success[1] < success[0] - SUCCESS_SLACK)
        finding_break(finding, "'%s' was not spared: its success fell to %s", track->probe->name,
                      SHARE(success[1]));
    else if (latency[1] > MAX(LATENCY_FACTOR * latency[0], latency[0] + LATENCY_SLACK))
        finding_break(finding, "'%s' was not spared: its p95 rose from %s to %s",
                      track->probe->name, TIME(latency[0]), TIME(latency[1]));
}

static void spared_judge(const Scene *scene, const Track *track, Finding *finding)
{
    bool stated = false;
    if (finding_lacks_data(finding, scene, track, scene->end))
        return;
    PTR_ARRAY_FOREACH (const Condition, condition, scene->steady) {
        if (condition->probe == track->probe)
            spared_test(scene, track, condition, finding);
        stated |= condition->probe == track->probe;
    }
    if (!stated)
        spared_compare(scene, track, finding);
    if (finding->outcome == CHECK_HELD)
        finding_say(finding, "and '%s' kept its steady state", track->probe->name);
}

/* How many would have been in flight if the target had kept up the baseline's rate. */
static double calls_demand(const GPtrArray *calls, const Background *background, const Scene *scene)
{
    g_autoptr(GArray) lengths = numbers_new();
    PTR_ARRAY_FOREACH (const Episode, call, calls)
        if (call->start >= scene->start)
            numbers_add(lengths, (double)episode_length(call, scene->end));
    return lengths->len ? background->load_rate * numbers_mean(lengths) / SECOND : 0;
}

static bool judge(const void *untyped, const Scene *scene, Finding *finding)
{
    const Settings *settings = untyped;
    const Track *track = scene_track(scene, settings->calls);
    const Track *spared = settings->spares.probe ? scene_track(scene, settings->spares) : NULL;
    /* Only its end shows that a call is a health check. */
    if (track_is_behind(track, scene, scene->end, true) ||
        (spared && track_is_behind(spared, scene, scene->end, true)))
        return false;
    if (finding_lacks_calls(finding, scene, track))
        return true;
    g_autoptr(Background) background = background_new(scene, track, NULL);
    g_autoptr(GPtrArray) calls = background_subtract(background, scene->baseline_start, scene->end);
    unsigned peak = calls_peak(calls, scene->from);
    double demand = calls_demand(calls, background, scene);
    finding_note(finding, "peak_inflight", UNIT_NUMBER, peak, true);
    finding_note(finding, "demand", UNIT_NUMBER, round(demand), false);
    finding_say(finding, "calls in flight peaked at %u", peak);
    if (peak > settings->at_most)
        finding_break(finding, "the cap is %" G_GINT64_FORMAT, settings->at_most);
    else if (target_died(track, scene->start, scene->end))
        finding_break(finding, "the target died");
    else if (demand <= (double)settings->at_most)
        finding_doubt(finding,
                      "the load would keep only %.0f in flight with no cap: raise its rate, or "
                      "hold calls for longer",
                      ceil(demand));
    if (spared)
        spared_judge(scene, spared, finding);
    return true;
}

const PatternKind bulkhead_kind = {
    .name = "bulkhead",
    .summary = "Calls in flight stay capped, and another route keeps its steady state",
    .params = params,
    .settings_size = sizeof(Settings),
    .validate = validate,
    .judge = judge,
};
