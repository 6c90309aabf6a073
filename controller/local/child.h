/* Programs that a run starts. No shell is ever involved. */
#pragma once

#include <sys/types.h>

#include "common/error.h"
#include "common/loop.h"
#include "common/program.h"

typedef struct Child Child;

/* `status` is as from waitpid. Called from the loop, and may not free the child. */
typedef void (*ChildExited)(void *context, Child *child, int status);

/* For a `run` step: in a process group of its own, with no input, and with its output on stderr.
 * Until it has ended by itself, the whole group dies with this process. */
Child *child_start(Loop *loop, char *const *argv, ChildExited on_exit, void *context,
                   GError **error);

/* For the command of a fault: as the user who called sudo, and with this process's streams, or if
 * `quiet` with those of a `run` step. It waits before exec until it is released, and holds each
 * descriptor that is open now. `filter`, if not NULL, is from fault_spec_filter, and then it needs
 * a keeper. */
Child *child_hold(Loop *loop, char *const *argv, bool quiet, GBytes *filter, ChildExited on_exit,
                  void *context, GError **error);
bool child_release(Child *child, GError **error);

/* Hands over the socket on which a child with a filter will send its listener. */
int child_take_keeper_end(Child *child);

pid_t child_pid(const Child *child);

/* Sends SIGTERM, and SIGKILL if that has not ended it in two seconds. */
void child_stop(Child *child);

/* Kills it, if it still runs. */
void child_free(Child *child);
