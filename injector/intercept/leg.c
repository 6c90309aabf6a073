#include "injector/intercept/leg.h"

#include <sys/socket.h>

#define FULL ((size_t)64 * 1024)

/* Above the largest head or DNS message, which must be whole before it is consumed. */
#define MOST_KEPT ((size_t)128 * 1024)

/* Reached only by the interceptor's own replies to a peer that does not read them. */
#define MOST_UNSENT ((size_t)4 * 1024 * 1024)

void leg_open(Leg *leg, Loop *loop, int fd, event_callback_fn ready, void *context)
{
    *leg = (Leg){
        .fd = fd,
        .readable = event_new(loop, fd, EV_READ | EV_PERSIST, ready, context),
        .writable = event_new(loop, fd, EV_WRITE | EV_PERSIST, ready, context),
        .input = SLICE(""),
        .unsent = evbuffer_new(),
        .ended = fd < 0,
        .broken = fd < 0,
        .deaf = fd < 0,
    };
}

void leg_close(Leg *leg)
{
    if (leg->resets)
        setsockopt(leg->fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
    event_free(leg->readable);
    event_free(leg->writable);
    fd_clear(&leg->fd);
    g_clear_pointer(&leg->cipher, cipher_free);
    g_clear_pointer(&leg->kept, g_byte_array_unref);
    evbuffer_free(leg->unsent);
}

static void leg_show_kept(Leg *leg)
{
    leg->input =
        leg->kept && leg->kept->len ? (Slice){(char *)leg->kept->data, leg->kept->len} : SLICE("");
}

void leg_keep(Leg *leg)
{
    if (leg->input.length == 0)
        g_clear_pointer(&leg->kept, g_byte_array_unref);
    else if (leg->kept)
        g_byte_array_remove_range(leg->kept, 0, leg->kept->len - (unsigned)leg->input.length);
    else
        leg->kept = g_byte_array_append(g_byte_array_new(), (const uint8_t *)leg->input.text,
                                        (unsigned)leg->input.length);
    leg_show_kept(leg);
}

static void leg_append(Leg *leg, const char *bytes, size_t length)
{
    if (!leg->kept)
        leg->kept = g_byte_array_new();
    g_byte_array_append(leg->kept, (const uint8_t *)bytes, (unsigned)length);
    leg_show_kept(leg);
}

static void leg_decrypt(Leg *leg)
{
    char record[16 * 1024];
    ssize_t length = 0;
    while ((length = cipher_read(leg->cipher, record, sizeof record)) > 0)
        leg_append(leg, record, (size_t)length);
    leg->ended |= length < 0;
    leg->broken |= length == CIPHER_FAILED;
}

void leg_receive(Leg *leg, char *buffer, size_t size)
{
    ssize_t length = recv(leg->fd, buffer, size, 0);
    if (length <= 0) {
        leg->ended = length == 0 || errno != EAGAIN;
        leg->broken = leg->ended && (length < 0 || leg->deaf);
        return;
    }
    leg->heard = true;
    if (leg->cipher) {
        cipher_feed(leg->cipher, (Slice){buffer, (size_t)length});
        leg_decrypt(leg);
    } else if (leg->kept) {
        leg_append(leg, buffer, (size_t)length);
    } else {
        leg->input = (Slice){buffer, (size_t)length};
    }
}

void leg_encipher(Leg *leg, Cipher *cipher, size_t fed)
{
    leg->cipher = cipher;
    cipher_feed(cipher, slice_from(leg->input, fed));
    leg_consume(leg, leg->input.length);
    leg_keep(leg);
    leg_decrypt(leg);
}

void leg_write(Leg *leg, Slice bytes)
{
    if (leg->deaf || leg->ending || bytes.length == 0)
        return;
    evbuffer_add(leg->cipher ? cipher_plain(leg->cipher) : leg->unsent, bytes.text, bytes.length);
}

static size_t leg_backlog(const Leg *leg)
{
    return evbuffer_get_length(leg->unsent) +
           (leg->cipher ? evbuffer_get_length(cipher_plain(leg->cipher)) : 0);
}

bool leg_is_full(const Leg *leg)
{
    return !leg->deaf && leg_backlog(leg) >= FULL;
}

bool leg_is_flushed(const Leg *leg)
{
    return leg->deaf || leg_backlog(leg) == 0;
}

/* A write takes a longer way through the kernel than a send. */
static void leg_send(Leg *leg)
{
    struct iovec parts[16];
    int count = evbuffer_peek(leg->unsent, -1, NULL, parts, G_N_ELEMENTS(parts));
    struct msghdr message = {.msg_iov = parts,
                             .msg_iovlen = MIN((size_t)count, G_N_ELEMENTS(parts))};
    ssize_t sent = count == 1 ? send(leg->fd, parts->iov_base, parts->iov_len, MSG_NOSIGNAL)
                              : sendmsg(leg->fd, &message, MSG_NOSIGNAL);
    leg->deaf = sent < 0 && errno != EAGAIN;
    evbuffer_drain(leg->unsent, leg->deaf ? SIZE_MAX : (size_t)MAX(sent, 0));
}

void leg_flush(Leg *leg)
{
    if (leg->shut)
        return;
    if (leg->cipher && !leg->deaf)
        cipher_flush(leg->cipher, leg->unsent, leg->ending && !leg->resets);
    if (evbuffer_get_length(leg->unsent) > 0)
        leg_send(leg);
    leg->shut = leg->ending && leg_is_flushed(leg);
    if (leg->shut && !leg->resets)
        shutdown(leg->fd, SHUT_WR);
}

void leg_forward(Leg *from, Leg *to, size_t count)
{
    leg_write(to, (Slice){from->input.text, count});
    leg_consume(from, count);
}

bool leg_pass_end(const Leg *from, Leg *to)
{
    if (!from->ended || from->input.length > 0)
        return false;
    if (from->cipher && to->cipher && !to->ending)
        cipher_end_like(to->cipher, from->cipher);
    to->ending = true;
    to->resets |= from->broken || from->deaf;
    return true;
}

static void event_keep_added(Event *event, bool *added, bool wanted)
{
    if (wanted != *added)
        (void)(wanted ? event_add(event, NULL) : event_del(event));
    *added = wanted;
}

void leg_watch(Leg *leg, const Leg *other)
{
    size_t unsent = evbuffer_get_length(leg->unsent);
    bool room = leg->input.length < MOST_KEPT && !leg_is_full(other) && unsent < MOST_UNSENT;
    event_keep_added(leg->readable, &leg->reading, !leg->ended && room);
    event_keep_added(leg->writable, &leg->writing, unsent > 0);
}
