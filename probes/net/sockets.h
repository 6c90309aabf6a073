/* Where a probe's sockets come from. Kinds use request_socket. */
#pragma once

#include <sys/resource.h>

#include "probes/probe.h"

typedef struct {
    rlim_t descriptor_limit;

    /* The namespace is opened for each socket: to hold it would keep it alive. */
    bool inside;
    char *netns_path;
    ino_t netns_inode;
} Sockets;

/* Raises the soft limit on descriptors by what this probe may need. */
void sockets_init(Sockets *sockets, const ProbeSpec *spec);

void sockets_clear(Sockets *sockets);

/* Later sockets are made in that namespace. */
void sockets_move(Sockets *sockets, const Whereabouts *whereabouts);

/* As request_socket. */
int sockets_make(const Sockets *sockets, int domain, int type, const char **obstacle);
