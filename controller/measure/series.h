/* One probe's requests: those outstanding, and the rest in the order in which they started. */
#pragma once

#include "controller/measure/window.h"

typedef struct Series Series;

/* The first request is planned for `first`. */
Series *series_new(const NamedProbe *probe, Instant first);
void series_free(Series *series);

void series_begin(Series *series, uint64_t serial, Instant planned);

/* Returns the sample as conditions see it, until the next series_release; or NULL if the request
 * was given up on. */
const Observation *series_finish(Series *series, const Sample *sample);

/* Squall has just been held up, which is no fault of the requests that are outstanding. */
void series_stall(Series *series, Duration length);

/* Gives up on a probe that owes a sample long past its timeout. Returns the gap, likewise, or NULL.
 * Call it until it does. */
const Observation *series_expire(Series *series, Instant now);

/* The next request, once it and all before it have ended; else NULL. Valid until the next call. */
const Observation *series_release(Series *series);

/* Every request that is planned before this has been released. */
Instant series_frontier(const Series *series);

uint64_t series_inflight(const Series *series);

/* Of all that are outstanding, in sum. */
Duration series_total_age(const Series *series, Instant now);

/* Finds the oldest outstanding request from serial `*cursor` on, if it started before `before`, and
 * moves the cursor past it. */
bool series_next_overdue(const Series *series, uint64_t *cursor, Instant before, Instant now,
                         Observation *found);
