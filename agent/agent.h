/* The node agent and its warden, as processes. Each returns an exit status. */
#pragma once

#include <stdbool.h>

typedef struct {
    const char *policy; /* the `--policy` flag, or NULL */
    bool on_demand;     /* started by a command: exits once it has no client */
    const char *join;   /* the `--join` flag: the file of a host of a standing fleet, or NULL */
} AgentOptions;

/* `squall agent`. An agent on demand that finds another serving the state folder exits with 0. */
int agent_main(const AgentOptions *options);

/* `squall warden`, which only the agent starts. */
int warden_main(void);
