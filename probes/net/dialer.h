/* The methods of the kinds that speak on a plain socket: a connection for each request, on which
 * something is sent and a reply is awaited. */
#pragma once

#include "probes/methods.h"
#include "probes/net/lookup.h"

typedef struct Call Call;

typedef struct {
    void *context;
    const Peer *peer;
    int type;           /* SOCK_STREAM or SOCK_DGRAM */
    size_t reply_limit; /* no more is read than this */

    /* Appends what is to be sent, if anything. */
    void (*compose)(void *context, GString *message);

    /* Called with all of the stream so far, or with one datagram. Returns false to wait for more,
     * or else what call_finish returned. If NULL, it is a success to have sent the message. */
    bool (*judge)(void *context, Call *call, const GString *message, const GString *reply);

    GDestroyNotify free; /* of `context` */
} Dialogue;

/* For `judge`: the service has replied, and this is the sample. Returns true. */
bool call_finish(Call *call, SampleOutcome outcome, const char *detail);

/* For `judge`: starts again with a stream to the same peer. Returns true. */
bool call_redial_stream(Call *call);
bool call_is_stream(const Call *call);

/* Returns the state for the three below. */
void *dialer_open(Loop *loop, const Dialogue *dialogue);

void *dialer_begin(void *state, Request *request, const char **obstacle);
void dialer_cancel(void *state, void *work);
void dialer_close(void *state);
