#include "controller/history/trace.h"

#include <math.h>

#include "common/protocol.h"

#define MAX_POINTS 8000
#define MAX_MOMENTS 2400 /* ten minutes of snapshots */

/* Events bring extra snapshots, which add nothing: each figure covers a second or more. */
#define MIN_GAP 0.1

/* Whole microseconds, and as fine for the other figures. */
#define GRAIN 1e6

static const char *const figure_names[FIGURE_COUNT] = {"rate", "success", "p50",     "p95",
                                                       "max",  "value",   "inflight"};

Trace trace_make(unsigned probes)
{
    return (Trace){g_array_new(false, false, sizeof(Point)), .probes = probes};
}

static Point *trace_point(const Trace *trace, unsigned moment, unsigned probe)
{
    return &g_array_index(trace->points, Point, (size_t)moment * trace->probes + probe);
}

static unsigned trace_moments(const Trace *trace)
{
    return trace->points->len / trace->probes;
}

static double trace_mean(const Trace *trace, unsigned probe, Figure figure)
{
    double sum = 0, count = 0;
    for (unsigned i = 0; i < trace_moments(trace); i++) {
        double value = trace_point(trace, i, probe)->figures[figure];
        sum += isnan(value) ? 0 : value;
        count += !isnan(value);
    }
    return count > 0 ? sum / count : 0;
}

/* Keeps the worse of each figure. A rate or a value may spike either way, so of those it keeps the
 * one that is further from `usual`. */
static void point_absorb(Point *point, const Point *later, const Point *usual)
{
    point->at = later->at;
    for (Figure i = 0; i < FIGURE_COUNT; i++) {
        double kept = point->figures[i], other = later->figures[i], mean = usual->figures[i];
        if (i == FIGURE_RATE || i == FIGURE_VALUE)
            point->figures[i] =
                isnan(kept) || fabs(other - mean) > fabs(kept - mean) ? other : kept;
        else
            point->figures[i] = i == FIGURE_SUCCESS ? fmin(kept, other) : fmax(kept, other);
    }
}

/* Returns how many moments are left. */
static unsigned trace_thin_probe(Trace *trace, unsigned probe)
{
    Point usual = {.figures = {[FIGURE_RATE] = trace_mean(trace, probe, FIGURE_RATE),
                               [FIGURE_VALUE] = trace_mean(trace, probe, FIGURE_VALUE)}};
    unsigned last = 0;
    for (unsigned i = 1; i < trace_moments(trace); i++) {
        Point *kept = trace_point(trace, last, probe), *next = trace_point(trace, i, probe);
        if (floor(kept->at / trace->width) == floor(next->at / trace->width))
            point_absorb(kept, next, &usual);
        else
            *trace_point(trace, ++last, probe) = *next;
    }
    return last + 1;
}

void trace_even(Trace *trace)
{
    if (trace->width == 0)
        return;
    unsigned moments = 0;
    for (unsigned probe = 0; probe < trace->probes; probe++)
        moments = trace_thin_probe(trace, probe);
    g_array_set_size(trace->points, moments * trace->probes);
    trace->edition++;
}

/* Widths double, so that each new bucket is made of whole older ones. */
static void trace_make_room(Trace *trace, double at)
{
    unsigned most = MIN(MAX_POINTS / trace->probes, MAX_MOMENTS);
    if (trace_moments(trace) < most)
        return;
    trace->width = MAX(trace->width, (double)SNAPSHOT_INTERVAL / SECOND);
    while (at / trace->width > 0.75 * most)
        trace->width *= 2;
    trace_even(trace);
}

static double grained(double value)
{
    return round(value * GRAIN) / GRAIN;
}

void trace_add(Trace *trace, Duration elapsed, const GArray *figures)
{
    if (trace->probes == 0 || !figures || figures->len != trace->probes)
        return;
    double at = floor((double)elapsed / MILLISECOND) / 1000;
    if (trace->points->len > 0 &&
        at < trace_point(trace, trace_moments(trace) - 1, 0)->at + MIN_GAP)
        return;
    trace_make_room(trace, at);
    for (unsigned probe = 0; probe < trace->probes; probe++) {
        const ProbeFigures *shown = &g_array_index(figures, ProbeFigures, probe);
        Point point = {probe,
                       at,
                       {grained(shown->rate), grained(shown->success), grained(shown->p50 / SECOND),
                        grained(shown->p95 / SECOND), grained(shown->max / SECOND), shown->value,
                        (double)shown->inflight}};
        g_array_append_val(trace->points, point);
    }
}

static void series_add_figure(json_t *series, const GPtrArray *points, Figure figure)
{
    g_autoptr(json_t) values = json_array();
    bool any = false;
    PTR_ARRAY_FOREACH (const Point, point, points) {
        json_t *value = json_real(point->figures[figure]);
        any |= value != NULL;
        json_array_append_new(values, value ?: json_null());
    }
    if (any)
        json_object_set(series, figure_names[figure], values);
}

json_t *series_from_points(const json_t *probes, const GArray *points)
{
    json_t *all = json_object();
    for (size_t i = 0; i < json_array_size(probes); i++) {
        const json_t *probe = json_array_get(probes, i);
        g_autoptr(GPtrArray) own = g_ptr_array_new();
        json_t *at = json_array();
        ARRAY_FOREACH (Point, point, points)
            if (point->probe == i && json_array_append_new(at, json_real(point->at)) == 0)
                g_ptr_array_add(own, point);
        json_t *series = json_pack("{ss so}", "kind", message_text(probe, "kind"), "at", at);
        for (Figure figure = 0; figure < FIGURE_COUNT; figure++)
            series_add_figure(series, own, figure);
        json_object_set_new(all, message_text(probe, "name"), series);
    }
    return all;
}
