/* HTTP/1, from the server to the client. */
#include "injector/intercept/http/exchange.h"

#include "injector/intercept/http/reply.h"

/* When the fault has ended, the client is told with its last response not to send another. */
static bool response_is_last(const Http1 *http, const Exchange *exchange)
{
    return http->connection->origin.draining && http->exchanges.length == 1 && exchange->asked &&
           http->connection->client.input.length == 0;
}

static bool response_conclude(Http1 *http, Exchange *exchange)
{
    attempt_report(&exchange->attempt, OUTCOME_ANSWERED);
    exchange->answered = true;
    http->response.stage = STAGE_HEAD;
    http->begun = false;
    if (http->upgrades) {
        origin_tally(&http->connection->origin, TALLY_FOREIGN);
        connection_become(http->connection, &opaque_dialect);
    } else if (http->closes) {
        connection_finish(http->connection);
    }
    exchanges_prune(http);
    return true;
}

/* A client that expects to be told to go on may or may not send its body now. */
static bool response_invent(Http1 *http, Exchange *exchange)
{
    if (attempt_holds(&exchange->attempt, BLOW_HOLD_RESPONSE))
        return false;
    http->upgrades = false;
    http->closes = !exchange->keeps_alive || (exchange->continues && !exchange->asked) ||
                   response_is_last(http, exchange) || http->connection->server.ended;
    exchange->attempt.status = (int)exchange->reply->status;
    reply_write(&http->connection->client, exchange->reply, exchange->method == HTTP_HEAD,
                http->closes);
    return response_conclude(http, exchange);
}

/* Ends a response that is not for the client, and that the server has spoilt. */
static bool response_abandon(Http1 *http)
{
    http->closes = true;
    http->response.stage = STAGE_AFTER;
    return true;
}

static bool response_refuse(Http1 *http, const Exchange *exchange)
{
    if (exchange->withheld || exchange->lost)
        return response_abandon(http);
    http1_refuse(http, HTTP_STATUS_BAD_GATEWAY);
    return false;
}

/* The server has ended in the middle of a response, or before one. */
static bool response_break_off(Http1 *http, Exchange *exchange)
{
    Leg *client = &http->connection->client, *server = &http->connection->server;
    if (!server->ended)
        return false;
    leg_consume(server, server->input.length);
    if (exchange->withheld || exchange->lost)
        return response_abandon(http);
    attempt_report(&exchange->attempt, OUTCOME_SERVER_GAVE_UP);
    leg_pass_end(server, client);
    return false;
}

static bool response_read_head(Http1 *http, Exchange *exchange)
{
    Leg *client = &http->connection->client, *server = &http->connection->server;
    if (server->input.length == 0)
        return response_break_off(http, exchange);
    Head head;
    ReadResult result =
        reader_take_response(&http->response.reader, server->input, exchange->method, &head);
    if (result == READ_MORE)
        return response_break_off(http, exchange);
    if (result != READ_DONE)
        return response_refuse(http, exchange);
    if (head.status < HTTP_STATUS_OK && !head.upgrades) {
        leg_write(client, (Slice){server->input.text, exchange->withheld ? 0 : head.length});
        leg_consume(server, head.length);
        return true;
    }
    if (!exchange->withheld)
        exchange->attempt.status = head.status;
    http->upgrades = head.upgrades;
    http->keeps_alive = head.keeps_alive;
    http->response.head_length = head.length;
    http->response.stage = STAGE_GATE;
    return true;
}

static bool exchange_repeats(const Http1 *http, const Exchange *exchange)
{
    return exchange->copy && exchange->asked && !http->upgrades &&
           attempt_striker(&exchange->attempt, BLOW_DUPLICATE);
}

/* `last` if these bytes end the response. */
static void response_move(Http1 *http, Exchange *exchange, size_t length, bool last)
{
    Leg *server = &http->connection->server;
    Slice bytes = {server->input.text, length};
    leg_consume(server, length);
    if (exchange->withheld)
        return;
    if (last && exchange_repeats(http, exchange)) {
        exchange->withheld = g_byte_array_new();
        g_byte_array_append(exchange->withheld, (const uint8_t *)bytes.text, (unsigned)length);
    } else if (!exchange->lost) {
        leg_write(&http->connection->client, bytes);
        http->begun = true;
    }
}

