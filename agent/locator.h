/* The `locate` request: how many processes a probe's target has, and its network namespace. */
#pragma once

#include "agent/run.h"

void locator_serve(AgentRun *run, Request *request, const json_t *message);
