#include "injector/intercept/http/stream.h"

#include <llhttp.h>

#include "common/http.h"
#include "injector/intercept/http/reply.h"

static void stream_advance(Stream *stream);

static nghttp2_session *stream_session(const Stream *stream, Side side)
{
    return stream->http->sessions[side];
}

static size_t message_length(const Message *message)
{
    return message->data ? evbuffer_get_length(message->data) : 0;
}

static void message_add_data(Message *message, Slice data)
{
    if (!message->data)
        message->data = evbuffer_new();
    evbuffer_add(message->data, data.text, data.length);
}

static bool message_is_bare(const Message *message)
{
    return message->ended && message_length(message) == 0 && message->trailers.count == 0;
}

Stream *stream_new(Http2 *http, int32_t id)
{
    Stream *stream = g_new(Stream, 1);
    *stream = (Stream){http, .ids[SIDE_CLIENT] = id, .link.data = stream};
    g_queue_push_tail_link(&http->streams, &stream->link);
    return stream;
}

void stream_free(Stream *stream)
{
    for (Side side = 0; side < SIDES; side++) {
        block_clear(&stream->messages[side].head);
        block_clear(&stream->messages[side].trailers);
        g_clear_pointer(&stream->messages[side].data, evbuffer_free);
    }
    g_clear_pointer(&stream->copy, evbuffer_free);
    attempt_clear(&stream->attempt);
    g_queue_unlink(&stream->http->streams, &stream->link);
    g_free(stream);
}

/* Lets the sender send that much more. */
static void stream_open_window(const Stream *stream, Side side, size_t length)
{
    if (stream->ids[side] && length > 0)
        nghttp2_session_consume_stream(stream_session(stream, side), stream->ids[side], length);
}

static void stream_drop(Stream *stream, Side side)
{
    Message *message = &stream->messages[side];
    message->dropped = true;
    stream_open_window(stream, side, message->own ? 0 : message_length(message));
    g_clear_pointer(&message->data, evbuffer_free);
}

/* The client has the whole response only once the server has answered twice. */
static bool stream_withholds(const Stream *stream)
{
    return stream->messages[SIDE_SERVER].ended && (stream->copy || stream->repeating);
}

static void stream_reset(const Stream *stream, Side side, uint32_t error)
{
    if (stream->ids[side])
        nghttp2_submit_rst_stream(stream_session(stream, side), NGHTTP2_FLAG_NONE,
                                  stream->ids[side], error);
}

static void stream_fail(Stream *stream, uint32_t error)
{
    attempt_report(&stream->attempt, OUTCOME_SERVER_GAVE_UP);
    stream_reset(stream, SIDE_CLIENT, error);
}

static ssize_t message_read(nghttp2_session *session, int32_t id, uint8_t *buffer, size_t size,
                            uint32_t *flags, nghttp2_data_source *source, void *context)
{
    Stream *stream = source->ptr;
    Side side = session == ((Http2 *)context)->sessions[SIDE_SERVER] ? SIDE_CLIENT : SIDE_SERVER;
    Message *message = &stream->messages[side];
    size_t length = MIN(size, message_length(message));
    if (length == 0 && message->broken)
        stream_fail(stream, message->error);
    message->deferred = (length == 0 && !message->ended) || message->dropped ||
                        (side == SIDE_SERVER && (stream_withholds(stream) ||
                                                 attempt_holds(&stream->attempt, BLOW_HOLD_BODY)));
    if (message->deferred)
        return NGHTTP2_ERR_DEFERRED;
    if (length > 0)
        evbuffer_remove(message->data, buffer, length);
    stream_open_window(stream, side, message->own ? 0 : length);
    if (!message->ended || message_length(message) > 0)
        return (ssize_t)length;

    *flags |= NGHTTP2_DATA_FLAG_EOF;
    if (message->trailers.count > 0) {
        nghttp2_nv pairs[HEAD_FIELDS];
        block_list(&message->trailers, pairs);
        nghttp2_submit_trailer(session, id, pairs, message->trailers.count);
        *flags |= NGHTTP2_DATA_FLAG_NO_END_STREAM;
    }
    return (ssize_t)length;
}

/* Passes on the head of the message that `side` has sent. */
static void stream_send_head(Stream *stream, Side side)
{
    Message *message = &stream->messages[side];
    nghttp2_session *session = stream_session(stream, !side);
    nghttp2_data_provider provider = {{.ptr = stream}, message_read};
    const nghttp2_data_provider *body = message_is_bare(message) ? NULL : &provider;
    nghttp2_nv pairs[HEAD_FIELDS];
    block_list(&message->head, pairs);
    message->sent = true;
    if (side == SIDE_SERVER) {
        nghttp2_submit_response(session, stream->ids[SIDE_CLIENT], pairs, message->head.count,
                                body);
        return;
    }
    int32_t id = nghttp2_submit_request(session, NULL, pairs, message->head.count, body, stream);
    stream->ids[SIDE_SERVER] = MAX(id, 0);
    if (id < 0 && !stream->messages[SIDE_SERVER].ended)
        stream_fail(stream, NGHTTP2_REFUSED_STREAM);
}

