/* The state of an HTTP/1 connection. requests.c reads the client, and responses.c the server.
 *
 * Bytes pass as they came. Requests that nothing strikes are pipelined. One that is struck waits
 * for those before it, and those after it wait for its response. */
#pragma once

#include "injector/intercept/connection.h"
#include "injector/intercept/http/head.h"

typedef enum { STAGE_HEAD, STAGE_GATE, STAGE_BODY, STAGE_AFTER } Stage;

typedef struct {
    Attempt attempt;
    llhttp_method_t method; /* HTTP_HEAD, HTTP_CONNECT, or else HTTP_GET */
    bool alone;             /* no request may follow until it is answered */
    bool continues, keeps_alive;
    bool forwarded, asked; /* its head has gone to the server; it has all been read */
    bool answered;
    const HttpReply *reply; /* to be given in place of the server's */
    bool lost;

    /* To send it twice: the request, and the end of the response, which waits for the second. */
    GByteArray *copy, *withheld;
    GList link;
} Exchange;

typedef struct {
    Reader reader;
    Stage stage;
    size_t head_length; /* at the gate */
} Direction1;

typedef struct {
    Connection *connection;
    GQueue exchanges; /* Exchange, until both its request and its response are over */
    Direction1 request, response;
    int refusal; /* the status that the next request gets, once those before it are answered */
    bool spent;  /* the server has said that it takes no more requests */

    /* Of the response in hand. */
    bool upgrades, keeps_alive, closes;
    bool begun; /* the client has some of it */
} Http1;

/* Each makes one move, and is false if there is none to make. */
bool requests_step(Http1 *http);
bool responses_step(Http1 *http);

/* Frees the oldest exchange, if it is over. */
void exchanges_prune(Http1 *http);

/* Ends the connection over a malformed message, with `status` unless a response has begun. */
void http1_refuse(Http1 *http, int status);
