#include "common/channel.h"

#include <event2/buffer.h>
#include <sys/socket.h>

#include "common/protocol.h"

#define MAX_BACKLOG (4 * (size_t)CHANNEL_MAX_LINE)
#define CHUNK_SIZE 65536

struct Channel {
    int fd;
    ChannelHandlers handlers;
    void *context;
    Event *readable, *writable;
    GString *line; /* the start of a message that has not ended yet */
    struct evbuffer *backlog;
    const char *failure;         /* found while sending, and reported from the loop */
    bool closed;                 /* no handler may be called again */
    ChannelPreamble on_preamble; /* until the first reply */
};

static void channel_stop(Channel *channel)
{
    channel->closed = true;
    event_del(channel->readable);
    event_del(channel->writable);
}

static void channel_close(Channel *channel, const char *reason)
{
    channel_stop(channel);
    shutdown(channel->fd, SHUT_RDWR);
    channel->handlers.on_closed(channel->context, reason);
}

static void channel_flush(Channel *channel)
{
    struct evbuffer_iovec chunk;
    while (evbuffer_get_length(channel->backlog) > 0) {
        evbuffer_peek(channel->backlog, -1, NULL, &chunk, 1);
        ssize_t sent = send(channel->fd, chunk.iov_base, chunk.iov_len, MSG_NOSIGNAL);
        if (sent < 0 && (errno == EAGAIN || errno == EINTR)) {
            event_add(channel->writable, NULL);
            return;
        }
        /* What the peer sent before it left is still read, and then the end of the stream. */
        if (sent < 0)
            shutdown(channel->fd, SHUT_RDWR);
        evbuffer_drain(channel->backlog, sent < 0 ? SIZE_MAX : (size_t)sent);
    }
}

static void on_writable(evutil_socket_t fd G_GNUC_UNUSED, short what G_GNUC_UNUSED, void *channel)
{
    channel_flush(channel);
}

static void deliver_line(Channel *channel)
{
    GString *line = channel->line;
    /* A preamble need not end its last line. */
    const char *start = channel->on_preamble ? memmem(line->str, line->len, "{\"", 2) : NULL;
    size_t skipped = start ? start - line->str : 0;
    g_autoptr(json_t) message =
        json_loadb(line->str + skipped, line->len - skipped, JSON_REJECT_DUPLICATES, NULL);
    if (message_is(message, "reply"))
        channel->on_preamble = NULL;
    if (channel->on_preamble)
        channel->on_preamble(channel->context, line->str, line->len);
    g_string_truncate(line, 0);
    if (channel->on_preamble)
        return;
    if (json_is_string(json_object_get(message, "type")))
        channel->handlers.on_message(channel->context, message);
    else
        channel_close(channel, "it sent something that is not a message");
}

static void take_input(Channel *channel, const char *at, const char *end)
{
    while (at < end && !channel->closed) {
        const char *newline = memchr(at, '\n', end - at);
        g_string_append_len(channel->line, at, (newline ? newline : end) - at);
        at = newline ? newline + 1 : end;
        if (channel->line->len > (size_t)CHANNEL_MAX_LINE)
            channel_close(channel, "it sent a message of more than 4 MiB");
        else if (newline)
            deliver_line(channel);
    }
}

/* One read for each turn of the loop, so that a flood cannot hold up timers. */
static void channel_read(Channel *channel)
{
    char chunk[CHUNK_SIZE];
    ssize_t length = read(channel->fd, chunk, sizeof chunk);
    if (length > 0)
        take_input(channel, chunk, chunk + length);
    else if (length == 0 || errno == ECONNRESET)
        channel_close(channel, "the connection was closed");
    else if (errno != EAGAIN && errno != EINTR)
        channel_close(channel, g_strerror(errno));
}

static void channel_clear(void *data)
{
    Channel *channel = data;
    event_free(channel->readable);
    event_free(channel->writable);
    g_string_free(channel->line, TRUE);
    evbuffer_free(channel->backlog);
    close(channel->fd);
}

static void on_readable(evutil_socket_t fd G_GNUC_UNUSED, short what G_GNUC_UNUSED, void *data)
{
    Channel *channel = g_rc_box_acquire(data);
    if (channel->failure)
        channel_close(channel, channel->failure);
    else
        channel_read(channel);
    g_rc_box_release_full(channel, channel_clear);
}

Channel *channel_new(Loop *loop, int fd, const ChannelHandlers *handlers, void *context)
{
    Channel *channel = g_rc_box_new(Channel);
    *channel = (Channel){
        .fd = fd,
        .handlers = *handlers,
        .context = context,
        .readable = event_new(loop, fd, EV_READ | EV_PERSIST, on_readable, channel),
        .writable = event_new(loop, fd, EV_WRITE, on_writable, channel),
        .line = g_string_new(NULL),
        .backlog = evbuffer_new(),
    };
    evutil_make_socket_nonblocking(fd);
    event_add(channel->readable, NULL);
    return channel;
}

void channel_divert_preamble(Channel *channel, ChannelPreamble on_line)
{
    channel->on_preamble = on_line;
}

void channel_send(Channel *channel, json_t *message)
{
    g_autoptr(json_t) owned = message;
    if (channel->closed || channel->failure)
        return;
    g_autofree char *text = json_dumps(owned, JSON_COMPACT);
    size_t length = text ? strlen(text) : 0;
    if (!text || length > (size_t)CHANNEL_MAX_LINE)
        channel->failure = "a message for it was malformed, or of more than 4 MiB";
    else if (evbuffer_get_length(channel->backlog) + length > MAX_BACKLOG)
        channel->failure = "it stopped reading";
    if (channel->failure) {
        event_active(channel->readable, EV_READ, 0);
        return;
    }
    text[length] = '\n';
    evbuffer_add(channel->backlog, text, length + 1);
    channel_flush(channel);
}

void channel_free(Channel *channel)
{
    if (!channel)
        return;
    channel_stop(channel);
    g_rc_box_release_full(channel, channel_clear);
}
