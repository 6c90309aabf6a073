/* The agent's watch over the calls of one probe, from `observe` until the run ends. */
#pragma once

#include "agent/run.h"

/* Serves `observe`. */
void vigil_begin(AgentRun *run, Request *request, const json_t *message);

/* Ends all of the run's, and queues their removal on the worker. */
void vigils_end(AgentRun *run);