static void block_add_number(Block *block, Slice name, int64_t number)
{
    char text[24];
    block_add(block, name,
              (Slice){text, (size_t)g_snprintf(text, sizeof text, "%" G_GINT64_FORMAT, number)},
              NGHTTP2_NV_FLAG_NONE);
}

/* nghttp2 puts names in lower case as it sends them. */
static void stream_invent_response(Stream *stream, const HttpReply *reply)
{
    Message *response = &stream->messages[SIDE_SERVER];
    HeaderField fields[HEAD_FIELDS];
    Call call = block_to_call(&stream->messages[SIDE_CLIENT].head, fields);
    block_add_number(&response->head, SLICE(":status"), reply->status);
    ARRAY_FOREACH (const Header, header, reply->headers)
        block_add(&response->head, slice_of(header->name), slice_of(header->value),
                  NGHTTP2_NV_FLAG_NONE);
    Slice body = reply_body(reply);
    if (body.length > 0)
        block_add_number(&response->head, SLICE("content-length"), (int64_t)body.length);
    if (body.length > 0 && !slice_equal(call.method, SLICE("HEAD")))
        message_add_data(response, body);
    response->own = response->headed = response->ended = true;
    stream->attempt.status = (int)reply->status;
    stream->messages[SIDE_CLIENT].sent = true;
    stream_drop(stream, SIDE_CLIENT);
}

static void stream_copy(Stream *stream, Slice data)
{
    if (stream->copy && evbuffer_get_length(stream->copy) + data.length > LARGEST_COPY) {
        origin_tally(stream->attempt.origin, TALLY_TOO_LARGE);
        g_clear_pointer(&stream->copy, evbuffer_free);
    }
    if (stream->copy)
        evbuffer_add(stream->copy, data.text, data.length);
}

static void stream_pass_request(Stream *stream)
{
    if (attempt_holds(&stream->attempt, BLOW_HOLD_REQUEST))
        return;
    const Blow *answer = attempt_strike(&stream->attempt, BLOW_ANSWER);
    if (answer) {
        g_clear_pointer(&stream->copy, evbuffer_free);
        stream_invent_response(stream, answer->reply);
    } else if (!stream->http->connection->server.ended) {
        stream_send_head(stream, SIDE_CLIENT);
    }
}

/* A lost response ends with the fault, as its connection would have. */
static void stream_pass_response(Stream *stream)
{
    Attempt *attempt = &stream->attempt;
    Message *response = &stream->messages[SIDE_SERVER];
    if (!stream->lost && attempt_holds(attempt, BLOW_HOLD_RESPONSE))
        return;
    if (!stream->lost && !response->own && attempt_strike(attempt, BLOW_LOSE)) {
        stream->lost = true;
        stream_drop(stream, SIDE_SERVER);
    }
    if (!stream->lost && !stream_withholds(stream)) {
        stream_send_head(stream, SIDE_SERVER);
    } else if (stream->lost && !attempt_holds(attempt, BLOW_LOSE)) {
        response->sent = true;
        stream_fail(stream, NGHTTP2_INTERNAL_ERROR);
    }
}

static void stream_advance(Stream *stream)
{
    Message *request = &stream->messages[SIDE_CLIENT], *response = &stream->messages[SIDE_SERVER];
    if (request->headed && !request->sent && stream->ids[SIDE_CLIENT])
        stream_pass_request(stream);
    if (response->headed && !response->sent && stream->ids[SIDE_CLIENT])
        stream_pass_response(stream);
    for (Side side = 0; side < SIDES; side++) {
        if (stream->messages[side].deferred && stream->ids[!side])
            nghttp2_session_resume_data(stream_session(stream, !side), stream->ids[!side]);
        stream->messages[side].deferred = false;
    }
}

static void stream_wake(G_GNUC_UNUSED evutil_socket_t fd, short what, void *context)
{
    Stream *stream = context;
    stream_advance(stream);
    connection_wake(-1, what, stream->http->connection);
}

bool stream_take_header(Stream *stream, Side side, Slice name, Slice value, uint8_t flags)
{
    Message *message = &stream->messages[side];
    return message->ended ||
           block_add(message->headed ? &message->trailers : &message->head, name, value, flags);
}

void stream_take_data(Stream *stream, Side side, Slice data)
{
    Message *message = &stream->messages[side];
    if (side == SIDE_CLIENT)
        stream_copy(stream, data);
    if (message->dropped || message->ended)
        stream_open_window(stream, side, data.length);
    else
        message_add_data(message, data);
}

static void stream_judge(Stream *stream)
{
    HeaderField fields[HEAD_FIELDS];
    Call call = block_to_call(&stream->messages[SIDE_CLIENT].head, fields);
    call.port = connection_destination(stream->http->connection).port;
    attempt_begin(&stream->attempt, &stream->http->connection->origin, &call, stream_wake, stream);
    if (attempt_striker(&stream->attempt, BLOW_DUPLICATE))
        stream->copy = evbuffer_new();
}

