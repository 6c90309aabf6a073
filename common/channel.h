/* The protocol's framing: one JSON object a line, over any stream socket. See docs/protocol.md. */
#pragma once

#include "common/error.h"
#include "common/loop.h"

#define CHANNEL_MAX_LINE (4 * 1024 * 1024)

typedef struct Channel Channel;

/* Either handler may free the channel. `message` is borrowed, and has a string `type`. */
typedef struct {
    void (*on_message)(void *context, const json_t *message);
    /* At most once: the stream ended, broke, or carried something that is not a message. */
    void (*on_closed)(void *context, const char *reason);
} ChannelHandlers;

/* May not free the channel. */
typedef void (*ChannelPreamble)(void *context, const char *line, size_t length);

/* Takes ownership of `fd`. */
Channel *channel_new(Loop *loop, int fd, const ChannelHandlers *handlers, void *context);

/* Gives `on_line` all that comes before the first reply, such as a login's banner. */
void channel_divert_preamble(Channel *channel, ChannelPreamble on_line);

/* Takes ownership of `message`, and writes it now if the stream has room. Never blocks or calls a
 * handler. A peer that stops reading is dropped once a bounded backlog is full. */
void channel_send(Channel *channel, json_t *message);

void channel_free(Channel *channel);
