/* The one thread that traces, for all faults. */
#pragma once

#include "injector/fault.h"
#include "injector/syscalls/ptrace/muster.h"

/* Worker. The injector's tracer, which is started if need be. Give it up with tracer_release. */
Tracer *tracer_acquire(Injector *injector, GError **error);

/* Worker. The caller's watch must have been dismissed. Lets go of the threads that no other fault
 * needs, without waiting for any that is stuck in the kernel. */
void tracer_release(Injector *injector);

/* Worker. Has the tracing thread do the job and then review held calls, and waits for that. */
typedef void (*TracerJob)(Muster *muster, void *context);
void tracer_run(Tracer *tracer, TracerJob job, void *context);

/* Any thread. Has held calls reviewed, and does not wait. */
void tracer_wake(Tracer *tracer);
