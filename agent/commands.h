/* The requests about the host as a whole. Each answers `request`, now or later. */
#pragma once

#include "agent/outlet.h"
#include "agent/site.h"

typedef void (*HostCommand)(Site *site, Request *request, const json_t *message);

/* NULL if `type` is not one of them. */
HostCommand host_command_find(const char *type);