static bool response_pass_gate(Http1 *http, Exchange *exchange)
{
    Leg *server = &http->connection->server;
    Attempt *attempt = &exchange->attempt;
    size_t length = http->response.head_length;
    if (!exchange->withheld) {
        if (attempt_holds(attempt, BLOW_HOLD_RESPONSE))
            return false;
        exchange->lost = attempt_strike(attempt, BLOW_LOSE) != NULL;
    }
    if (!exchange->lost && !exchange->withheld)
        attempt_note_answer(attempt);
    if (!exchange->lost && !exchange->copy && !exchange->withheld && !http->upgrades &&
        response_is_last(http, exchange)) {
        head_write_closing(&http->connection->client, (Slice){server->input.text, length});
        leg_consume(server, length);
        http->closes = http->begun = true;
    } else {
        response_move(http, exchange, length, http->response.reader.complete);
    }
    http->response.stage = STAGE_BODY;
    return true;
}

static bool response_read_body(Http1 *http, Exchange *exchange)
{
    Leg *server = &http->connection->server;
    Reader *reader = &http->response.reader;
    if (!reader->complete && !exchange->lost && attempt_holds(&exchange->attempt, BLOW_HOLD_BODY))
        return false;
    size_t length = 0;
    ReadResult result = reader_take_body(reader, server->input, &length);
    if (result == READ_MALFORMED)
        return response_refuse(http, exchange);
    bool last = result == READ_DONE ||
                (server->ended && !server->broken && llhttp_message_needs_eof(&reader->parser));
    response_move(http, exchange, length, last);
    if (!last)
        return response_break_off(http, exchange);
    http->response.stage = STAGE_AFTER;
    return true;
}

static void exchange_repeat(Http1 *http, Exchange *exchange)
{
    Connection *connection = http->connection;
    g_autoptr(GByteArray) copy = g_steal_pointer(&exchange->copy);
    http->closes = !http->keeps_alive || !exchange->keeps_alive;
    if (http->closes || connection->server.ended)
        connection_redial(connection);
    attempt_strike(&exchange->attempt, BLOW_DUPLICATE);
    leg_write(&connection->server, (Slice){(const char *)copy->data, copy->len});
    http->response.stage = STAGE_HEAD;
}

/* Nothing can follow a lost response, so the connection ends with the fault. */
static bool response_wind_up(Http1 *http, Exchange *exchange)
{
    Connection *connection = http->connection;
    if (exchange->copy && exchange->withheld) {
        exchange_repeat(http, exchange);
        return true;
    }
    if (exchange->copy && !exchange->asked)
        origin_tally(&connection->origin, TALLY_TOO_LARGE);
    g_clear_pointer(&exchange->copy, g_byte_array_unref);
    if (exchange->lost) {
        if (connection->client.ended)
            attempt_report(&exchange->attempt, OUTCOME_CLIENT_GAVE_UP);
        else if (attempt_holds(&exchange->attempt, BLOW_LOSE))
            return false;
        connection_finish(connection);
        return false;
    }
    if (exchange->withheld)
        leg_write(&connection->client,
                  (Slice){(const char *)exchange->withheld->data, exchange->withheld->len});
    http->spent = !http->keeps_alive;
    return response_conclude(http, exchange);
}

/* A server may say why it closes an idle connection, as with 408. */
static bool response_expect_none(Http1 *http)
{
    Leg *client = &http->connection->client, *server = &http->connection->server;
    if (server->input.length == 0) {
        leg_pass_end(server, client);
        return false;
    }
    leg_forward(server, client, server->input.length);
    connection_finish(http->connection);
    return false;
}

bool responses_step(Http1 *http)
{
    Exchange *exchange = g_queue_peek_head(&http->exchanges);
    if (!exchange || exchange->answered)
        return response_expect_none(http);
    if (!exchange->forwarded)
        return exchange->reply &&
               (http->request.stage != STAGE_BODY || !http->request.reader.complete) &&
               response_invent(http, exchange);
    switch (http->response.stage) {
    case STAGE_HEAD:
        return response_read_head(http, exchange);
    case STAGE_GATE:
        return response_pass_gate(http, exchange);
    case STAGE_BODY:
        return response_read_body(http, exchange);
    default:
        return response_wind_up(http, exchange);
    }
}
