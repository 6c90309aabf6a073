/* What a target's calls to one peer came to, from samples that each stand for some of them. */
#pragma once

#include "injector/calls/dialogues.h"

/* Starts zeroed. */
typedef struct {
    uint64_t calls, failures;
    GArray *timings; /* of the calls that were answered */
    bool sampled;    /* some sample stood for several */
} Usage;

void usage_count(Usage *usage, const CallSample *call);
void usage_time(Usage *usage, Duration latency, uint32_t weight);
void usage_merge(Usage *usage, const Usage *part);
void usage_clear(Usage *usage);

/* Sets `calls`, `rate`, `failures`, `p50`, `p95`, `p99` and `max`. */
void usage_describe(Usage *usage, double seconds, json_t *members);
