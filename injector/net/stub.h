/* The programs that stand on tc hooks. A filter outlives its process, so it holds only a stub,
 * which reaches the classifier through an array that the kernel empties when the agent is gone. */
#pragma once

#include "injector/net/network.h"

/* Returns the program's descriptor, or -1. Without the classifier, a stub on a hook passes every
 * packet on, and one on a line drops it. */
int stub_load(const Network *network, enum place place, unsigned device, GError **error);

/* The same for the socket look-ups of the namespace with that cookie. */
int stub_load_lookup(const Network *network, uint64_t netns, GError **error);

/* The kernel's id of a program, or 0. */
uint32_t stub_id(int stub);
