/* The agent's hold on a scout, from `probe` until the run ends. */
#pragma once

#include "agent/run.h"

/* Serves `probe`. */
void patrol_begin(AgentRun *run, Request *request, const json_t *message);

/* Kills all of the run's scouts, and waits for none. */
void patrols_end(AgentRun *run);
