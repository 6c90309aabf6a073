/* Where a probe's sockets come from. Kinds use request_socket. */
#pragma once

#include <sys/resource.h>

#include "probes/probe.h"

typedef struct {
    rlim_t descriptor_limit;
} Sockets;

/* Raises the soft limit on descriptors by what this probe may need. */
void sockets_init(Sockets *sockets, const ProbeSpec *spec);

/* As request_socket. */
int sockets_make(const Sockets *sockets, int domain, int type, const char **obstacle);
