#include "injector/intercept/http/exchange.h"

#include "injector/intercept/http/reply.h"

static void exchange_free(Http1 *http, Exchange *exchange)
{
    g_queue_unlink(&http->exchanges, &exchange->link);
    attempt_clear(&exchange->attempt);
    g_clear_pointer(&exchange->copy, g_byte_array_unref);
    g_clear_pointer(&exchange->withheld, g_byte_array_unref);
    g_free(exchange);
}

void exchanges_prune(Http1 *http)
{
    Exchange *oldest = g_queue_peek_head(&http->exchanges);
    if (oldest && oldest->asked && oldest->answered)
        exchange_free(http, oldest);
}

void http1_refuse(Http1 *http, int status)
{
    Connection *connection = http->connection;
    const Exchange *oldest = g_queue_peek_head(&http->exchanges);
    origin_tally(&connection->origin, TALLY_MALFORMED);
    if (http->begun || (oldest && oldest->answered)) {
        connection->aborted = true;
        return;
    }
    HttpReply reply = {status, NULL, "Squall refuses malformed or ambiguous HTTP\n"};
    reply_write(&connection->client, &reply, false, true);
    connection_finish(connection);
}

static void http1_start(Connection *connection)
{
    ((Http1 *)connection->state)->connection = connection;
}

static bool http1_goes_on(const Connection *connection)
{
    return !connection->next && !connection->aborted;
}

/* A client that has shut its side may still be reading, so its requests go on. */
static void http1_note_departure(Http1 *http)
{
    for (GList *link = http->exchanges.head; link; link = link->next) {
        Exchange *exchange = link->data;
        attempt_report(&exchange->attempt, OUTCOME_CLIENT_GAVE_UP);
    }
}

static void http1_advance(Connection *connection)
{
    Http1 *http = connection->state;
    while (http1_goes_on(connection) && (responses_step(http) || requests_step(http)))
        continue;
    if (connection->client.ended)
        http1_note_departure(http);
    connection->aborted |= connection->client.broken;
}

static bool http1_is_between(const Connection *connection)
{
    const Http1 *http = connection->state;
    return http->exchanges.length == 0 && connection->client.input.length == 0;
}

static bool http1_clear(Connection *connection, Outcome outcome)
{
    Http1 *http = connection->state;
    bool busy = false;
    for (Exchange *exchange = NULL; (exchange = g_queue_peek_head(&http->exchanges));) {
        busy |= !exchange->attempt.reported;
        attempt_report(&exchange->attempt, outcome);
        exchange_free(http, exchange);
    }
    return busy;
}

const Dialect http1_dialect = {sizeof(Http1), http1_start, http1_advance, http1_is_between,
                               http1_clear};
