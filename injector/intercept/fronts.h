/* Finds the target's listeners that an inbound fault must stand in front of. On the worker. */
#pragma once

#include "injector/intercept/interceptor.h"

typedef struct Fronts Fronts;

/* Borrows `ports`, which holds PortRange. */
Fronts *fronts_new(const Network *network, const GArray *ports);
void fronts_free(Fronts *fronts);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Fronts, fronts_free)

/* Adds a DoorOrder for each that `processes` hold in one of `namespaces`, which holds Netns. */
bool fronts_order(Fronts *fronts, const GPtrArray *namespaces, const GArray *processes,
                  GArray *orders, GError **error);

/* Waits until the handshakes that are under way on those ports have ended, or until `deadline`. */
void fronts_await_handshakes(const Fronts *fronts, const GPtrArray *namespaces, Instant deadline);
