/* What makes connections out of NATS messages, which may be lost, delayed or replayed. See
 * docs/protocol.md. */
#pragma once

#include <glib.h>
#include <stdbool.h>

#include "common/clock.h"

/* Well below what a server takes by default. */
#define ENVELOPE_MAX_BODY ((size_t)64 * 1024)

/* The age of an echoed token at which a command is late. */
#define TOKEN_LIFE (3 * SECOND)

/* Silence is counted in ticks, so that a loop that was held up does not blame the other end. */
#define TETHER_TICK (250 * MILLISECOND)
#define TETHER_IDLE_TICKS 4
#define TETHER_KNOCK_TICKS 12
#define TETHER_SILENT_TICKS 20

typedef enum {
    ENVELOPE_KNOCK = 'K', /* a controller asks for a connection */
    ENVELOPE_DATA = 'D',  /* the next piece of the stream, which may be empty */
    ENVELOPE_END = 'E',   /* from an agent, the body says why */
} EnvelopeKind;

/* Where a controller hears one connection. */
typedef struct {
    uint64_t session, line;
} ReturnAddress;

typedef struct {
    EnvelopeKind kind;
    ReturnAddress address;
    uint64_t nonce, number, token;
    const char *body; /* borrowed */
    size_t length;
} Envelope;

GBytes *envelope_pack(const Envelope *envelope);
bool envelope_unpack(GBytes *bytes, Envelope *envelope);

/* The subject on which the host with that token answers. */
char *return_subject(const char *token, ReturnAddress address);

/* Never 0. */
uint64_t nonce_draw(void);

/* One end of a connection. A controller's starts with nothing but its address. */
typedef struct {
    ReturnAddress address;
    uint64_t nonce; /* at a controller, 0 until the agent has answered */
    uint64_t sent, received;
    bool at_agent;
    Instant accepted; /* at an agent: what its tokens count from */
    uint64_t token;   /* at a controller: the last one heard */
    unsigned idle_ticks, silent_ticks;
} Tether;

/* An agent's end, in answer to a knock. */
Tether tether_accept(ReturnAddress address, Instant now);

/* The next message from this end. */
GBytes *tether_wrap(Tether *tether, EnvelopeKind kind, const char *body, size_t length,
                    Instant now);

/* The last two end the connection. */
typedef enum { RECEIPT_TAKEN, RECEIPT_IGNORED, RECEIPT_GAP, RECEIPT_LATE } Receipt;
Receipt tether_receive(Tether *tether, const Envelope *envelope, Instant now);

/* Call it every TETHER_TICK. An idle end is to send an empty piece. */
typedef enum { TETHER_WELL, TETHER_IDLE, TETHER_DEAD } TetherHealth;
TetherHealth tether_tick(Tether *tether);
