/* An experiment's `schedule`: the times at which it is due. It never changes once it is loaded, and
 * threads may share it. */
#pragma once

#include "common/blackout.h"

typedef struct Timetable Timetable;

extern const ParamType param_timetable; /* Timetable * */

Timetable *timetable_ref(Timetable *timetable);
void timetable_unref(Timetable *timetable);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Timetable, timetable_unref)

/* "0 9 * * mon-fri Europe/Berlin, jitter 10m". Two with the same text give the same times. */
const char *timetable_text(const Timetable *timetable);
GTimeZone *timetable_zone(const Timetable *timetable);

/* The first time after `after` at which the experiment `name` is due, in seconds since 1970. What
 * is random in it depends only on the name and the slot. */
int64_t timetable_next(const Timetable *timetable, const char *name, int64_t after);

/* The keys of a schedule that is a map. */
extern const Param timetable_params[];
