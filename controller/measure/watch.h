/* An abort rule, on a window that slides over requests as their outcomes become known. */
#pragma once

#include "controller/measure/series.h"

typedef struct Watch Watch;

/* Borrows `series`. */
Watch *watch_new(const Condition *condition, double limit, const Series *series);
void watch_free(Watch *watch);

const Condition *watch_condition(const Watch *watch);

void watch_add(Watch *watch, uint64_t serial, const Observation *observation, Instant now);

/* Whether the rule trips now. */
bool watch_judge(Watch *watch, Instant now);

/* Whether it has data, and that is on the healthy side. */
bool watch_is_calm(const Watch *watch);

/* The reading that tripped it, or else the nearest to that. Leaves the phase unset. */
CheckResult watch_report(const Watch *watch);
