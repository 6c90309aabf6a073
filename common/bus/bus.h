/* A loop's way to a fleet's NATS servers. A thread connects, again whenever need be, and writes, so
 * that the loop never waits for a server. Messages may be lost, but keep their order. */
#pragma once

#include "common/bus/dial.h"
#include "common/bus/inbox.h"
#include "common/loop.h"

typedef struct Bus Bus;

/* Called only from the loop. Each borrows its arguments, and neither may free the bus. */
typedef struct {
    void (*on_letter)(void *context, const Letter *letter);

    /* A sentence for a log, when it has connected or has a new reason why not. May be NULL. */
    void (*on_news)(void *context, const char *news);
} BusHandlers;

/* Listens to `subject`. Copies `membership`. Does not wait for a connection. */
Bus *bus_new(Loop *loop, const Membership *membership, const char *subject,
             const BusHandlers *handlers, void *context, GError **error);

/* Waits a moment for what was sent to reach a server. */
void bus_free(Bus *bus);

/* Blocks until it has connected for the first time, or has tried each server. */
bool bus_await(Bus *bus, GError **error);

/* Why it is not connected now, or NULL if it is. */
GError *bus_trouble(Bus *bus);

/* Takes ownership of `letter`. */
void bus_send(Bus *bus, Letter *letter);

/* In place of the loop: waits for letters, at most until `deadline`, and hands over a batch. */
void bus_pump(Bus *bus, Instant deadline);

/* For blocking calls from any thread: the connection of the moment, or NULL. It stays valid, though
 * perhaps not open, until it is given back. */
natsConnection **bus_borrow(Bus *bus);
void bus_give_back(natsConnection **connection);
