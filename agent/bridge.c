#include "agent/bridge.h"

#include <event2/buffer.h>
#include <sys/socket.h>

#include "common/bus/bus.h"
#include "common/bus/envelope.h"

#define MAX_CROSSINGS 1024
#define MAX_BACKLOG (4 * (size_t)CHANNEL_MAX_LINE)

struct Bridge {
    Clients *clients;
    Bus *bus;
    char *token;
    GHashTable *crossings; /* Crossing, by its nonce */
    Event *ticking;
};

/* One controller's connection. */
typedef struct {
    Bridge *bridge;
    Tether tether;
    int fd; /* -1 until the controller has echoed the nonce, so a replayed knock makes no client */
    Event *readable, *writable;
    struct evbuffer *backlog; /* for the client */
    bool ending;              /* the controller has closed it, and the backlog is the last */
} Crossing;

static void bridge_post(const Bridge *bridge, ReturnAddress address, GBytes *data)
{
    g_autofree char *subject = return_subject(bridge->token, address);
    bus_send(bridge->bus, letter_new(subject, NULL, data));
}

/* The answer to a message that has no connection. */
static void bridge_turn_away(const Bridge *bridge, const Envelope *envelope, const char *reason)
{
    Envelope answer = {.kind = ENVELOPE_END,
                       .address = envelope->address,
                       .nonce = envelope->nonce,
                       .body = reason,
                       .length = strlen(reason)};
    bridge_post(bridge, envelope->address, envelope_pack(&answer));
}

static void crossing_post(Crossing *crossing, EnvelopeKind kind, const char *body, size_t length)
{
    bridge_post(crossing->bridge, crossing->tether.address,
                tether_wrap(&crossing->tether, kind, body, length, clock_now()));
}

static void crossing_free(void *data)
{
    Crossing *crossing = data;
    g_clear_pointer(&crossing->readable, event_free);
    g_clear_pointer(&crossing->writable, event_free);
    evbuffer_free(crossing->backlog);
    fd_clear(&crossing->fd);
    g_free(crossing);
}

/* Frees it. Its client sees the end of the stream, and ends its run. */
static void crossing_end(Crossing *crossing, const char *reason)
{
    if (!crossing->ending)
        crossing_post(crossing, ENVELOPE_END, reason, strlen(reason));
    g_hash_table_remove(crossing->bridge->crossings, &crossing->tether.nonce);
}

static void crossing_break(Crossing *crossing, const char *reason)
{
    if (crossing->fd >= 0)
        log_line(crossing->bridge->clients->site->log, "dropped a controller: %s", reason);
    crossing_end(crossing, reason);
}

/* Passes on one piece of what the client has written. Returns what `read` did. */
static ssize_t crossing_relay(Crossing *crossing)
{
    char piece[ENVELOPE_MAX_BODY];
    ssize_t length = read(crossing->fd, piece, sizeof piece);
    if (length > 0 && !crossing->ending)
        crossing_post(crossing, ENVELOPE_DATA, piece, length);
    return length;
}

static void on_readable(evutil_socket_t fd G_GNUC_UNUSED, short what G_GNUC_UNUSED, void *crossing)
{
    ssize_t length = crossing_relay(crossing);
    if (length == 0 || (length < 0 && errno != EAGAIN && errno != EINTR))
        crossing_end(crossing, "the connection was closed");
}

/* If the client has gone, on_readable finds that out. */
static void on_writable(evutil_socket_t fd, short what G_GNUC_UNUSED, void *context)
{
    Crossing *crossing = context;
    evbuffer_write(crossing->backlog, fd);
    if (evbuffer_get_length(crossing->backlog) > 0)
        event_add(crossing->writable, NULL);
    else if (crossing->ending)
        crossing_end(crossing, "");
}

static bool crossing_admit(Crossing *crossing)
{
    Clients *clients = crossing->bridge->clients;
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, pair) < 0)
        return false;
    Loop *loop = clients->site->loop;
    crossing->fd = pair[0];
    crossing->readable = event_new(loop, pair[0], EV_READ | EV_PERSIST, on_readable, crossing);
    crossing->writable = event_new(loop, pair[0], EV_WRITE, on_writable, crossing);
    event_add(crossing->readable, NULL);
    clients_admit(clients, pair[1]);
    return true;
}

static void crossing_take(Crossing *crossing, const Envelope *envelope)
{
    if (crossing->fd < 0 && !crossing_admit(crossing)) {
        crossing_end(crossing, "its agent is out of descriptors");
    } else if (evbuffer_get_length(crossing->backlog) > MAX_BACKLOG) {
        crossing_break(crossing, "commands came faster than the agent could read them");
    } else {
        crossing->ending |= envelope->kind == ENVELOPE_END;
        evbuffer_add(crossing->backlog, envelope->body, envelope->length);
        on_writable(crossing->fd, EV_WRITE, crossing);
    }
}

