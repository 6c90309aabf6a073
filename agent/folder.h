/* The state folder, and the lock that gives it to one agent. */
#pragma once

#include "common/error.h"

/* Creates the folder if need be, and keeps other users from writing there, or refuses it. Sets
 * `*lock` to the descriptor that holds its lock, or to -1 if `on_demand` and another agent is
 * serving. Waits up to 25 s for a holder that is not serving, such as a warden at work. */
bool folder_claim(const char *directory, bool on_demand, int *lock, GError **error);
