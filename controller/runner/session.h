/* The controller's side of the protocol, with one agent: requests, replies and heartbeats. */
#pragma once

#include "controller/runner/world.h"

/* How long an agent that owes replies may give none. Loading BPF is slow under emulation. */
#define REQUEST_TIMEOUT MINUTE

/* The id of `hello`, which the link sends. */
#define HELLO_ID 1

typedef struct Session Session;

/* `error` is that of the reply, or NULL. Not called if the connection is lost first. */
typedef void (*ReplyHandler)(void *subject, const json_t *reply, const GError *error);

/* Borrows both, and does not connect. */
Session *session_new(const World *world, const Host *host);
void session_free(Session *session);

void session_connect(Session *session);

/* REQUEST_TIMEOUT counts from here. Until then the link keeps the time, as a host may have to wait
 * for its turn to be dialled. */
void session_note_hello(Session *session);

void session_disconnect(Session *session);
bool session_is_connected(const Session *session);

/* Takes ownership of `members`, which may be NULL, as may `handler`. Does nothing unless connected.
 */
void session_request(Session *session, const char *type, json_t *members, ReplyHandler handler,
                     void *subject);

/* Notes that the agent is alive. True if the message was a reply, which is then handled. */
bool session_receive(Session *session, const json_t *message);

/* Heartbeats are sent and expected while a run is open. */
void session_set_open(Session *session, bool open);

/* Tells the agent at once, and in later heartbeats. Borrows both. */
void session_set_phase(Session *session, const char *phase, json_t *gates);

/* How long the agent has gone without a heartbeat that it expects. */
Duration session_neglect(const Session *session, Instant now);

/* The controller was held up, so what the agent sent meanwhile has yet to be read. */
void session_excuse(Session *session, Duration stall);

/* Sends a heartbeat if one is due. Fails if the agent must be given up. */
bool session_tick(Session *session, GError **error);
