/* A controller's connection to a standing fleet's NATS servers. */
#pragma once

#include "common/loop.h"
#include "common/membership.h"
#include "controller/fleet/carriers/carrier.h"
#include "controller/fleet/record/store.h"

typedef struct Broker Broker;

/* Blocks for a few seconds at most. Wrong credentials are ERROR_REFUSED. Afterwards it moves to
 * another server by itself. */
Broker *broker_connect(Loop *loop, const Membership *membership, GError **error);

/* After its connections and its store. Waits a moment for what was sent to go out. */
void broker_free(Broker *broker);

/* Its medium is a Broker. */
extern const Carrier broker_carrier;

/* The record in JetStream. Its stream is made when it is first needed. */
Store *broker_store_new(Broker *broker);
