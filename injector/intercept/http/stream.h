/* The state of an HTTP/2 connection. http2.c runs a session with each side, and stream.c carries
 * each stream from one to the other. */
#pragma once

#include "injector/intercept/connection.h"
#include "injector/intercept/http/block.h"

typedef enum { SIDE_CLIENT, SIDE_SERVER, SIDES } Side;

typedef struct {
    Connection *connection;
    nghttp2_session *sessions[SIDES]; /* the one that talks to that side */
    GQueue streams;
    bool greeted;   /* the client has been given settings */
    bool warned;    /* it has been told to open no more streams */
    bool dismissed; /* and which was its last */
} Http2;

/* A request or a response, on its way through. */
typedef struct {
    Block head, trailers;
    struct evbuffer *data;
    bool headed, ended; /* that much has come */
    bool sent;          /* its head has been passed on */
    bool dropped;       /* the rest of it is thrown away */
    bool own;           /* its data is the interceptor's, so no window waits for it */
    bool deferred;
    bool broken; /* it was reset with `error`, which follows what came before */
    uint32_t error;
} Message;

typedef struct {
    Http2 *http;
    Attempt attempt;
    int32_t ids[SIDES];      /* 0 while it is not open with that side */
    Message messages[SIDES]; /* by the side that sends it */
    bool lost;
    bool delivered;        /* the client has the whole response */
    struct evbuffer *copy; /* of the request's data, to send it twice */
    bool repeating;        /* ids[SIDE_SERVER] is the second */
    GList link;
} Stream;

Stream *stream_new(Http2 *http, int32_t id);
void stream_free(Stream *stream);

/* What the sessions report. */
bool stream_take_header(Stream *stream, Side side, Slice name, Slice value, uint8_t flags);
void stream_take_data(Stream *stream, Side side, Slice data);
void stream_take_frame(Stream *stream, Side side, const nghttp2_frame *frame);
void stream_note_delivery(Stream *stream);

/* May free it. */
void stream_close(Stream *stream, Side side, uint32_t error);

/* The server's session is over. What the server never saw is refused, so that the client may try
 * again. With `lingering`, the connection stays open, so what it left unanswered is reset. */
void stream_desert(Stream *stream, bool lingering);

/* Whether it has something for the client that does not depend on the server. */
bool stream_owes(const Stream *stream);
