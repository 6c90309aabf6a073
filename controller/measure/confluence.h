/* One probe's samples from all of its hosts, and all that listens to them. Abort rules get each as
 * it comes. The rest get them in the order of their starts, which waits for the slowest host. */
#pragma once

#include "controller/measure/track.h"
#include "controller/measure/watch.h"
#include "controller/observer.h"

typedef struct {
    const NamedProbe *probe;
    GByteArray *sides;  /* for each host: SIDE_CONTROL or SIDE_NEITHER */
    GPtrArray *series;  /* Series, for each host */
    Series *latest;     /* the one last heard of */
    GPtrArray *watches; /* Watch, borrowed */
    GPtrArray *spans;   /* Span, borrowed */
    Track *track;       /* borrowed, or NULL */
    Condition shown;    /* a percentile, so that `recent` keeps a histogram */
    Window *recent;
    ProbeFigures totals;

    /* With several hosts. */
    GSequence *ended; /* Observation, by start: those that wait for other hosts */
    Instant frontier;
    Observation *released;
    uint64_t serial;
} Confluence;

/* `sides` is NULL for a probe on one host that is no control. */
Confluence *confluence_new(const NamedProbe *probe, GByteArray *sides, Track *track, Instant first);
void confluence_free(Confluence *confluence);

/* On each host, serials and starts rise. */
void confluence_begin(Confluence *confluence, unsigned host, uint64_t serial, Instant start);
void confluence_finish(Confluence *confluence, unsigned host, const Sample *sample, Instant now);

/* That host's agent has reported all that began before `complete`. */
void confluence_hear(Confluence *confluence, unsigned host, Instant complete);

/* Whether a fault is active on that host. */
void confluence_mark(Confluence *confluence, unsigned host, bool struck, Instant now);

/* Notes silences, and merges what the hosts have sent. */
void confluence_tick(Confluence *confluence, Instant now);

/* Whether an abort rule has tripped. Call it after each confluence_finish. */
bool confluence_judge(Confluence *confluence, Instant now);

/* As series_release and series_frontier, for all hosts together. */
const Observation *confluence_release(Confluence *confluence);
Instant confluence_frontier(const Confluence *confluence);

/* `age` is the time since the probe began. */
ProbeFigures confluence_figures(const Confluence *confluence, Duration age);
