/* Starts a shelf's experiments at the times that they ask for. */
#pragma once

#include "controller/serve/launcher.h"

typedef struct Scheduler Scheduler;

/* Borrows its arguments. It refreshes the shelf, and keeps its slow work off the loop. It opens the
 * shared record by itself. */
Scheduler *scheduler_new(Loop *loop, Shelf *shelf, Launcher *launcher, const Reach *reach,
                         GError **error);

/* What agenda_describe gives, and `leader`: whether this controller leads any schedule. It tells of
 * the record as last read, and does not block. */
json_t *scheduler_describe(const Scheduler *scheduler);

/* Schedules an experiment again that was suspended after an abort. `done` is called on the loop. */
void scheduler_resume(Scheduler *scheduler, const char *name,
                      void (*done)(void *context, const GError *error), void *context);

/* Starts no more, and gives up the leadership. Free it once the launcher is idle. */
void scheduler_stop(Scheduler *scheduler);

/* Records how its last runs ended. To wait for that it runs the loop, so call it from outside the
 * loop, and before the shelf and the launcher are freed. */
void scheduler_free(Scheduler *scheduler);
