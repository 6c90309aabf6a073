/* What the controller and the agent agree on. docs/protocol.md lists the messages. */
#pragma once

#include "common/cleanup.h"
#include "common/clock.h"
#include "common/error.h"

#define PROTOCOL_VERSION 1

/* Each side of an open run sends something this often, and gives the other up after the timeout. */
#define HEARTBEAT_INTERVAL (250 * MILLISECOND)
#define HEARTBEAT_TIMEOUT (3 * SECOND)

/* How far ahead a fault's deadline stands in the kernel. */
#define LEASE_LENGTH SECOND

/* SQUALL_STATE_DIR, or /var/lib/squall, as an absolute path. */
const char *state_directory(void);

/* In that folder, while the host is halted. */
#define HALT_FILE "halt.json"

/* Whether it may own the state folder: this user, or whoever called sudo, who could have done
 * anything that Squall does. */
bool user_is_trusted(uid_t user);

/* Connects to a Unix socket in a folder, or listens there for this user alone; or is -1. */
int folder_socket_open(const char *directory, const char *name, int type, bool listening);

/* The agent's socket in the state folder, whatever the length of its path. Both return a
 * close-on-exec descriptor, or -1 with errno set. Only the holder of the agent's lock may listen.
 */
int agent_socket_connect(const char *directory);
int agent_socket_listen(const char *directory);
void agent_socket_remove(const char *directory);

/* The process at the other end of such a socket, or -1 if it is neither root's nor this user's. */
pid_t agent_socket_trusted_peer(int fd);

/* A member of a message: "" or 0 if it is absent or of another type. */
const char *message_text(const json_t *message, const char *key);
int64_t message_integer(const json_t *message, const char *key);
bool message_is(const json_t *message, const char *type);

/* A JSON string of any bytes: what is not UTF-8 is replaced. */
json_t *json_text(const char *text);

/* Puts an error in a message's `error` member, and takes it out. The latter is true if the message
 * carries none. */
void message_set_error(json_t *message, const GError *error);
bool message_check(const json_t *message, GError **error);
