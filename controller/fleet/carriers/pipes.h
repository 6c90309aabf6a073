/* The carrier over the standard input and output of a host's command line. */
#pragma once

#include "common/loop.h"
#include "controller/fleet/carriers/carrier.h"

/* More connections than this wait their turn to be made. */
#define PIPES_MAX_HANDSHAKES 32

typedef struct Pipes Pipes;

/* Raises the process's limit on descriptors by what that many hosts need. A command that has
 * brought no reply within `patience` of its start is given up. */
Pipes *pipes_new(Loop *loop, unsigned hosts, Duration patience);

/* After its connections. Waits a moment for their commands to deliver and exit, and kills the
 * rest. */
void pipes_free(Pipes *pipes);

/* Its medium is a Pipes. */
extern const Carrier pipes_carrier;
