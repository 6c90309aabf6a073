/* TLS on one leg, between buffers. */
#pragma once

#include <event2/buffer.h>
#include <openssl/ssl.h>

#include "injector/intercept/call.h"

typedef struct Cipher Cipher;

/* Takes ownership of `ssl`, which knows which side it is. */
Cipher *cipher_new(SSL *ssl);
void cipher_free(Cipher *cipher);
SSL *cipher_ssl(const Cipher *cipher);

/* For another connection to the same server, which must show the same certificate. */
Cipher *cipher_renew(const Cipher *cipher);

/* Gives it bytes from the wire. */
void cipher_feed(Cipher *cipher, Slice bytes);

/* Moves the handshake on, and returns the length of some plain text, 0 if there is none yet, or one
 * of these. */
enum { CIPHER_CLOSED = -1, CIPHER_FAILED = -2 };
ssize_t cipher_read(Cipher *cipher, char *buffer, size_t size);

/* Where plain text waits for cipher_flush, which adds to `wire` all that can be sent. */
struct evbuffer *cipher_plain(const Cipher *cipher);
void cipher_flush(Cipher *cipher, struct evbuffer *wire, bool ending);

/* It will end without a word, as a cut connection does, if the other's peer did. */
void cipher_end_like(Cipher *cipher, const Cipher *other);
