/* The scores that a run's measurements suggest. docs/fmea.md gives the rule. */
#pragma once

#include <stdbool.h>

#include "common/cleanup.h"

/* Zeroed, it proposes nothing. A measure is NAN if the run has none. */
typedef struct {
    int severity, detection; /* 1 to 10, or 0 for none */
    double lost;             /* the share of a KPI's successes that the worst step cost */
    double slowdown;         /* its p95 in the worst step, as a multiple of that before */
    double shown_after;      /* seconds from the first fault until a KPI showed it */
} Proposal;

/* `run` is from source_reader_find, and `points` holds its Point. */
Proposal proposal_make(const json_t *run, const GArray *points, bool broke);

/* What it rests on, in one line; empty if nothing was measured. */
char *proposal_describe(const Proposal *proposal);
