/* The agent's place in a standing fleet. Each controller's connection becomes one of its clients,
 * through a pair of sockets. */
#pragma once

#include "agent/client.h"
#include "common/membership.h"

typedef struct Bridge Bridge;

/* A host's file, as `--join` names it. */
Membership *bridge_load_membership(const char *path, GError **error);

/* Does not wait for a server. It tries for ever, and logs how that goes. */
Bridge *bridge_new(Clients *clients, const Membership *membership, GError **error);

/* After the clients are dismissed. Passes on what they were told last. */
void bridge_free(Bridge *bridge);
