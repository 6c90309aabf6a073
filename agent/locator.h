/* The `locate` request: how many processes a probe's target has, and its network namespace. */
#pragma once

#include "agent/run.h"

void locator_serve(AgentRun *run, Request *request, const json_t *message);

typedef struct Locator Locator;
Locator *locator_new(json_t *target, GError **error);

/* Blocks. Returns the members of the reply to `locate`. */
json_t *locator_look(Locator *locator, GError **error);
