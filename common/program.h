/* What all code that starts a user's program needs. */
#pragma once

#include <sys/types.h>

#include "common/error.h"
#include "common/loop.h"

/* What shells exit with when they cannot run a program. */
#define EXIT_CANNOT_RUN 126

/* The program's path. Fails with ERROR_REFUSED. */
char *program_find(const char *program, GError **error);

/* As fork, but the child has none of the parent's signal handlers, and no signal blocked. */
pid_t program_fork(void);

/* For a child that leads its own process group, with a close-on-exec pipe that the parent keeps:
 * the group is killed when the parent closes the pipe or dies, unless the parent has cut it. */
bool tether_tie(const int ends[2]);
void tether_cut(const int ends[2]);

/* Both wait for a child's end and close its pidfd: the first at once, the second on the loop. */
void program_reap(int pidfd);
void program_reap_later(Loop *loop, int pidfd);

/* Adds to a program's output, and keeps only the last `limit` bytes. */
void tail_append(GString *tail, const char *bytes, size_t count, size_t limit);
