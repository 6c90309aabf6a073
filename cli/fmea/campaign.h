/* `squall fmea --run`: a ranking's experiments, one after another. */
#pragma once

#include "cli/command.h"
#include "controller/fmea/ranking.h"
#include "controller/verdict.h"

typedef struct {
    json_t *runs; /* [{experiment, id, verdict, reason}]; one that was not reached is "skipped" */
    Verdict verdict; /* what stopped it; else the highest */
} Campaign;

/* Shows each run on stderr. Fails if a file is not fit to run, and then starts none; or if the
 * history lacks the outcome of a run, so that an earlier one would pass for the latest. */
bool campaign_run(Campaign *campaign, const Ranking *ranking, const Options *options,
                  GError **error);
