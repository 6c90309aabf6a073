/* Follows a run, and keeps its dossier: in memory, and in the history. It never blocks the run. */
#pragma once

#include "controller/experiment.h"
#include "controller/observer.h"
#include "controller/settings.h"

/* Borrowed until the recorder is freed. */
typedef struct {
    const char *id;
    const char *user;        /* who started it */
    const char *origin;      /* "command", "schedule", "api" or "fmea" */
    const char *path;        /* of the file, or NULL */
    const char *const *sets; /* the `--set` flags; ends with NULL, or is NULL */
    const char *reach;       /* from reach_identify, or NULL */
} Provenance;

typedef struct Recorder Recorder;

Recorder *recorder_new(const Experiment *experiment, const Provenance *provenance,
                       const Settings *settings);
Observer recorder_observer(Recorder *recorder);

/* Waits a bounded time for the history. If that could not be written, says so in the result's
 * warnings. Frees the recorder, and returns the dossier. */
json_t *recorder_finish(Recorder *recorder, Result *result);
