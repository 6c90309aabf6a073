/* Follows a TLS connection by the types and lengths of its records, to tell the first request and
 * its answer from the handshake and from session tickets. */
#pragma once

#include <stdbool.h>

#include "common/loop.h"
#include "kernel/sighting.h"

typedef enum {
    SECRECY_SETTLED, /* every record is the application's */
    SECRECY_HELLO,   /* the client has yet to finish */
    SECRECY_TICKETS, /* TLS 1.3: the server may send tickets, which look like data */
} SecrecyStage;

/* Starts zeroed. */
typedef struct {
    SecrecyStage stage;
    bool legacy;      /* TLS 1.2 or older, whose handshake records say what they are */
    unsigned ticket;  /* the length of the record that may have been the first ticket */
    bool asked;       /* a request came before that record, which may so be its answer */
    Instant finished; /* when the client's handshake ended */
    Instant greeted;  /* when it began */
} Secrecy;

typedef enum {
    REPLY_NONE,
    REPLY_DOUBTFUL, /* an answer, unless more follows soon */
    REPLY_TICKETS,  /* and so was the doubtful one */
    REPLY_ANSWER,
} Reply;

/* Whether what the client sent holds a request. */
bool secrecy_send(Secrecy *secrecy, const struct sighting *sighting);

Reply secrecy_receive(Secrecy *secrecy, const struct sighting *sighting);

/* Whether what the server sent ends a handshake of TLS 1.2, where it has the last word. */
bool secrecy_is_agreed(const Secrecy *secrecy, const struct sighting *sighting);
