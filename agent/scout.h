/* The process that carries out one probe for an agent. It shares neither a loop nor descriptors
 * with the agent, so no probe can hold up a lease or an abort. */
#pragma once

#include <glib.h>

/* Takes a `probe` request on its standard input, a socket. It answers with `ready`, which may hold
 * an error, and then sends `samples` until the socket is closed. */
G_GNUC_NORETURN void scout_main(void);
