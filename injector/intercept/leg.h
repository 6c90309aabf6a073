/* One of the two sockets of an intercepted connection, with what it has read and has yet to write.
 */
#pragma once

#include <event2/buffer.h>

#include "common/loop.h"
#include "injector/intercept/call.h"
#include "injector/intercept/tls/cipher.h"

typedef struct {
    int fd;
    Event *readable, *writable;
    bool reading, writing; /* which of those are added */
    Cipher *cipher;        /* owned; once it is set, `input` and leg_write are plain text */

    /* What has come and is not consumed. It lies in `kept`, or for a moment in the read buffer. */
    Slice input;
    GByteArray *kept;
    struct evbuffer *unsent;

    bool heard, ended; /* something has come; nothing more will */
    bool broken;       /* it was reset, or never connected */
    bool deaf;         /* a write has failed, and later ones are dropped */

    /* It is to be shut, or reset, once all is sent; and it has been. */
    bool ending, resets, shut;
} Leg;

/* Takes the descriptor, which is -1 for a connection that could not be made. */
void leg_open(Leg *leg, Loop *loop, int fd, event_callback_fn ready, void *context);
void leg_close(Leg *leg);

/* Reads once. `input` may then point into `buffer`, until leg_keep. */
void leg_receive(Leg *leg, char *buffer, size_t size);
void leg_keep(Leg *leg);

/* From now on, all passes through the cipher, which is given `input` less its first `fed` bytes. */
void leg_encipher(Leg *leg, Cipher *cipher, size_t fed);

static inline void leg_consume(Leg *leg, size_t count)
{
    leg->input = slice_from(leg->input, count);
}

/* Nothing is sent until leg_flush. */
void leg_write(Leg *leg, Slice bytes);
void leg_flush(Leg *leg);

/* Whether it holds so much that its source should wait. */
bool leg_is_full(const Leg *leg);
bool leg_is_flushed(const Leg *leg);

/* Moves the first `count` bytes of one's input to the other. */
void leg_forward(Leg *from, Leg *to, size_t count);

/* If `from` has ended and its input is consumed, has `to` end in the same way, and is true. */
bool leg_pass_end(const Leg *from, Leg *to);

/* Waits to write if it has to, and to read if there is room here and in `other`. */
void leg_watch(Leg *leg, const Leg *other);
