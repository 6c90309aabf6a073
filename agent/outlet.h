/* The way back to a client, which may leave while its requests are still being worked on. */
#pragma once

#include <sys/types.h>

#include "common/channel.h"

/* Counted by reference. */
typedef struct {
    Channel *channel; /* NULL once the client has gone */
    pid_t pid;
    unsigned unanswered;
} Outlet;

Outlet *outlet_new(pid_t pid);
Outlet *outlet_ref(Outlet *outlet);
void outlet_unref(Outlet *outlet);

/* Takes ownership of `members`, which may be NULL. */
void outlet_send(Outlet *outlet, const char *type, json_t *members);

/* Freed by its answer, of which it gets exactly one. */
typedef struct Request Request;

Request *request_new(Outlet *outlet, json_int_t id);

/* Takes ownership of `members`. Either it or `error` may be NULL. */
void request_answer(Request *request, json_t *members, const GError *error);
void request_fail(Request *request, ErrorCode code, const char *format, ...) G_GNUC_PRINTF(3, 4);

/* A WorkDone whose context is a request: answers with nothing, or with the error. */
void request_conclude(void *request, const GError *error);
