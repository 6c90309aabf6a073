/* The agent's watch over the calls of one probe, or its survey of a target, until the run ends. */
#pragma once

#include "agent/run.h"

/* Serves `observe`. */
void vigil_begin(AgentRun *run, Request *request, const json_t *message);

/* Serve `discover` and `findings`. */
void vigil_begin_survey(AgentRun *run, Request *request, const json_t *message);
void vigil_serve_findings(AgentRun *run, Request *request, const json_t *message);

/* Ends all of the run's, and queues their removal on the worker. */
void vigils_end(AgentRun *run);
