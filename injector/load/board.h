/* The memory that the agent shares with a load worker: orders one way, measurements the other. It
 * lasts as long as the fault, and so adds up the work of one worker after another. */
#pragma once

#include <limits.h>
#include <stdatomic.h>

#include "common/policy.h"

/* The worker's descriptors. The file is there only for the disk faults. */
enum { LOAD_BOARD_FD = 3, LOAD_FILE_FD, LOAD_FIRST_UNUSED_FD };

typedef enum { JOB_CPU, JOB_MEMORY, JOB_DISK_LOAD, JOB_DISK_FILL } Job;
typedef enum { ACCESS_WRITE, ACCESS_READ, ACCESS_BOTH } Access;

/* The keys of all four kinds. Each has rows for its own. */
typedef struct {
    Ramp load, cores; /* no cores stands for all */
    Amount size;
    Ramp rate; /* none stands for as fast as it goes */
    int64_t block;
    Access mode;
} Order;

typedef enum { SHIFT_STARTING, SHIFT_READY, SHIFT_WORKING, SHIFT_DISMISSED } Shift;

/* What kept a worker from taking more. */
typedef enum { BOUND_HOST_MEMORY = 1, BOUND_CGROUP_MEMORY = 2, BOUND_DISK = 4 } Bound;

typedef struct {
    /* Set before a worker starts. */
    pid_t agent;
    Job job;
    Order order;
    Floors floors;
    char memory_cgroup[PATH_MAX]; /* its folder, or empty */

    /* The agent's, but for the step to SHIFT_READY. */
    _Atomic Shift shift;
    _Atomic Instant until; /* 0 until the fault starts */
    _Atomic double progress;
    atomic_bool idle, ended;

    /* The worker's. */
    _Atomic Instant lapsed;      /* the `until` at which it stopped by itself */
    _Atomic int64_t asked, done; /* CPU time, the most bytes at once, or bytes moved */
    _Atomic int64_t held, read;  /* bytes */
    _Atomic Duration active;     /* time outside the rests of a pulse; for CPU, of all threads */
    atomic_uint threads, bounds; /* the latter is a set of Bound */
    atomic_bool risen;           /* a hoard has reached its first level, or a floor */
    char failure[256];           /* to be read once it has exited */
} Board;
