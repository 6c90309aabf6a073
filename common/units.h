/* Numbers with units, as users type and read them. */
#pragma once

#include "common/clock.h"
#include "common/error.h"

/* Each comment gives the base unit, in which values are held. */
typedef enum {
    UNIT_NUMBER,    /* bare */
    UNIT_DURATION,  /* nanoseconds */
    UNIT_SHARE,     /* 0 to 1 */
    UNIT_RATE,      /* per second */
    UNIT_BANDWIDTH, /* bytes per second */
    UNIT_SIZE,      /* bytes */
} Unit;

/* Fails with ERROR_INVALID and the spellings that would work. Only UNIT_NUMBER may be negative.
 * Durations and sizes come out whole. */
bool units_parse(Unit unit, const char *text, double *value, GError **error);

/* Returned by value, so that `units_format(UNIT_SHARE, x).text` needs no freeing. */
typedef struct {
    char text[40];
} UnitText;

/* For people: rounded to about three digits, in a spelling that units_parse accepts. */
UnitText units_format(Unit unit, double value);

/* The same with every digit, to echo a setting or a limit. */
UnitText units_format_exact(Unit unit, double value);

static inline UnitText duration_format(Duration duration)
{
    return units_format(UNIT_DURATION, (double)duration);
}
