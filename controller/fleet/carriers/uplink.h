/* The connection to one agent, over any carrier. */
#pragma once

#include "common/error.h"
#include "common/loop.h"
#include "controller/fleet/carriers/carrier.h"

typedef struct Uplink Uplink;

/* Called only from the loop. Each may disconnect or connect again, and borrows its argument. */
typedef struct {
    void (*on_connected)(void *context, const json_t *hello);
    void (*on_message)(void *context, const json_t *message);
    void (*on_lost)(void *context, const GError *error);
} UplinkHandlers;

typedef struct {
    const Carrier *carrier;
    void *medium;
    const Host *host;
    Duration patience; /* for the reply to `hello`; 0 if the carrier gives up by itself */
} Route;

/* Does not connect. What the route points at must outlast it. */
Uplink *uplink_new_over(Loop *loop, const Route *route, const UplinkHandlers *handlers,
                        void *context);

/* To this host's agent, which it starts if none runs. Borrows `policy`, the `--policy` flag, which
 * may be NULL. */
Uplink *uplink_new(Loop *loop, const char *policy, const UplinkHandlers *handlers, void *context);
void uplink_free(Uplink *link);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Uplink, uplink_free)

/* Says `hello`. Messages may follow at once, and wait for the connection. An agent of another
 * protocol is lost, with ERROR_REFUSED. */
void uplink_connect(Uplink *link);
void uplink_disconnect(Uplink *link);

/* Takes ownership of `message`. */
void uplink_send(Uplink *link, json_t *message);
