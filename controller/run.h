/* Runs an experiment on this host, or on those that it names. */
#pragma once

#include <signal.h>

#include "controller/experiment.h"
#include "controller/fleet/fleet.h"
#include "controller/observer.h"

typedef struct {
    Reach reach;
    bool dry_run;
    bool yes;    /* `--yes`: a fault on the whole host needs no abort rule */
    bool seeded; /* `--seed`: it takes the place of the file's */
    int64_t seed;
    const char *id; /* from run_id_new */
    int cause_fd;   /* 0, or a file in which the parent says why, before it sends a signal */
    Observer observers[3];
} RunOptions;

/* The signals that end a run. */
sigset_t endings_list(void);

char *run_id_new(void);

/* Returns when the run is over and undone, with a result for every outcome. Starts the agent if
 * none runs, as a re-execution of this program. Meanwhile SIGINT, SIGTERM and SIGHUP abort the run,
 * so other threads should block them. SIGPIPE stays ignored afterwards. */
Result *experiment_run(const Experiment *experiment, const RunOptions *options);
