/* Reaches sockets in the processes that hold them. */
#pragma once

#include "injector/targets/process.h"

typedef struct {
    Process process;
    int fd;
    ino_t inode;
} Holder;

/* A Holder for each of the set of `inodes` that one of `processes` has, but for spared ones. */
GArray *holders_find(const GArray *processes, GHashTable *inodes);

/* Calls `use` with a descriptor of the socket, perhaps on another thread. False if it is gone. */
bool holder_borrow(const Holder *holder, void (*use)(void *context, int socket), void *context);
