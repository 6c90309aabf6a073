/* Which of a command's threads must be spared. A filter passes to every descendant, even to one
 * that is essential or protected. */
#pragma once

#include "injector/syscalls/trap.h"

typedef struct Screen Screen;

/* Takes a reference to `names`, an array of the process names that policies protect. */
Screen *screen_new(json_t *names);

/* For a thread that waits in a call. It costs one read, unless the thread is new or renamed. */
bool screen_spares(Screen *screen, const Gauge *gauge, pid_t thread);
