/* Times at which no fault may be in place, as people write them: "Fri 16:00 to Mon 08:00 UTC",
 * "Mon-Fri 22:00-06:00 Europe/Berlin", "2031-12-24 to 2031-12-26 UTC". */
#pragma once

#include "common/params.h"

#define HOUR_SECONDS INT64_C(3600)
#define DAY_SECONDS (24 * HOUR_SECONDS)

typedef struct {
    char *text;
    GTimeZone *zone;
    unsigned days; /* those on which it begins, with bit 0 for Monday; 0 if it is dated */

    /* Seconds on the zone's clocks: from the start of such a day, or of 1970 if it is dated. */
    int64_t from, to;
} Blackout;

extern const ParamType param_blackout;

/* As param_blackout parses, but the zone may be left out, and is then NULL. */
bool blackout_read(Blackout *blackout, const Node *node, GError **error);

/* Of one that is not dated. `day` counts from 1970, on the zone's calendar. */
bool blackout_begins_on(const Blackout *blackout, int64_t day);

/* In seconds since 1970. `to` is the first that is no longer in it. */
typedef struct {
    int64_t from, to;
} Period;

/* Whether the window holds `start`, or begins less than `length` after it. If so, `met` is the
 * first occurrence that does. */
bool blackout_meets(const Blackout *blackout, int64_t start, Duration length, Period *met);

/* UTC, or a zone of tzdata. An error has the position of `place`. */
GTimeZone *zone_load(const char *name, const Node *place, GError **error);

/* The seconds by which the zone's clocks are ahead of UTC at that time. */
int64_t zone_offset(GTimeZone *zone, int64_t time);

/* The earliest and the latest moment that a reading of the zone's clocks can mean. They differ in
 * the hour that a change of the clocks repeats or skips. */
Period zone_resolve(GTimeZone *zone, int64_t reading);

/* "Mon 2031-01-06 08:00 CET" */
char *zone_format_time(GTimeZone *zone, int64_t time);
