/* Times at which no fault may be in place, as people write them: "Fri 16:00 to Mon 08:00 UTC",
 * "Mon-Fri 22:00-06:00 Europe/Berlin", "2031-12-24 to 2031-12-26 UTC". */
#pragma once

#include "common/params.h"

typedef struct {
    char *text;
    GTimeZone *zone;
    unsigned days; /* those on which it begins, with bit 0 for Monday; 0 if it is dated */

    /* Seconds on the zone's clocks: from the start of such a day, or of 1970 if it is dated. */
    int64_t from, to;
} Blackout;

extern const ParamType param_blackout;

/* In seconds since 1970. `to` is the first that is no longer in it. */
typedef struct {
    int64_t from, to;
} Period;

/* Whether the window holds `start`, or begins less than `length` after it. If so, `met` is the
 * first occurrence that does. */
bool blackout_meets(const Blackout *blackout, int64_t start, Duration length, Period *met);

/* "Mon 2031-01-06 08:00 CET" */
char *blackout_format_time(const Blackout *blackout, int64_t time);
