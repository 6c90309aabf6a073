#include "controller/fleet/carriers/broker.h"

#include <inttypes.h>

#include "common/bus/envelope.h"
#include "common/channel.h"
#include "common/text.h"
#include "controller/fleet/record/broker_store.h"

#define MAX_UNSENT (4 * (size_t)CHANNEL_MAX_LINE)
#define LINGER_TIME (500 * MILLISECOND)
#define REASON_BYTES 200

struct Broker {
    Bus *bus;
    char *fleet;
    unsigned server_count;
    uint64_t session, lines_opened;
    GHashTable *lines; /* Line, by the subject on which it hears its host; until it has ended */
    Event *ticking;
};

/* A connection to an agent. Counted by reference: its owner and the broker hold one each. */
typedef struct {
    Broker *broker;
    char *to, *from; /* subjects */
    Tether tether;
    CarrierHandlers handlers;
    void *context;
    GString *unsent;     /* until the agent has answered the knock */
    GString *partial;    /* the start of a message that has not ended yet */
    const char *failure; /* found while sending, and reported from the loop */
    bool closed;         /* by its owner, whose handlers may not be called again */
    bool ended;
} Line;

static void line_clear(void *data)
{
    Line *line = data;
    g_free(line->to);
    g_free(line->from);
    g_string_free(line->unsent, TRUE);
    g_string_free(line->partial, TRUE);
}

static void line_release(void *line)
{
    g_rc_box_release_full(line, line_clear);
}

/* With a subject for replies, so that the server says at once if no agent listens. */
static void line_post(Line *line, EnvelopeKind kind, const char *body, size_t length)
{
    GBytes *data = tether_wrap(&line->tether, kind, body, length, clock_now());
    bus_send(line->broker->bus, letter_new(line->to, line->from, data));
}

static void line_flush(Line *line)
{
    GString *unsent = line->unsent;
    for (size_t at = 0; at < unsent->len; at += ENVELOPE_MAX_BODY)
        line_post(line, ENVELOPE_DATA, unsent->str + at, MIN(unsent->len - at, ENVELOPE_MAX_BODY));
    g_string_truncate(unsent, 0);
}

/* The caller holds a reference. */
static void line_end(Line *line)
{
    if (line->ended)
        return;
    line->ended = true;
    if (line->tether.nonce)
        line_post(line, ENVELOPE_END, NULL, 0);
    g_hash_table_remove(line->broker->lines, line->from);
}

static void line_fail(Line *line, const char *reason)
{
    if (line->ended)
        return;
    line_end(line);
    g_autoptr(GError) error = g_error_new_literal(SQUALL_ERROR, ERROR_FAILED, reason);
    if (!line->closed)
        line->handlers.on_closed(line->context, error);
}

static void line_deliver(Line *line)
{
    g_autoptr(json_t) message =
        json_loadb(line->partial->str, line->partial->len, JSON_REJECT_DUPLICATES, NULL);
    g_string_truncate(line->partial, 0);
    if (json_is_string(json_object_get(message, "type")))
        line->handlers.on_message(line->context, message);
    else
        line_fail(line, "it sent something that is not a message");
}

static void line_take(Line *line, const char *at, const char *end)
{
    while (at < end && !line->ended) {
        const char *newline = memchr(at, '\n', end - at), *next = newline ? newline + 1 : end;
        g_string_append_len(line->partial, at, next - at);
        at = next;
        if (line->partial->len > (size_t)CHANNEL_MAX_LINE + 1)
            line_fail(line, "it sent a message of more than 4 MiB");
        else if (newline)
            line_deliver(line);
    }
}

static void line_hear(Line *line, const Envelope *envelope)
{
    Receipt receipt = tether_receive(&line->tether, envelope, clock_now());
    if (receipt == RECEIPT_IGNORED)
        return;
    if (receipt != RECEIPT_TAKEN) {
        line_fail(line, "a message from it was lost");
    } else if (envelope->kind == ENVELOPE_END) {
        g_autofree char *reason =
            text_printable(envelope->body, (gssize)MIN(envelope->length, REASON_BYTES));
        line_fail(line, reason);
    } else {
        line_flush(line);
        if (line->closed)
            line_end(line);
        line_take(line, envelope->body, envelope->body + envelope->length);
    }
}

