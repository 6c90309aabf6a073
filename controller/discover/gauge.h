/* Measures the URL of `--probe` during a watch. */
#pragma once

#include "probes/probe.h"

typedef struct Gauge Gauge;

/* Sends nothing. Fails with ERROR_INVALID if a probe could not have that URL. */
bool gauge_check_url(const char *url, GError **error);

/* `inside` is the target in whose network namespace it sends, or NULL. */
Gauge *gauge_new(Loop *loop, const char *url, json_t *inside, GError **error);
void gauge_free(Gauge *gauge);

/* Borrowed. */
Probe *gauge_probe(const Gauge *gauge);

/* {requests, failures, p95, failure}: the latency is of the successes, and the failure is the last.
 * Either may be null. */
json_t *gauge_to_json(const Gauge *gauge);
