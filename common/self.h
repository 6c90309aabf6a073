/* Squall's own child processes, which are re-executions of the binary. */
#pragma once

#include <spawn.h>

#define SELF_MAX_DESCRIPTORS 6

/* It starts with no signal blocked or ignored. */
#define SELF_FRESH_SIGNALS (POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF)

typedef struct {
    const char *const *argv;
    char *const *environment; /* NULL for this process's */
    short flags;              /* POSIX_SPAWN_SETSID, POSIX_SPAWN_SETPGROUP, SELF_FRESH_SIGNALS */

    /* All that it gets, each under the number of its place. -1 stands for /dev/null. */
    int descriptors[SELF_MAX_DESCRIPTORS];
    int count;
} SelfLaunch;

/* Starts it in the root folder. Returns its pidfd and sets `pid`, which may be NULL; or returns -1
 * with errno set, and leaves no process. */
int self_spawn(const SelfLaunch *launch, pid_t *pid);
