/* The processes that hold a TCP listener, or a bound and unconnected UDP socket, on one port. */
#pragma once

#include "injector/targets/process.h"

typedef struct Listeners Listeners;

Listeners *listeners_new(uint16_t port);
void listeners_free(Listeners *listeners);

/* Returns those of `among` that hold one, as Process; NULL stands for every process. The port is
 * looked up in the namespaces of `located`, which holds Process, or in the agent's if that is NULL.
 */
GArray *listeners_find(Listeners *listeners, GArray *among, const GArray *located, GError **error);
