/* How long a TCP connection has been silent, as its socket tells. */
#pragma once

#include <stdbool.h>

#include "common/clock.h"

typedef struct {
    Duration length;
    bool awaited; /* the client is plainly waiting for an answer, or data is on its way */
} Silence;

/* False if the connection has begun to close. A handshake is no silence. `serves` if the socket is
 * the server's. */
bool silence_measure(int socket, bool serves, Silence *silence);
