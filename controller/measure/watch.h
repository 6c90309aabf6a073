/* An abort rule, on a window that slides over requests as their outcomes become known. */
#pragma once

#include "controller/measure/contrast.h"
#include "controller/measure/series.h"

typedef struct Watch Watch;

/* `sides` has a Side for each of the probe's hosts. */
Watch *watch_new(const Condition *condition, double limit, const GByteArray *sides);
void watch_free(Watch *watch);

const Condition *watch_condition(const Watch *watch);

void watch_add(Watch *watch, uint64_t serial, const Observation *observation, Instant now);

/* Whether a fault is active on that host. */
void watch_mark(Watch *watch, unsigned host, bool struck, Instant now);

/* Whether the rule trips now. `series` is that of the host that was last heard of. */
bool watch_judge(Watch *watch, const Series *series, Instant now);

/* Whether it has data, and that is on the healthy side. */
bool watch_is_calm(const Watch *watch);

/* The reading that tripped it, or else the nearest to that. Leaves the phase unset. */
CheckResult watch_report(const Watch *watch);
