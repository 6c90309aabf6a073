/* Starts this host's agent on demand. */
#pragma once

#include "common/error.h"
#include "common/loop.h"

typedef struct AgentProcess AgentProcess;

/* Called once: when the agent listens or has found another that does, or with why it cannot. It
 * may free the process. */
typedef void (*AgentStarted)(void *context, const GError *error);

/* `policy` is the `--policy` flag, or NULL. */
AgentProcess *agent_process_start(Loop *loop, const char *policy, AgentStarted on_started,
                                  void *context, GError **error);

/* The agent lives on while it has clients. Until this call, it is reaped when it exits. */
void agent_process_free(AgentProcess *process);
