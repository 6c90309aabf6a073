/* The programs of `run` steps that have `hosts`. */
#pragma once

#include "agent/run.h"

/* Serves `execute`. */
void execution_serve(AgentRun *run, Request *request, const json_t *message);

/* Stops the program with that number. False if there never was one. */
bool execution_stop_numbered(AgentRun *run, json_int_t number);

/* Stops the run's programs; those of its rollback only if `rollback_too`. Each counts as lingering
 * until it has died or is given up. */
void executions_stop(AgentRun *run, bool rollback_too);
