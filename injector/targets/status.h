/* What /proc/ID/status says of a thread. Unlike `stat`, it is read without waiting for an exec. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

/* All 0 for a thread that is gone. */
typedef struct {
    char state; /* the kernel's letter */
    pid_t process, parent, tracer;
    int threads;
    uint64_t pending, blocked, ignored, caught; /* signal N is bit N - 1 */
} ThreadStatus;

ThreadStatus thread_status(pid_t thread);
