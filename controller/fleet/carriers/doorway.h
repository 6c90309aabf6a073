/* The carrier to this host's agent, which it starts if none runs. If the agent leaves before it has
 * said anything, what was sent goes to the next one. It gives up by itself on one that is silent.
 */
#pragma once

#include "common/loop.h"
#include "controller/fleet/carriers/carrier.h"

typedef struct Doorway Doorway;

/* Borrows `policy`, the `--policy` flag, which may be NULL. */
Doorway *doorway_new(Loop *loop, const char *policy);
void doorway_free(Doorway *doorway);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Doorway, doorway_free)

/* Its medium is a Doorway, which holds one connection at a time. It needs no host. */
extern const Carrier doorway_carrier;
