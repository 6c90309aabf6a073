/* `inject --detach`. The command starts itself again in the background, and waits on a pipe for one
 * JSON object: the run's id once the fault is active, or else its result. */
#pragma once

#include "cli/running/perform.h"

/* The hidden flag that makes a process the one in the background. */
#define FLAG_ANNOUNCE_FD                                                                           \
    {                                                                                              \
        "announce_fd", &param_integer, .offset = offsetof(Options, announce_fd)                    \
    }

/* Plays either part, and returns the exit status. */
int experiment_detach(const Experiment *experiment, const Invocation *invocation);
