/* A way to carry the protocol's messages to an agent and back. */
#pragma once

#include "controller/fleet/hosts/roster.h"

/* Called only from the loop, never from within a carrier's function. Either may close the
 * connection, and borrows its argument. */
typedef struct {
    void (*on_message)(void *context, const json_t *message);

    /* At most once: it could not be made, or it ended. It must still be closed. */
    void (*on_closed)(void *context, const GError *error);
} CarrierHandlers;

/* None of these blocks. `medium` is what the carrier's connections share. Messages arrive in order
 * and once, or the connection ends. It stays usable however long it is idle. */
typedef struct {
    void *(*open)(void *medium, const Host *host, const CarrierHandlers *handlers, void *context);

    /* Takes ownership of `message`. May follow `open` at once. */
    void (*send)(void *connection, json_t *message);

    /* What was sent still goes out, and then the agent sees the connection end. */
    void (*close)(void *connection);
} Carrier;
