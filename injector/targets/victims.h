/* Which of a target's processes a process fault strikes. */
#pragma once

#include "injector/targets/selection.h"

typedef struct {
    enum { COUNT_ABSENT, COUNT_NUMBER, COUNT_SHARE, COUNT_ALL } form;
    double value;
} VictimCount;

extern const ParamType param_victim_count; /* VictimCount, from `2`, `25%` or `all` */

/* The processes that may be struck, or only the main one: Process. Refuses, with the reason, if
 * there is none. */
GArray *victims_eligible(const Selection *selection, bool main_only, GError **error);

/* Leaves `count` of the processes, or one if it is absent, by rising id. The same processes and
 * seed give the same draw. Refuses a share that rounds down to none, and more than there are. */
bool victims_draw(GArray *processes, VictimCount count, uint64_t seed, GError **error);
