/* The figures of a run's probes over time, in bounded space. */
#pragma once

#include "controller/observer.h"

typedef enum {
    FIGURE_RATE,
    FIGURE_SUCCESS,
    FIGURE_P50,
    FIGURE_P95,
    FIGURE_MAX,
    FIGURE_VALUE,
    FIGURE_INFLIGHT,
    FIGURE_COUNT,
} Figure;

/* Times are in seconds, and a figure with no data is NAN. */
typedef struct {
    unsigned probe;
    double at;
    double figures[FIGURE_COUNT];
} Point;

typedef struct {
    GArray *points; /* Point: for each moment, one for each probe */
    unsigned probes;
    double width;     /* to which it was last thinned, or 0 */
    unsigned edition; /* rises when points that were there have changed */
} Trace;

Trace trace_make(unsigned probes);

/* Takes ProbeFigures. The newest points are always fine: a full trace thins what it has. */
void trace_add(Trace *trace, Duration elapsed, const GArray *figures);

/* Thins the newest points as much as the rest. */
void trace_even(Trace *trace);

/* A dossier's `series`. `probes` is an array of {name, kind}. */
json_t *series_from_points(const json_t *probes, const GArray *points);
