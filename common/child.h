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

/* The same, but the end of its output, on both streams, is kept for child_output. */
Child *child_capture(Loop *loop, char *const *argv, ChildExited on_exit, void *context,
                     GError **error);
const GString *child_output(const Child *child);

/* What holds a child back before its exec. */
typedef struct {
    /* Runs in the child. `release` gets a byte from child_release. Sets errno on failure. */
    bool (*pass)(const void *context, int release);
    const void *context;
    char **environment;
    int *keeper_end; /* a descriptor or -1, which the Child takes over on success */
} Gate;

/* Between fork and exec: no input, and output on stderr. */
bool streams_quieten(void);

/* A held child, which stays in this process group. */
Child *child_start_gated(Loop *loop, char *const *argv, const Gate *gate, ChildExited on_exit,
                         void *context, GError **error);
bool child_release(Child *child, GError **error);

/* Hands over the socket on which a child with a filter will send its listener. */
int child_take_keeper_end(Child *child);

pid_t child_pid(const Child *child);

/* Sends SIGTERM, and SIGKILL if that has not ended it in two seconds. */
void child_stop(Child *child);

/* Kills it, if it still runs. */
void child_free(Child *child);
