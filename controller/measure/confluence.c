#include "controller/measure/confluence.h"

#include <math.h>

Confluence *confluence_new(const NamedProbe *probe, GByteArray *sides, Track *track, Instant first)
{
    static const uint8_t alone = SIDE_NEITHER;
    Confluence *confluence = g_new(Confluence, 1);
    *confluence = (Confluence){
        .probe = probe,
        .sides =
            sides ? g_byte_array_ref(sides) : g_byte_array_append(g_byte_array_new(), &alone, 1),
        .series = g_ptr_array_new_with_free_func((GDestroyNotify)series_free),
        .watches = g_ptr_array_new(),
        .spans = g_ptr_array_new(),
        .track = track,
        .shown = {.probe = probe, .metric = METRIC_PERCENTILE, .quantile = 1},
        .totals = {.name = probe->name, .value = NAN},
        .ended = g_sequence_new(g_free),
        .frontier = first,
    };
    for (unsigned host = 0; host < confluence->sides->len; host++) {
        confluence->latest = series_new(probe, host, first);
        g_ptr_array_add(confluence->series, confluence->latest);
    }
    confluence->recent = window_new(&confluence->shown, NAN, true);
    return confluence;
}

void confluence_free(Confluence *confluence)
{
    g_byte_array_unref(confluence->sides);
    g_ptr_array_unref(confluence->series);
    g_ptr_array_unref(confluence->watches);
    g_ptr_array_unref(confluence->spans);
    g_sequence_free(confluence->ended);
    window_free(confluence->recent);
    g_free(confluence->released);
    g_free(confluence);
}

static bool confluence_merges(const Confluence *confluence)
{
    return confluence->series->len > 1;
}

/* The track of a `calls` probe is filled by its lookout, which knows more of each call. */
static bool confluence_fills_track(const Confluence *confluence)
{
    return confluence->track && !probe_is_passive(confluence->probe->spec);
}

bool confluence_judge(Confluence *confluence, Instant now)
{
    bool tripped = false;
    PTR_ARRAY_FOREACH (Watch, watch, confluence->watches)
        tripped |= watch_judge(watch, confluence->latest, now);
    return tripped;
}

static void confluence_add(Confluence *confluence, uint64_t serial, const Observation *observation,
                           Instant now)
{
    PTR_ARRAY_FOREACH (Watch, watch, confluence->watches)
        watch_add(watch, serial, observation, now);
    window_add(confluence->recent, observation, now);
    confluence->totals.count +=
        observation->outcome == SAMPLE_OK || observation->outcome == SAMPLE_FAILED;
    confluence->totals.failures += observation->outcome == SAMPLE_FAILED;
    confluence->totals.value = observation->outcome == SAMPLE_MISSING ? NAN : observation->value;
}

void confluence_begin(Confluence *confluence, unsigned host, uint64_t serial, Instant start)
{
    confluence->latest = confluence->series->pdata[host];
    series_begin(confluence->latest, serial, start);
    if (confluence_fills_track(confluence) && !confluence_merges(confluence))
        track_begin(confluence->track, serial, start);
}

void confluence_finish(Confluence *confluence, unsigned host, const Sample *sample, Instant now)
{
    confluence->latest = confluence->series->pdata[host];
    const Observation *observation = series_finish(confluence->latest, sample);
    if (observation)
        confluence_add(confluence, sample->serial, observation, now);
    if (confluence_fills_track(confluence) && !confluence_merges(confluence))
        track_take_sample(confluence->track, sample);
}

void confluence_hear(Confluence *confluence, unsigned host, Instant complete)
{
    confluence->latest = confluence->series->pdata[host];
    series_hear(confluence->latest, complete);
}

void confluence_mark(Confluence *confluence, unsigned host, bool struck, Instant now)
{
    PTR_ARRAY_FOREACH (Watch, watch, confluence->watches)
        watch_mark(watch, host, struck, now);
}

static int start_compare(const void *first, const void *second, void *unused G_GNUC_UNUSED)
{
    const Observation *a = first, *b = second;
    return (a->start > b->start) - (a->start < b->start);
}

static void confluence_gather(Confluence *confluence)
{
    confluence->frontier = NEVER;
    PTR_ARRAY_FOREACH (Series, series, confluence->series) {
        for (const Observation *next; (next = series_release(series));)
            g_sequence_insert_sorted(confluence->ended, observation_copy(next), start_compare,
                                     NULL);
        confluence->frontier = MIN(confluence->frontier, series_frontier(series));
    }
}

void confluence_tick(Confluence *confluence, Instant now)
{
    PTR_ARRAY_FOREACH (Series, series, confluence->series) {
        for (const Observation *gap; (gap = series_expire(series, now));) {
            confluence_add(confluence, 0, gap, now);
            confluence_judge(confluence, now);
            if (confluence_fills_track(confluence))
                track_note_gap(confluence->track, now, gap->detail);
        }
    }
    window_slide(confluence->recent, now - probe_default_window(confluence->probe));
    if (confluence_merges(confluence))
        confluence_gather(confluence);
}

static void confluence_track_merged(Confluence *confluence, const Observation *next)
{
    /* Pattern checks take a track to reach one interval past its frontier. */
    Instant frontier = next->start - probe_interval(confluence->probe);
    track_begin(confluence->track, confluence->serial, next->start);
    track_take_sample(confluence->track,
                      &(Sample){confluence->serial++, next->start, next->start + next->latency,
                                next->lag, next->outcome, next->value, next->detail,
                                next->unanswered, next->status, next->marks});
    confluence->track->frontier = frontier;
}

const Observation *confluence_release(Confluence *confluence)
{
    if (!confluence_merges(confluence))
        return series_release(confluence->latest);
    g_clear_pointer(&confluence->released, g_free);
    GSequenceIter *first = g_sequence_get_begin_iter(confluence->ended);
    const Observation *next = g_sequence_iter_is_end(first) ? NULL : g_sequence_get(first);
    if (!next || next->start > confluence->frontier)
        return NULL;
    confluence->released = observation_copy(next);
    g_sequence_remove(first);
    if (confluence_fills_track(confluence))
        confluence_track_merged(confluence, confluence->released);
    return confluence->released;
}

Instant confluence_frontier(const Confluence *confluence)
{
    return confluence_merges(confluence) ? confluence->frontier
                                         : series_frontier(confluence->latest);
}

ProbeFigures confluence_figures(const Confluence *confluence, Duration age)
{
    double span = (double)CLAMP(age, probe_interval(confluence->probe),
                                probe_default_window(confluence->probe));
    Reading reading = window_read(confluence->recent, 0);
    double samples = (double)reading.samples;
    ProbeFigures shown = confluence->totals;
    shown.rate = samples * SECOND / span;
    shown.success = reading.samples ? 1 - (double)reading.failures / samples : NAN;
    shown.p50 = window_percentile(confluence->recent, 0.5);
    shown.p95 = window_percentile(confluence->recent, 0.95);
    shown.max = reading.value;
    PTR_ARRAY_FOREACH (const Series, series, confluence->series)
        shown.inflight += series_inflight(series);
    return shown;
}