/* False for an interim response, which is passed on at once. */
static bool stream_take_status(Stream *stream)
{
    Block *head = &stream->messages[SIDE_SERVER].head;
    if (block_status(head) >= HTTP_STATUS_OK) {
        stream->attempt.status = block_status(head);
        return true;
    }
    nghttp2_nv pairs[HEAD_FIELDS];
    block_list(head, pairs);
    if (stream->ids[SIDE_CLIENT])
        nghttp2_submit_headers(stream_session(stream, SIDE_CLIENT), NGHTTP2_FLAG_NONE,
                               stream->ids[SIDE_CLIENT], NULL, pairs, head->count, NULL);
    block_clear(head);
    return false;
}

void stream_take_frame(Stream *stream, Side side, const nghttp2_frame *frame)
{
    Message *message = &stream->messages[side];
    if (frame->hd.type == NGHTTP2_HEADERS && !message->headed) {
        if (side == SIDE_CLIENT)
            stream_judge(stream);
        message->headed = side == SIDE_CLIENT || stream_take_status(stream);
    }
    message->ended |= (frame->hd.flags & NGHTTP2_FLAG_END_STREAM) != 0;
    if (side == SIDE_SERVER && message->ended && stream->copy &&
        !stream->messages[SIDE_CLIENT].ended) {
        origin_tally(stream->attempt.origin, TALLY_TOO_LARGE);
        g_clear_pointer(&stream->copy, evbuffer_free);
    }
    stream_advance(stream);
}

/* A server that has answered may decline the rest of the request. That must follow the answer. */
static void stream_pass_refusal(const Stream *stream)
{
    if (stream->delivered && !stream->ids[SIDE_SERVER] && !stream->messages[SIDE_SERVER].own &&
        !stream->messages[SIDE_CLIENT].ended)
        stream_reset(stream, SIDE_CLIENT, NGHTTP2_NO_ERROR);
}

void stream_note_delivery(Stream *stream)
{
    const Message *response = &stream->messages[SIDE_SERVER];
    stream->attempt.status = block_grpc_status(
        response->trailers.count ? &response->trailers : &response->head, stream->attempt.status);
    stream->delivered = true;
    attempt_report(&stream->attempt, OUTCOME_ANSWERED);
    stream_pass_refusal(stream);
}

static void stream_repeat(Stream *stream)
{
    Message *request = &stream->messages[SIDE_CLIENT];
    stream_drop(stream, SIDE_CLIENT);
    request->data = g_steal_pointer(&stream->copy);
    request->dropped = false;
    request->own = true;
    stream_send_head(stream, SIDE_CLIENT);
    stream->repeating = stream->ids[SIDE_SERVER] != 0;
}

static void stream_lose_server(Stream *stream, uint32_t error)
{
    Message *response = &stream->messages[SIDE_SERVER];
    stream->repeating = false;
    if (response->ended && stream->copy && attempt_strike(&stream->attempt, BLOW_DUPLICATE)) {
        stream_repeat(stream);
        return;
    }
    g_clear_pointer(&stream->copy, evbuffer_free);
    stream_drop(stream, SIDE_CLIENT);
    if (response->ended || stream->lost) {
        stream_pass_refusal(stream);
    } else if (response->headed) {
        attempt_report(&stream->attempt, OUTCOME_SERVER_GAVE_UP);
        response->broken = true;
        response->error = error;
    } else {
        stream_fail(stream, error);
    }
}

static void stream_lose_client(Stream *stream, uint32_t error)
{
    bool whole = stream->delivered && stream->messages[SIDE_CLIENT].ended;
    attempt_report(&stream->attempt, OUTCOME_CLIENT_GAVE_UP);
    stream_drop(stream, SIDE_SERVER);
    if (!whole)
        stream_reset(stream, SIDE_SERVER, error == NGHTTP2_NO_ERROR ? NGHTTP2_CANCEL : error);
}

void stream_close(Stream *stream, Side side, uint32_t error)
{
    stream->ids[side] = 0;
    if (side == SIDE_SERVER)
        stream_lose_server(stream, error);
    else
        stream_lose_client(stream, error);
    if (stream->ids[SIDE_CLIENT] || stream->ids[SIDE_SERVER])
        stream_advance(stream);
    else
        stream_free(stream);
}

void stream_desert(Stream *stream, bool lingering)
{
    Message *request = &stream->messages[SIDE_CLIENT];
    if (stream_owes(stream)) {
        stream->repeating = false;
        g_clear_pointer(&stream->copy, evbuffer_free);
        stream_advance(stream);
    } else if (request->headed && !stream->attempt.reported && (lingering || !request->sent)) {
        stream_fail(stream, request->sent ? NGHTTP2_INTERNAL_ERROR : NGHTTP2_REFUSED_STREAM);
        request->sent = true;
    }
}

bool stream_owes(const Stream *stream)
{
    const Message *response = &stream->messages[SIDE_SERVER];
    return stream->ids[SIDE_CLIENT] && !stream->delivered &&
           (stream->lost || response->ended || response->broken);
}
