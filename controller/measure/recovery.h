/* The search for a baseline-long window, after the faults, in which the steady state holds. */
#pragma once

#include "controller/measure/window.h"

typedef struct Recovery Recovery;

/* Looks at windows of `length` that start at `origin` or later. The first that holds should start
 * within `allowed`. */
Recovery *recovery_new(Instant origin, Duration length, Duration allowed);
void recovery_free(Recovery *recovery);

void recovery_require(Recovery *recovery, const Condition *condition, double limit);

/* Takes each probe's requests in the order of their starts. */
void recovery_add(Recovery *recovery, const NamedProbe *probe, const Observation *observation);

/* Judges the windows that end by `frontier`, before which every request has been added. */
void recovery_advance(Recovery *recovery, Instant frontier);

/* Nothing more is done to the service after `floor`. The search ends with a window that holds and
 * starts no earlier, or gives up `allowed` later. */
void recovery_set_floor(Recovery *recovery, Instant floor);
bool recovery_is_over(const Recovery *recovery);

/* From the origin to the start of the first window that held, or -1. */
Duration recovery_time(const Recovery *recovery);

/* Held if a window that started in time did; else as the last of them stood. */
CheckOutcome recovery_outcome_in_time(const Recovery *recovery);

/* Appends a CheckResult for each condition in the last window. Leaves the phase unset. */
void recovery_report(const Recovery *recovery, GArray *checks);