/* The subject holds the host's token, under which the server lets no other host publish. */
static void on_letter(void *context, const Letter *letter)
{
    const Broker *broker = context;
    Line *line = g_hash_table_lookup(broker->lines, letter->subject);
    if (!line)
        return;
    g_rc_box_acquire(line);
    Envelope envelope;
    if (!letter->data)
        line_fail(line, "its agent is not connected to the fleet");
    else if (envelope_unpack(letter->data, &envelope))
        line_hear(line, &envelope);
    line_release(line);
}

static void line_tick(Line *line)
{
    TetherHealth health = tether_tick(&line->tether);
    if (line->failure) {
        line_fail(line, line->failure);
    } else if (health == TETHER_DEAD) {
        g_autoptr(GError) trouble = bus_trouble(line->broker->bus);
        line_fail(line, trouble ? trouble->message : "its agent does not answer");
    } else if (health == TETHER_IDLE && !line->ended) {
        line_post(line, ENVELOPE_DATA, NULL, 0);
    }
}

static void on_tick(evutil_socket_t fd G_GNUC_UNUSED, short what G_GNUC_UNUSED, void *context)
{
    Broker *broker = context;
    /* A handler may open or close any line. */
    GList *lines = g_hash_table_get_values(broker->lines);
    for (GList *item = lines; item; item = item->next)
        g_rc_box_acquire(item->data);
    for (GList *item = lines; item; item = item->next)
        line_tick(item->data);
    g_list_free_full(lines, line_release);
    if (g_hash_table_size(broker->lines) > 0)
        timer_set(broker->ticking, clock_now() + TETHER_TICK);
}

static void *line_open(void *medium, const Host *host, const CarrierHandlers *handlers,
                       void *context)
{
    Broker *broker = medium;
    g_autofree char *token = subject_token(host->name);
    ReturnAddress address = {broker->session, ++broker->lines_opened};
    Line *line = g_rc_box_new(Line);
    *line = (Line){
        .broker = broker,
        .to = g_strdup_printf(SUBJECT_TO_HOST, token),
        .from = return_subject(token, address),
        .tether = {.address = address},
        .handlers = *handlers,
        .context = context,
        .unsent = g_string_new(NULL),
        .partial = g_string_new(NULL),
    };
    g_hash_table_insert(broker->lines, line->from, g_rc_box_acquire(line));
    if (!evtimer_pending(broker->ticking, NULL))
        timer_set(broker->ticking, clock_now() + TETHER_TICK);
    line_post(line, ENVELOPE_KNOCK, NULL, 0);
    return line;
}

static void line_send(void *connection, json_t *message)
{
    Line *line = connection;
    g_autoptr(json_t) owned = message;
    if (line->ended || line->failure)
        return;
    g_autofree char *text = json_dumps(owned, JSON_COMPACT);
    if (!text || strlen(text) > (size_t)CHANNEL_MAX_LINE || line->unsent->len > MAX_UNSENT) {
        line->failure = "messages for it were malformed, or too large";
        return;
    }
    g_string_append_c(g_string_append(line->unsent, text), '\n');
    if (line->tether.nonce)
        line_flush(line);
}

/* What is unsent keeps the line until the agent answers. */
static void line_close(void *connection)
{
    Line *line = connection;
    line->closed = true;
    if (line->unsent->len == 0)
        line_end(line);
    line_release(line);
}

const Carrier broker_carrier = {line_open, line_send, line_close};

Broker *broker_connect(Loop *loop, const Membership *membership, GError **error)
{
    static const BusHandlers handlers = {.on_letter = on_letter};
    Broker *broker = g_new(Broker, 1);
    *broker = (Broker){
        .fleet = g_strdup(membership->fleet),
        .server_count = membership->servers->len,
        .session = nonce_draw(),
        .lines = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, line_release),
        .ticking = evtimer_new(loop, on_tick, broker),
    };
    g_autofree char *subject =
        g_strdup_printf(SUBJECT_FROM_HOST ".%" PRIx64 ".*", "*", broker->session);
    broker->bus = bus_new(loop, membership, subject, &handlers, broker, error);
    if (broker->bus && bus_await(broker->bus, error))
        return broker;
    broker_free(broker);
    return NULL;
}

void broker_free(Broker *broker)
{
    if (!broker)
        return;
    Instant deadline = clock_now() + LINGER_TIME;
    while (g_hash_table_size(broker->lines) > 0 && clock_now() < deadline)
        bus_pump(broker->bus, deadline);
    bus_free(broker->bus);
    g_hash_table_unref(broker->lines);
    event_free(broker->ticking);
    g_free(broker->fleet);
    g_free(broker);
}

Store *broker_store_new(Broker *broker)
{
    return stream_store_new(broker->bus, broker->fleet, broker->server_count);
}
