/* One system call fault, as each of its means applies it to a call that has been stopped. */
#pragma once

#include <stdatomic.h>

#include "injector/delay.h"
#include "injector/kinds.h"
#include "injector/syscalls/calls.h"

typedef enum { MEANS_CHEAPEST, MEANS_PTRACE } MeansChoice;

/* Those of both kinds. */
typedef struct {
    GArray *calls; /* CallChoice */
    char *path;
    Ramp chance;
    int64_t first;
    MeansChoice means;
    int error;   /* of syscall.error; else 0 */
    Delay delay; /* of syscall.delay */
} SyscallSettings;

/* Above any process id that the kernel gives out. */
#define PID_LIMIT (1 << 22)

/* In memory that another process can share. The agent's loop writes the first two. */
typedef struct {
    _Atomic Instant until; /* it strikes before then: 0 before its start, at rest, and after */
    _Atomic double progress;
    _Atomic uint64_t elsewhere; /* chosen calls that were on another file */
    _Atomic uint64_t matched, affected;

    /* By process id, from the agent's worker to a keeper. Only pages in use take up memory. */
    atomic_bool protected[PID_LIMIT];
} Gauge;

/* Only one thread may judge with it. */
typedef struct {
    FaultSpec *spec;
    const SyscallSettings *settings;
    CallSet set;
    char *real_path; /* `path` as the target's kernel spells it, or NULL */
    uint64_t seed;
    GRand *random;
    int gauge_fd;
    Gauge *gauge;
} Trap;

/* Takes a reference to `spec`. `gauge_fd` is another trap's, which this one takes over and shares;
 * or -1 for a new one. */
Trap *trap_new(FaultSpec *spec, const char *real_path, uint64_t seed, int gauge_fd, GError **error);
void trap_free(Trap *trap);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Trap, trap_free)

/* A call of the native architecture, on its way in. */
typedef struct {
    pid_t thread;
    int number;
    uint64_t arguments[6];
} SystemCall;

typedef struct {
    int error;      /* it is to fail with this, and not be made; or 0 */
    Duration delay; /* it is to wait so long first, unless the trap stops striking */
} Sentence;

/* Counts the call, and sets `*sentence` if the fault strikes it. Costs next to nothing for a call
 * that is not chosen. With `failing`, another fault fails it, so this one only adds a delay. */
bool trap_judge(Trap *trap, const SystemCall *call, bool failing, Sentence *sentence);

static inline bool trap_strikes(const Trap *trap, Instant now)
{
    return now < trap->gauge->until;
}
