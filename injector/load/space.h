/* How full memory or a file system is, and how much more the floors let a fault take. */
#pragma once

#include "injector/load/board.h"

/* In bytes. */
typedef struct {
    int64_t total, used;
    int64_t room; /* negative once the floor is broken */
    Bound bound;  /* what sets `room` */
    bool limited; /* `total` is a cgroup's limit */
    bool in_memory;
} Space;

/* Whether this folder is a cgroup, of v1 or v2, with the memory controller. */
bool cgroup_counts_memory(const char *folder);

/* `total` and `used` are those of the lowest limit at or above `cgroup`, a folder that may be
 * empty, or else the host's. `room` respects every limit, and the host's floor. */
bool space_of_memory(const char *cgroup, Floor floor, Space *space, GError **error);

/* Of the file system that holds `file`. The `room` of a tmpfs is bounded by memory too. */
bool space_of_disk(int file, const char *cgroup, const Floors *floors, Space *space,
                   GError **error);

/* The bytes that a holder of `held` should have, floors aside. A share is the level to which the
 * whole is filled. */
int64_t space_wanted(const Space *space, Amount size, double progress, int64_t held);
