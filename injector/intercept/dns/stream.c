/* DNS over TCP. Responses may come in any order, so a query that is held holds up no other. */
#include "injector/intercept/connection.h"
#include "injector/intercept/dns/message.h"

#define MOST_QUERIES 256

typedef struct {
    Attempt attempt;
    GBytes *held; /* with its length, until it is sent on */
    uint16_t id;
} Query;

typedef struct {
    GQueue queries;
} DnsStream;

/* The length of the whole message at the start of the input, with its own length; or 0. */
static size_t leg_message_length(const Leg *leg)
{
    size_t length = leg->input.length < DNS_LENGTH_SIZE
                        ? SIZE_MAX
                        : DNS_LENGTH_SIZE + (size_t)dns_number(leg->input.text);
    return length <= leg->input.length ? length : 0;
}

static void query_end(DnsStream *dns, GList *link, Outcome outcome)
{
    g_autofree Query *query = link->data;
    attempt_report(&query->attempt, outcome);
    attempt_clear(&query->attempt);
    g_clear_pointer(&query->held, g_bytes_unref);
    g_queue_delete_link(&dns->queries, link);
}

static void stream_read_query(Connection *connection, size_t length)
{
    Leg *client = &connection->client;
    Slice message = {client->input.text + DNS_LENGTH_SIZE, length - DNS_LENGTH_SIZE};
    Question question;
    if (!question_read(message, &question)) {
        leg_forward(client, &connection->server, length);
        return;
    }
    Query *query = g_new(Query, 1);
    *query =
        (Query){.held = g_bytes_new(client->input.text, length), .id = dns_number(message.text)};
    Call call = question_to_call(&question);
    attempt_begin(&query->attempt, &connection->origin, &call, connection_wake, connection);
    g_queue_push_tail(&((DnsStream *)connection->state)->queries, query);
    leg_consume(client, length);
}

static void query_advance(Connection *connection, GList *link)
{
    Query *query = link->data;
    if (!query->held || attempt_holds(&query->attempt, BLOW_HOLD_REQUEST))
        return;
    Slice whole = {g_bytes_get_data(query->held, NULL), g_bytes_get_size(query->held)};
    const Blow *answer = attempt_strike(&query->attempt, BLOW_ANSWER);
    Question question;
    if (!answer) {
        leg_write(&connection->server, whole);
        g_clear_pointer(&query->held, g_bytes_unref);
        return;
    }
    if (answer->code != DNS_SILENCE &&
        question_read(slice_from(whole, DNS_LENGTH_SIZE), &question)) {
        Failure failure =
            question_fail(&question, slice_from(whole, DNS_LENGTH_SIZE), answer->code);
        uint16_t length = g_htons((uint16_t)failure.length);
        leg_write(&connection->client, (Slice){(const char *)&length, sizeof length});
        leg_write(&connection->client, (Slice){failure.bytes, failure.length});
    }
    query_end(connection->state, link,
              answer->code == DNS_SILENCE ? OUTCOME_CLIENT_GAVE_UP : OUTCOME_ANSWERED);
}

static void stream_read_response(Connection *connection, size_t length)
{
    DnsStream *dns = connection->state;
    const char *message = connection->server.input.text + DNS_LENGTH_SIZE;
    GList *link = length >= DNS_LENGTH_SIZE + DNS_HEADER_SIZE ? dns->queries.head : NULL;
    while (link &&
           (((Query *)link->data)->held || ((Query *)link->data)->id != dns_number(message)))
        link = link->next;
    if (link)
        query_end(dns, link, OUTCOME_ANSWERED);
    leg_forward(&connection->server, &connection->client, length);
}

/* True if any is still held. */
static bool stream_advance_queries(Connection *connection)
{
    const DnsStream *dns = connection->state;
    for (GList *link = dns->queries.head, *next = NULL; link; link = next) {
        next = link->next;
        query_advance(connection, link);
    }
    for (const GList *link = dns->queries.head; link; link = link->next)
        if (((const Query *)link->data)->held)
            return true;
    return false;
}

static void stream_advance(Connection *connection)
{
    const DnsStream *dns = connection->state;
    Leg *client = &connection->client, *server = &connection->server;
    for (size_t length = 0; (length = leg_message_length(server));)
        stream_read_response(connection, length);
    bool holds = false;
    do {
        for (size_t length = 0;
             dns->queries.length < MOST_QUERIES && (length = leg_message_length(client));)
            stream_read_query(connection, length);
        holds = stream_advance_queries(connection);
    } while (dns->queries.length < MOST_QUERIES && leg_message_length(client));

    if (server->ended)
        leg_consume(server, server->input.length);
    leg_pass_end(server, client);
    if (client->ended && !holds && !leg_message_length(client)) {
        leg_consume(client, client->input.length);
        leg_pass_end(client, server);
    }
}

static bool stream_is_between(const Connection *connection)
{
    return ((const DnsStream *)connection->state)->queries.length == 0;
}

static bool stream_clear(Connection *connection, Outcome outcome)
{
    DnsStream *dns = connection->state;
    bool busy = dns->queries.length > 0;
    while (dns->queries.head)
        query_end(dns, dns->queries.head, outcome);
    return busy;
}

const Dialect dns_dialect = {sizeof(DnsStream), NULL, stream_advance, stream_is_between,
                             stream_clear};
