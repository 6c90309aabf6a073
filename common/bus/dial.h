/* One attempt to connect to one of a fleet's servers, over mutual TLS. */
#pragma once

#include <nats/nats.h>

#include "common/membership.h"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(natsMsg, natsMsg_Destroy)

/* Blocks for a few seconds at most, once it is its turn.
 * Credentials that either side rejects are ERROR_REFUSED. The connection never reconnects: libnats
 * calls `on_closed` once, when it ends. */
natsConnection *dial_server(const Membership *membership, const char *url,
                            natsConnectionHandler on_closed, void *context, GError **error);

/* Why the last call of libnats on this thread gave `status`, fit to show. */
char *dial_explain(natsStatus status);
