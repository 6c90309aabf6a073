/* An intercepted connection: two legs, and the dialect that moves bytes between them. */
#pragma once

#include "injector/intercept/attempt.h"
#include "injector/intercept/leg.h"

typedef struct Connection Connection;

typedef struct {
    size_t state_size; /* `state` starts zeroed */

    /* Optional. */
    void (*start)(Connection *connection);

    /* After anything has happened: consumes what input it can, and passes on the legs' ends. */
    void (*advance)(Connection *connection);

    /* Whether no call is under way. */
    bool (*is_between)(const Connection *connection);

    /* Optional. Reports the calls that are under way with `outcome`, and is true if there were any.
     */
    bool (*clear)(Connection *connection, Outcome outcome);
} Dialect;

extern const Dialect sniffing_dialect, opaque_dialect, closing_dialect, http1_dialect,
    http2_dialect, tls_dialect, dns_dialect;

struct Connection {
    Origin origin;
    Leg client, server;
    const Dialect *dialect, *next;
    void *state;
    Event *alarm;      /* a timer for the dialect, which then advances */
    Instant active;    /* when either leg was last read */
    struct end source; /* of the client's socket */
    uint64_t leg;      /* the leg_id of an inbound connection's way to the server */
    bool aborted;      /* set to have both legs reset */
};

/* Takes the descriptor, and calls the server. */
void connection_open(Interceptor *interceptor, Outpost *outpost, int fd,
                     const struct arrival *arrival, struct end source);

/* Advances the connection that is `context`, and may free it. So a dialect never calls this. */
void connection_wake(evutil_socket_t fd, short what, void *context);

/* Replaces the server's leg with a new one, with TLS if the client's has it. */
void connection_redial(Connection *connection);

/* The address that the client dialled. */
struct end connection_destination(const Connection *connection);

/* These take effect when `advance` returns. The second ends the client's leg once all is sent. */
void connection_become(Connection *connection, const Dialect *dialect);
void connection_finish(Connection *connection);
