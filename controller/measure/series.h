/* A probe's requests on one host: those outstanding, and the rest in the order in which they
 * started. */
#pragma once

#include "controller/measure/window.h"

typedef struct Series Series;

/* The first request is planned for `first`. */
Series *series_new(const NamedProbe *probe, unsigned host, Instant first);
void series_free(Series *series);

unsigned series_host(const Series *series);

/* For a probe that an agent reports: all that began before `complete` is known, and no request is
 * taken to have lasted beyond that. */
void series_hear(Series *series, Instant complete);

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

/* Finds the oldest outstanding request from serial `*cursor` on, if it is older than `age`, and
 * moves the cursor past it. */
bool series_next_overdue(const Series *series, uint64_t *cursor, Duration age, Instant now,
                         Observation *found);
