/* The state machine of one run. It acts through a World, and is told here what happened. */
#pragma once

#include "controller/model/model.h"
#include "controller/run.h"
#include "controller/runner/world.h"

typedef struct Runner Runner;

/* The runner borrows all of it. */
typedef struct {
    const Experiment *experiment;
    const RunOptions *options;
    const World *world;
    const Policy *policy;
    const Roster *roster;
    const char *store; /* its id */
    const char *id;
    int64_t seed;
    GHashTable *command_cgroups; /* by Step: where its command waits, if that is the target */
} RunnerSetup;

Runner *runner_new(const RunnerSetup *setup);
void runner_start(Runner *runner);

/* Once this is true, the calls below are ignored. */
bool runner_is_done(const Runner *runner);

/* Frees the runner, and hands over what it found. */
Result *runner_finish(Runner *runner);

void runner_on_timer(Runner *runner);
/* `cause` is why the signal was sent, or empty if that is not known. */
void runner_on_signal(Runner *runner, int number, const char *cause);

/* `hello` is the agent's reply to it. */
void runner_on_connected(Runner *runner, const Host *host, const json_t *hello);
void runner_on_message(Runner *runner, const Host *host, const json_t *message);

/* The connection ended, or could not be made. */
void runner_on_lost(Runner *runner, const Host *host, const GError *error);

/* `error` is that of record_change, or NULL. */
void runner_on_recorded(Runner *runner, const GError *error);

/* To the oldest approval that is awaited. */
void runner_on_answer(Runner *runner, bool yes, const char *user);

/* As ProbeHandlers, for the probe of that index. */
void runner_on_request(Runner *runner, unsigned probe, uint64_t serial, Instant planned);
void runner_on_sample(Runner *runner, unsigned probe, const Sample *sample);

/* Asks the agent about that probe's target, unless it is being asked. Leads to probe_located. */
void runner_locate(Runner *runner, unsigned probe);

/* `status` is as from waitpid. */
void runner_on_exit(Runner *runner, unsigned task, int status);
