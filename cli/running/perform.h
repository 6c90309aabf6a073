/* What `run`, `inject` and `check` share: loading an experiment, and running it in view. */
#pragma once

#include "cli/command.h"
#include "controller/run.h"

/* Reads the file, with the variables of `--set`. */
Experiment *experiment_read(const char *path, const Options *options, GError **error);

/* Checks its `hosts` against the inventory or the fleet, if there is one, and contacts none. That
 * is read into `*roster` when first needed, for the caller to free. */
bool experiment_check_hosts(const Experiment *experiment, const Options *options, Roster **roster,
                            GError **error);

/* Runs it as the flags ask. */
Result *experiment_observe(const Experiment *experiment, const Options *options, Observer observer);

/* Runs it with progress on stderr, prints the result, and returns the exit status. */
int experiment_perform(const Experiment *experiment, const Invocation *invocation);

/* Returns the exit status. `aside` keeps it off stdout, which then belongs to the user's command.
 */
int result_print(const Result *result, bool json, bool aside);
