/* How a command and the agent reach the command's keeper: by packets that carry a descriptor. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* In an argument that sendmsg does not have. No filter traps a sendmsg that carries it. */
#define WIRE_MARK 0x537175616c6cUL

#define WIRE_MAX_BYTES ((size_t)128 * 1024)

/* Safe between fork and exec. Sets errno. */
bool wire_send(int socket, const char *text, int fd);

/* Waits for a packet, and sets `*fd`. NULL at the end, or if the packet has no descriptor. */
char *wire_receive(int socket, int *fd);

/* Whether the other end has gone. Never waits. */
bool wire_is_cut(int fd);

/* To the keeper of the command in that cgroup; or -1 with errno set. */
int keeper_socket_connect(const char *cgroup);
