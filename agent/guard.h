/* The agent's side of the warden: starts it, keeps it fed, and notices when it is gone. */
#pragma once

#include "common/error.h"
#include "common/loop.h"

typedef struct Guard Guard;

typedef struct {
    /* guard_is_watching has become true. */
    void (*on_watching)(void *context);
    /* The warden is dead, has been killed for its silence, or could not be started. */
    void (*on_lost)(void *context, const char *reason);
} GuardHandlers;

/* Starts a warden, which shares `lock`, and does not wait for it. */
Guard *guard_new(Loop *loop, int lock, const GuardHandlers *handlers, void *context,
                 GError **error);

/* From a call of the first until as many of the second, the warden kills a silent agent. Neither
 * calls a handler. */
void guard_acquire(Guard *guard);
void guard_release(Guard *guard);

/* Whether the guard is acquired and a warden has answered, so that the host may be changed. */
bool guard_is_watching(const Guard *guard);

/* Ends the warden, which undoes nothing, and reaps it. */
void guard_free(Guard *guard);
