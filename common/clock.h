/* Time, in nanoseconds. */
#pragma once

#include <stdint.h>
#include <time.h>

typedef int64_t Duration;
typedef int64_t Instant; /* on CLOCK_MONOTONIC, which BPF programs read too */

#define MICROSECOND INT64_C(1000)
#define MILLISECOND (1000 * MICROSECOND)
#define SECOND (1000 * MILLISECOND)
#define MINUTE (60 * SECOND)
#define HOUR (60 * MINUTE)
#define NEVER INT64_MAX

static inline Instant clock_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * SECOND + now.tv_nsec;
}
