/* What a `calls` probe watches, and how a call can end. docs/protocol.md has the messages. */
#pragma once

#include "common/endpoint.h"
#include "common/target.h"

typedef struct {
    Target target;
    GArray *peers; /* Peer; or NULL */
    int64_t port;  /* where it serves the calls; or 0 */
} CallScope;

extern const Param call_scope_params[];

/* Fails with ERROR_INVALID unless it has either peers or a port. */
bool call_scope_check(const CallScope *scope, GError **error);

/* These numbers are in the protocol. */
typedef enum {
    CALL_ANSWERED = 0,
    CALL_REFUSED = 1,   /* its connection could not be made */
    CALL_BROKEN = 2,    /* the server closed or reset the connection first */
    CALL_ABANDONED = 3, /* the caller did */
    CALL_EMPTY = 4,     /* a connection was made, and nothing was asked on it */
    CALL_UNREACHED = 5, /* its connection died unmade, with no word from the peer */
    CALL_AHEAD = 6,     /* a connection was made ahead of its first request, which follows */
} CallEnding;
