/* How a run gets into the history. */
#pragma once

#include "controller/history/history.h"
#include "controller/history/recorder.h"
#include "controller/history/trace.h"

#define DOSSIER_VERSION 1

/* The members of a dossier that are known before the run, with `reach`, and `probes`:
 * [{name, kind}]. */
json_t *setup_describe(const Experiment *experiment, const Provenance *provenance);

/* A dossier but for its timeline and series: `setup` with `state`, and the count of hosts. */
json_t *record_make(json_t *setup, json_t *state);

/* Makes a dossier of a record. Takes `timeline`. Without `points` it has no series. */
void dossier_complete(json_t *dossier, json_t *timeline, const GArray *points);

typedef struct {
    json_t *record;
    json_t *entries; /* of the timeline, since the last update that was stored */
    GArray *points;  /* Point: the same */
    bool thinned;    /* these points replace all others */
} Update;

/* All or nothing. `number` is 0 at first, and is set once the run is stored. If the file has lost
 * the run, it fails and makes `number` 0 again. The run counts as alive until the history is
 * closed. */
bool history_update(History *history, const Update *update, int64_t *number, GError **error);

/* Drops runs that are past either limit, but none that is alive, and not run `spared`. It stops
 * after a fraction of a second, and leaves the rest for the next time. */
bool history_prune(History *history, Duration keep_for, int64_t keep_runs, int64_t spared,
                   GError **error);