static void crossing_hear(Crossing *crossing, const Envelope *envelope)
{
    Receipt receipt = tether_receive(&crossing->tether, envelope, clock_now());
    if (receipt == RECEIPT_TAKEN)
        crossing_take(crossing, envelope);
    else if (receipt == RECEIPT_GAP)
        crossing_break(crossing, "a command was lost on its way to the agent");
    else if (receipt == RECEIPT_LATE)
        crossing_break(crossing, "a command reached the agent too late");
}

static void bridge_answer_knock(Bridge *bridge, const Envelope *knock)
{
    if (g_hash_table_size(bridge->crossings) >= MAX_CROSSINGS) {
        bridge_turn_away(bridge, knock, "its agent has too many connections");
        return;
    }
    Crossing *crossing = g_new(Crossing, 1);
    *crossing = (Crossing){.bridge = bridge,
                           .tether = tether_accept(knock->address, clock_now()),
                           .fd = -1,
                           .backlog = evbuffer_new()};
    g_hash_table_replace(bridge->crossings, &crossing->tether.nonce, crossing);
    if (!evtimer_pending(bridge->ticking, NULL))
        timer_set(bridge->ticking, clock_now() + TETHER_TICK);
    crossing_post(crossing, ENVELOPE_DATA, NULL, 0);
}

static void on_letter(void *context, const Letter *letter)
{
    Bridge *bridge = context;
    Envelope envelope;
    if (!letter->data || !envelope_unpack(letter->data, &envelope))
        return;
    Crossing *crossing = g_hash_table_lookup(bridge->crossings, &envelope.nonce);
    if (envelope.kind == ENVELOPE_KNOCK)
        bridge_answer_knock(bridge, &envelope);
    else if (crossing)
        crossing_hear(crossing, &envelope);
    else if (envelope.kind == ENVELOPE_DATA)
        bridge_turn_away(bridge, &envelope, "its agent has restarted, or given this controller up");
}

static void on_news(void *context, const char *news)
{
    const Bridge *bridge = context;
    log_line(bridge->clients->site->log, "%s", news);
}

static void on_tick(evutil_socket_t fd G_GNUC_UNUSED, short what G_GNUC_UNUSED, void *context)
{
    Bridge *bridge = context;
    g_autoptr(GList) crossings = g_hash_table_get_values(bridge->crossings);
    for (GList *item = crossings; item; item = item->next) {
        Crossing *crossing = item->data;
        TetherHealth health = tether_tick(&crossing->tether);
        if (health == TETHER_DEAD)
            crossing_break(crossing, "the agent heard nothing from the controller");
        else if (health == TETHER_IDLE)
            crossing_post(crossing, ENVELOPE_DATA, NULL, 0);
    }
    if (g_hash_table_size(bridge->crossings) > 0)
        timer_set(bridge->ticking, clock_now() + TETHER_TICK);
}

Membership *bridge_load_membership(const char *path, GError **error)
{
    g_autoptr(Membership) membership = membership_load(path, error);
    if (!membership || membership->host)
        return g_steal_pointer(&membership);
    g_set_error(error, SQUALL_ERROR, ERROR_INVALID,
                "%s is a controller's file; `squall fleet add` writes one for a host", path);
    return NULL;
}

Bridge *bridge_new(Clients *clients, const Membership *membership, GError **error)
{
    static const BusHandlers handlers = {on_letter, on_news};
    Loop *loop = clients->site->loop;
    Bridge *bridge = g_new(Bridge, 1);
    *bridge = (Bridge){
        .clients = clients,
        .token = subject_token(membership->host),
        .crossings = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, crossing_free),
        .ticking = evtimer_new(loop, on_tick, bridge),
    };
    g_autofree char *subject = g_strdup_printf(SUBJECT_TO_HOST, bridge->token);
    bridge->bus = bus_new(loop, membership, subject, &handlers, bridge, error);
    if (bridge->bus)
        return bridge;
    bridge_free(bridge);
    return NULL;
}

void bridge_free(Bridge *bridge)
{
    if (!bridge)
        return;
    g_autoptr(GList) crossings = g_hash_table_get_values(bridge->crossings);
    for (GList *item = crossings; item; item = item->next) {
        while (crossing_relay(item->data) > 0)
            continue;
        crossing_end(item->data, "its agent has exited");
    }
    bus_free(bridge->bus);
    g_hash_table_unref(bridge->crossings);
    event_free(bridge->ticking);
    g_free(bridge->token);
    g_free(bridge);
}
