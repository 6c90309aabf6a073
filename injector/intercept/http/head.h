/* Reads HTTP/1 messages with llhttp, and more strictly: it lets a bare CR through. */
#pragma once

#include <llhttp.h>

#include "injector/intercept/call.h"

/* Reads one message after another. Starts zeroed. */
typedef struct {
    llhttp_t parser;
    size_t scanned; /* of a head that is not whole yet */
    bool complete;  /* the message has ended */

    /* In a chunked body: the framing's last byte, and how much there has been since any data. */
    char last;
    size_t framing;
} Reader;

typedef struct {
    size_t length;
    Call call;
    bool continues; /* it has `Expect: 100-continue` */
    bool upgrades, keeps_alive;
    int status;
    HeaderField fields[HEAD_FIELDS];
} Head;

typedef enum { READ_MORE, READ_DONE, READ_MALFORMED, READ_TOO_LARGE } ReadResult;

/* Each is given all that has come of the message, and with READ_DONE fills in `head`, which points
 * into `input`. `method` says what the response is to: HTTP_HEAD, HTTP_CONNECT or any other. */
ReadResult reader_take_request(Reader *reader, Slice input, Head *head);
ReadResult reader_take_response(Reader *reader, Slice input, llhttp_method_t method, Head *head);

/* Sets `*length` to how much of `input` is the body's, framing included. */
ReadResult reader_take_body(Reader *reader, Slice input, size_t *length);
