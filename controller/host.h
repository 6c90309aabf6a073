/* Requests about this host, for commands that run no experiment. Each starts the agent if none
 * runs, and blocks until it answers. `policy` is the `--policy` flag, or NULL. Without the right to
 * reach the agent they fail with ERROR_REFUSED. */
#pragma once

#include "common/cleanup.h"
#include "common/error.h"

/* Sends a request of docs/protocol.md, and returns the reply. `run` is for those that take one, and
 * otherwise NULL. A reply that carries an error is a failure. */
json_t *host_request(const char *policy, const char *type, const char *run, GError **error);

/* The reply to `recover`. Also removes the cgroups that killed controllers made for their commands,
 * and lists them under `undone`, or `left`. */
json_t *host_recover(const char *policy, GError **error);
