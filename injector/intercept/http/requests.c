/* HTTP/1, from the client to the server. */
#include "injector/intercept/http/exchange.h"

#define DEEPEST_PIPELINE 256

/* What the client left unfinished is never sent. */
static bool request_await(Http1 *http)
{
    Leg *client = &http->connection->client, *server = &http->connection->server;
    const Exchange *last = g_queue_peek_tail(&http->exchanges);
    if (!client->ended || (last && last->copy && last->asked))
        return false;
    leg_consume(client, client->input.length);
    leg_pass_end(client, server);
    return false;
}

static void request_begin(Http1 *http, Head *head)
{
    Exchange *exchange = g_new(Exchange, 1);
    Slice method = head->call.method;
    *exchange = (Exchange){
        .method = slice_equal(method, SLICE("HEAD"))      ? HTTP_HEAD
                  : slice_equal(method, SLICE("CONNECT")) ? HTTP_CONNECT
                                                          : HTTP_GET,
        .continues = head->continues,
        .keeps_alive = head->keeps_alive,
        .link.data = exchange,
    };
    head->call.port = connection_destination(http->connection).port;
    attempt_begin(&exchange->attempt, &http->connection->origin, &head->call, connection_wake,
                  http->connection);
    exchange->alone = exchange->attempt.blows || head->upgrades || exchange->method == HTTP_CONNECT;
    g_queue_push_tail_link(&http->exchanges, &exchange->link);
    http->request.head_length = head->length;
    http->request.stage = STAGE_GATE;
}

static bool request_read_head(Http1 *http)
{
    Leg *client = &http->connection->client;
    const Exchange *last = g_queue_peek_tail(&http->exchanges);
    if (client->input.length == 0)
        return request_await(http);
    if ((last && last->alone) || http->exchanges.length >= DEEPEST_PIPELINE || http->closes ||
        client->ending)
        return false;
    if (http->request.reader.scanned == 0 && slice_starts(client->input, SLICE("\r\n"))) {
        leg_consume(client, strlen("\r\n"));
        return true;
    }
    Head head;
    ReadResult result = reader_take_request(&http->request.reader, client->input, &head);
    if (result == READ_MORE)
        return request_await(http);
    if (result == READ_DONE)
        request_begin(http, &head);
    else
        http->refusal = result == READ_TOO_LARGE ? HTTP_STATUS_REQUEST_HEADER_FIELDS_TOO_LARGE
                                                 : HTTP_STATUS_BAD_REQUEST;
    return true;
}

static void request_move(Http1 *http, Exchange *exchange, size_t length)
{
    Leg *client = &http->connection->client;
    if (exchange->copy && exchange->copy->len + length > LARGEST_COPY) {
        origin_tally(&http->connection->origin, TALLY_TOO_LARGE);
        g_clear_pointer(&exchange->copy, g_byte_array_unref);
    }
    if (exchange->copy)
        g_byte_array_append(exchange->copy, (const uint8_t *)client->input.text, (unsigned)length);
    if (exchange->forwarded)
        leg_write(&http->connection->server, (Slice){client->input.text, length});
    leg_consume(client, length);
}

/* While a request is held, the server may tire of a connection that is idle to it. */
static bool request_pass_gate(Http1 *http, Exchange *exchange)
{
    Connection *connection = http->connection;
    Attempt *attempt = &exchange->attempt;
    if (attempt->blows) {
        if (http->exchanges.length > 1 || leg_is_full(&connection->client))
            return false;
        if (http->spent) {
            connection_finish(connection);
            return false;
        }
        if (attempt_holds(attempt, BLOW_HOLD_REQUEST))
            return false;
        const Blow *answer = attempt_strike(attempt, BLOW_ANSWER);
        exchange->reply = answer ? answer->reply : NULL;
        if (!answer && attempt_striker(attempt, BLOW_DUPLICATE))
            exchange->copy = g_byte_array_new();
        if (!answer && (connection->server.ended || connection->server.input.length > 0))
            connection_redial(connection);
    }
    exchange->forwarded = !exchange->reply;
    request_move(http, exchange, http->request.head_length);
    http->request.stage = STAGE_BODY;
    return true;
}

static bool request_read_body(Http1 *http, Exchange *exchange)
{
    size_t length = 0;
    ReadResult result =
        reader_take_body(&http->request.reader, http->connection->client.input, &length);
    if (result == READ_MALFORMED) {
        attempt_report(&exchange->attempt, OUTCOME_CLIENT_GAVE_UP);
        if (http->exchanges.length > 1)
            http->connection->aborted = true;
        http1_refuse(http, HTTP_STATUS_BAD_REQUEST);
        return false;
    }
    request_move(http, exchange, length);
    if (result == READ_MORE)
        return request_await(http);
    exchange->asked = true;
    http->request.stage = STAGE_HEAD;
    exchanges_prune(http);
    return true;
}

bool requests_step(Http1 *http)
{
    if (http->refusal) {
        if (http->exchanges.length == 0)
            http1_refuse(http, http->refusal);
        return false;
    }
    Exchange *exchange = g_queue_peek_tail(&http->exchanges);
    if (http->request.stage == STAGE_HEAD || !exchange)
        return request_read_head(http);
    return http->request.stage == STAGE_GATE ? request_pass_gate(http, exchange)
                                             : request_read_body(http, exchange);
}
