/* A web server on loopback, in the test's own loop, that misbehaves as it is told. */
#pragma once

#include "common/loop.h"

#define REPLY_OK "HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nhello"

typedef enum {
    THEN_WAIT, /* for the next request */
    THEN_CLOSE,
    THEN_RESET,
    THEN_FLOOD, /* sends bytes for ever */
} ServerHabit;

typedef struct {
    const char *reply; /* to each request; may be changed at any time */
    ServerHabit habit;

    int port;
    unsigned connections, requests;
    GString *received; /* the latest request */
    Event *listener;
    GHashTable *clients;
} Server;

Server *server_new(Loop *loop, const char *reply, ServerHabit habit);
void server_free(Server *server);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Server, server_free)
