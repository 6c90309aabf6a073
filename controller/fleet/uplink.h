/* The connection to this host's agent, which it starts if none runs. */
#pragma once

#include "common/error.h"
#include "common/loop.h"

typedef struct Uplink Uplink;

/* Called only from the loop. Each may disconnect or connect again, and borrows its argument. */
typedef struct {
    void (*on_connected)(void *context, const json_t *hello);
    void (*on_message)(void *context, const json_t *message);
    void (*on_lost)(void *context, const GError *error);
} UplinkHandlers;

/* Borrows `policy`, the `--policy` flag, which may be NULL. Does not connect. */
Uplink *uplink_new(Loop *loop, const char *policy, const UplinkHandlers *handlers, void *context);
void uplink_free(Uplink *link);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Uplink, uplink_free)

/* Says `hello`. Messages may follow at once: if the agent leaves before it answers, they go to the
 * next one. */
void uplink_connect(Uplink *link);
void uplink_disconnect(Uplink *link);

/* Takes ownership of `message`. */
void uplink_send(Uplink *link, json_t *message);
