/* Commands about every host within a wide reach. Each blocks, and returns a digest, in which a
 * failure of one part is a `problem` and keeps no other part from being done. NULL only if nothing
 * could be done.
 *
 * With a standing fleet, all but `doctor` and `list` cover the controller's own host as well.
 * `here` is then false if the user has no right to its agent. */
#pragma once

#include "controller/fleet/fleet.h"

json_t *fleet_status(const Reach *reach, GError **error);

/* `run` is an id, or the start of only one. */
json_t *fleet_stop(const Reach *reach, const char *run, GError **error);

#define NOTE_MAX_CHARACTERS 2000

typedef struct {
    const char *run;  /* an id, or the start of only one */
    const char *verb; /* "approve", "decline" or "note" */
    const char *user;
    const char *text; /* the note; or the question that is answered, or NULL for the oldest */
} Telling;

/* Passes it to a run under way, with any reach. Returns {run}, with the `question` of an approval.
 * `*unknown` is set if no host that answered has that run. */
json_t *fleet_tell(const Reach *reach, const Telling *telling, bool *unknown, GError **error);

/* Adds the note to the history, for a run that is over. Returns {run}. */
json_t *telling_note_afterwards(const Telling *telling, GError **error);

/* The halt of this host, that of the others and the latch wait for none of each other. If the list
 * of hosts is faulty, it goes to those that can be read, and to this host. */
json_t *fleet_halt(const Reach *reach);
json_t *fleet_resume(const Reach *reach, GError **error);

/* `settle`, unless NULL, is a run whose rollback was done by hand. */
json_t *fleet_recover(const Reach *reach, const char *settle, GError **error);
json_t *fleet_doctor(const Reach *reach, GError **error);

/* Of this host alone, if the reach is not wide. */
json_t *fleet_list(const Reach *reach, GError **error);

/* This host's reply to `recover`. Also removes the cgroups that killed controllers made for their
 * commands, and lists them under `undone`, or `left`. */
json_t *host_recover(const char *policy, GError **error);
