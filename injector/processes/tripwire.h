/* How the kernel itself ends a pause when no process of Squall's is left to do it. */
#pragma once

#include <time.h>

#include "common/clock.h"
#include "injector/targets/process.h"

/* While it is armed, the death of this process sends SIGCONT to another. */
typedef struct {
    int ends[2];
} Tripwire;

/* It starts disarmed. Call tripwire_close afterwards, also on failure, which sets errno. */
bool tripwire_open(Tripwire *wire, pid_t pid);
void tripwire_arm(const Tripwire *wire, bool armed);
void tripwire_close(Tripwire *wire);

/* Kills this process, even a stopped one, when it burns down. That trips every armed wire. */
typedef struct {
    timer_t timer;
    bool made;
} Fuse;

bool fuse_make(Fuse *fuse, GError **error);

/* Lights it anew, or puts it out if `length` is 0. */
void fuse_set(const Fuse *fuse, Duration length);
void fuse_clear(Fuse *fuse);
