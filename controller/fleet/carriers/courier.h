/* A child process, such as ssh, whose standard input and output lead to an agent. It has a session
 * of its own, so it can neither prompt nor get the terminal's signals, and it dies with this
 * process. */
#pragma once

#include "common/error.h"
#include "common/loop.h"

/* What one holds, with its stream. */
#define COURIER_DESCRIPTORS 5

typedef struct Courier Courier;

/* Called from the loop, and may free the courier. */
typedef void (*CourierExited)(void *context);

/* `stream` receives a socket to its input and output. Borrows `argv`. */
Courier *courier_start(Loop *loop, char *const *argv, int *stream, CourierExited on_exit,
                       void *context, GError **error);

bool courier_has_exited(const Courier *courier);

/* Blocks until it has exited, or until `deadline`. Calls nothing. */
void courier_await(Courier *courier, Instant deadline);

/* With the rest of its process group. */
void courier_kill(const Courier *courier);

/* Counts a line of its output among what it wrote to stderr. */
void courier_overhear(Courier *courier, const char *line, size_t length);

/* Forgets what it has written so far, which explains no later failure. */
void courier_forget(Courier *courier);

/* How it ended, or else `reason`, and then the last that it wrote to stderr. */
char *courier_explain(Courier *courier, const char *reason);

/* Kills it, if it still runs. */
void courier_free(Courier *courier);
