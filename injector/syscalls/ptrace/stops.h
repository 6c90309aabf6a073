/* What is done with a traced thread each time that it stops. */
#pragma once

#include "injector/syscalls/ptrace/muster.h"

/* Acts on a status from `wait`. If it holds a call, returns when to review it; else NEVER. */
Instant stops_handle(Muster *muster, pid_t thread, int status);

/* Lets the held calls go on that have waited enough, or whose faults no longer strike. Returns when
 * to do so again. */
Instant stops_review(Muster *muster);

/* Whether a thread would notice if the tracer vanished now. */
bool stops_are_pending(const Muster *muster);
