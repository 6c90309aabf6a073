/* The calls that the kernel ends with EINTR even when no handler runs. Tracing causes that in two
 * ways: by stopping a thread, and because a traced thread is woken by signals that it ignores. */
#pragma once

#include "injector/syscalls/trap.h"

/* One thread's. */
typedef struct {
    bool repeating; /* its last call is being made again */
    Instant since;  /* when it was first made, or first seen */
} Wait;

/* Whether it is one of those, and has done nothing if it returns EINTR. */
bool wait_is_fragile(const SystemCall *call);

/* For a stopped thread whose call has returned EINTR: hides that, if it is safe to. */
void wait_mend(Wait *wait, const SystemCall *call);
