/* The five fields of a cron line. It knows nothing of zones: a reading is what a wall clock shows,
 * in seconds from the start of 1970 on that clock. */
#pragma once

#include "common/clock.h"
#include "common/node.h"

typedef enum { CRON_MINUTE, CRON_HOUR, CRON_DAY, CRON_MONTH, CRON_WEEKDAY, CRON_FIELDS } CronField;

typedef struct {
    uint64_t allowed[CRON_FIELDS]; /* a bit for each value; Sunday is 0 */
    bool either_day;               /* the day of the month or that of the week is enough */
} Cron;

/* Refuses a line that matches no date. */
bool cron_parse(Cron *cron, const Node *node, GError **error);

/* The first reading that matches and is later than `after`, or NEVER. */
int64_t cron_next(const Cron *cron, int64_t after);
