/* A server's socket: HTTP or HTTPS, with bounds on all that a client can make it hold. */
#pragma once

#include <event2/http.h>

#include "common/endpoint.h"
#include "common/loop.h"

#define LISTENER_DEFAULT_PORT 7447
#define LISTENER_MAX_CONNECTIONS 256
#define LISTENER_MAX_HEADER_BYTES (16L * 1024)
#define LISTENER_MAX_BODY_BYTES (64L * 1024)

typedef struct evhttp_request Request;

typedef struct {
    Peer address;
    const char *certificate, *key; /* PEM files, or NULL. The first may hold both */
} Doorstep;

/* Must lead to one listener_reply, now or later. */
typedef void (*RequestHandler)(void *context, Request *request);

typedef struct Listener Listener;

/* Without a certificate, any address but loopback is ERROR_INVALID. */
Listener *listener_new(Loop *loop, const Doorstep *doorstep, RequestHandler handle, void *context,
                       GError **error);

/* Only once every request has had its reply. */
void listener_free(Listener *listener);

/* "http://127.0.0.1:7447" */
const char *listener_url(const Listener *listener);

/* Whether `host`, from a Host header, may be this server. On loopback only loopback's names are, or
 * a site could point its own name here. */
bool listener_answers_to(const Listener *listener, const char *host);

/* Whether `origin` is that of a page which this server sent under `host`. */
bool listener_is_origin(const Listener *listener, const char *host, const char *origin);

/* Sends the request's output headers and buffer. */
void listener_reply(Listener *listener, Request *request, int status);
