/* The ways of stopping a system call. A fault takes the first that can do its job. */
#pragma once

#include "injector/fault.h"
#include "injector/syscalls/trap.h"

/* The threads are as for FaultMethods. `state` is what `open` returned. */
typedef struct {
    const char *name; /* for `doctor` */

    /* Worker. Whether this host has it at all. Only the last of the means says why not. */
    bool (*exists)(GError **error);

    /* Worker. Changes nothing. Returns what the plan says of it, with its cost; or NULL if it
     * cannot do this job, which for the last of the means is a refusal with the reason. */
    char *(*offer)(Fault *fault, const Selection *selection, GError **error);

    /* Worker. Once it returns, every call of the target can be judged. Borrows the trap, and leaves
     * nothing in place on failure. */
    void *(*open)(Fault *fault, Trap *trap, const Selection *selection, GError **error);

    /* Loop. The gauge has been written: `turned` if the fault has thereby started, stopped, or
     * begun or ended a rest. Calls that it holds must go on at once if it no longer strikes. */
    void (*notice)(void *state, bool turned);

    /* Worker. Takes in new processes, and fails if the means has broken down. */
    bool (*follow)(void *state, const Selection *selection, GError **error);

    /* Loop; optional. Adds its own notes, and the counts if they are not in the gauge. */
    void (*count)(void *state, FaultCounters *counters);

    /* Worker. Leaves the target as it was, and frees the state. */
    bool (*close)(void *state, GError **error);
} Means;

extern const Means seccomp_means, lsm_means, ptrace_means;

/* What the two kinds share. */
extern const Param syscall_params[];
extern const FaultMethods syscall_methods;
bool syscall_validate(void *settings, const Node *step, GError **error);

/* Follows symbolic links as the first of `processes` would. NULL if the path does not exist yet. */
char *syscall_path_resolve(const char *path, const GArray *processes);
