/* `squall agent --stdio`: joins standard input and output to this host's agent. */
#pragma once

#include "common/error.h"

/* Starts the agent if none runs, with `policy`, the `--policy` flag. Returns once either side has
 * ended the connection, and fails if that was the agent. Adds no message of its own, but answers
 * the first request with the error if no agent can be had. */
bool relay_run(const char *policy, GError **error);
