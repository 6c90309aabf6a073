/* The shared record as the last message of a JetStream stream. */
#pragma once

#include "common/bus/bus.h"
#include "controller/fleet/record/store.h"

/* Borrows `bus`. The stream is copied to as many of the `server_count` servers as is useful. */
Store *stream_store_new(Bus *bus, const char *id, unsigned server_count);
