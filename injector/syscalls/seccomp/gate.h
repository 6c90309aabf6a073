/* Answers a filter's trapped calls, on a thread of its own. It lasts as long as the process. */
#pragma once

#include "injector/syscalls/seccomp/screen.h"

typedef struct Gate Gate;

/* `bell` is an eventfd, which it rings when gate_release is due earlier than that last said. */
Gate *gate_new(int bell);

/* Starts to answer. Nothing is judged until the command's exec has cut `command`. */
void gate_start(Gate *gate, int listener, int command);

/* Takes both, at most once. Until then every call passes. */
void gate_arm(Gate *gate, Trap *trap, Screen *screen);

/* Ends the fault for good. */
void gate_disarm(Gate *gate);

/* Lets the held calls go on that are due, or `all`. Returns when it must be called again. */
Instant gate_release(Gate *gate, bool all);
