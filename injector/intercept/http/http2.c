#include "injector/intercept/http/stream.h"

/* Together they bound what one connection can make the interceptor hold. */
#define MOST_STREAMS 1000
#define STREAM_WINDOW (256 * 1024)

#define CONNECTION_WINDOW (1 << 30)

static Side session_side(const Http2 *http, const nghttp2_session *session)
{
    return session == http->sessions[SIDE_SERVER] ? SIDE_SERVER : SIDE_CLIENT;
}

static Leg *http2_leg(const Http2 *http, Side side)
{
    return side == SIDE_SERVER ? &http->connection->server : &http->connection->client;
}

static int on_begin(nghttp2_session *session, const nghttp2_frame *frame, void *http)
{
    if (frame->hd.type == NGHTTP2_HEADERS && frame->headers.cat == NGHTTP2_HCAT_REQUEST)
        nghttp2_session_set_stream_user_data(session, frame->hd.stream_id,
                                             stream_new(http, frame->hd.stream_id));
    return 0;
}

static int on_header(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
                     size_t name_length, const uint8_t *value, size_t value_length, uint8_t flags,
                     void *context)
{
    Http2 *http = context;
    Stream *stream = nghttp2_session_get_stream_user_data(session, frame->hd.stream_id);
    if (!stream || stream_take_header(stream, session_side(http, session),
                                      (Slice){(const char *)name, name_length},
                                      (Slice){(const char *)value, value_length}, flags))
        return 0;
    origin_tally(&http->connection->origin, TALLY_MALFORMED);
    return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
}

/* Only streams have windows to speak of, so that one that is held cannot hold up the rest. */
static int on_data(nghttp2_session *session, G_GNUC_UNUSED uint8_t flags, int32_t id,
                   const uint8_t *data, size_t length, void *http)
{
    Stream *stream = nghttp2_session_get_stream_user_data(session, id);
    nghttp2_session_consume_connection(session, length);
    if (stream)
        stream_take_data(stream, session_side(http, session), (Slice){(const char *)data, length});
    return 0;
}

static void http2_mirror_settings(Http2 *http)
{
    nghttp2_session *server = http->sessions[SIDE_SERVER];
    uint32_t streams =
        nghttp2_session_get_remote_settings(server, NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS);
    nghttp2_settings_entry settings[] = {
        {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, STREAM_WINDOW},
        {NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, MIN(streams, MOST_STREAMS)},
        {NGHTTP2_SETTINGS_ENABLE_CONNECT_PROTOCOL,
         nghttp2_session_get_remote_settings(server, NGHTTP2_SETTINGS_ENABLE_CONNECT_PROTOCOL)},
    };
    nghttp2_submit_settings(http->sessions[SIDE_CLIENT], NGHTTP2_FLAG_NONE, settings,
                            settings[2].value ? 3 : 2);
    http->greeted = true;
}

static void http2_warn(Http2 *http)
{
    if (!http->warned)
        nghttp2_submit_shutdown_notice(http->sessions[SIDE_CLIENT]);
    http->warned = true;
}

static int on_frame(nghttp2_session *session, const nghttp2_frame *frame, void *context)
{
    Http2 *http = context;
    Side side = session_side(http, session);
    Stream *stream = nghttp2_session_get_stream_user_data(session, frame->hd.stream_id);
    uint8_t type = frame->hd.type;
    if (stream && (type == NGHTTP2_HEADERS || type == NGHTTP2_DATA))
        stream_take_frame(stream, side, frame);
    else if (side == SIDE_SERVER && type == NGHTTP2_GOAWAY)
        http2_warn(http);
    else if (side == SIDE_SERVER && type == NGHTTP2_SETTINGS &&
             !(frame->hd.flags & NGHTTP2_FLAG_ACK))
        http2_mirror_settings(http);
    return 0;
}

static int on_sent(nghttp2_session *session, const nghttp2_frame *frame, void *http)
{
    Stream *stream = nghttp2_session_get_stream_user_data(session, frame->hd.stream_id);
    if (!stream || session_side(http, session) != SIDE_CLIENT)
        return 0;
    if (frame->hd.type == NGHTTP2_HEADERS && stream->messages[SIDE_SERVER].sent)
        attempt_note_answer(&stream->attempt);
    if ((frame->hd.type == NGHTTP2_HEADERS || frame->hd.type == NGHTTP2_DATA) &&
        frame->hd.flags & NGHTTP2_FLAG_END_STREAM)
        stream_note_delivery(stream);
    return 0;
}

static int on_invalid(G_GNUC_UNUSED nghttp2_session *session,
                      G_GNUC_UNUSED const nghttp2_frame *frame, int error, void *http)
{
    if (error != NGHTTP2_ERR_REFUSED_STREAM && error != NGHTTP2_ERR_STREAM_CLOSED)
        origin_tally(&((Http2 *)http)->connection->origin, TALLY_MALFORMED);
    return 0;
}

static int on_close(nghttp2_session *session, int32_t id, uint32_t error, void *http)
{
    Stream *stream = nghttp2_session_get_stream_user_data(session, id);
    if (stream)
        stream_close(stream, session_side(http, session), error);
    return 0;
}

/* A client whose calls time out under a fault cancels them faster than nghttp2 would allow. */
static void http2_make_sessions(Http2 *http)
{
    nghttp2_session_callbacks *callbacks = NULL;
    nghttp2_option *options = NULL;
    if (nghttp2_session_callbacks_new(&callbacks) < 0 || nghttp2_option_new(&options) < 0)
        g_error("out of memory");
    nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_begin);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
    nghttp2_session_callbacks_set_on_frame_send_callback(callbacks, on_sent);
    nghttp2_session_callbacks_set_on_invalid_frame_recv_callback(callbacks, on_invalid);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_close);
    nghttp2_option_set_no_auto_window_update(options, true);
    nghttp2_option_set_no_closed_streams(options, true);
    nghttp2_option_set_no_rfc9113_leading_and_trailing_ws_validation(options, true);
    nghttp2_option_set_max_send_header_block_length(options, 2 * HEAD_BYTES);
    nghttp2_option_set_stream_reset_rate_limit(options, UINT32_MAX, UINT32_MAX);
    if (nghttp2_session_server_new2(&http->sessions[SIDE_CLIENT], callbacks, http, options) < 0 ||
        nghttp2_session_client_new2(&http->sessions[SIDE_SERVER], callbacks, http, options) < 0)
        g_error("out of memory");
    nghttp2_option_del(options);
    nghttp2_session_callbacks_del(callbacks);
}

static void http2_start(Connection *connection)
{
    Http2 *http = connection->state;
    http->connection = connection;
    http2_make_sessions(http);
    nghttp2_settings_entry settings[] = {
        {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, STREAM_WINDOW},
        {NGHTTP2_SETTINGS_ENABLE_PUSH, false},
    };
    nghttp2_submit_settings(http->sessions[SIDE_SERVER], NGHTTP2_FLAG_NONE, settings,
                            G_N_ELEMENTS(settings));
    for (Side side = 0; side < SIDES; side++)
        nghttp2_session_set_local_window_size(http->sessions[side], NGHTTP2_FLAG_NONE, 0,
                                              CONNECTION_WINDOW);
}

static void http2_receive(Http2 *http, Side side)
{
    Leg *leg = http2_leg(http, side);
    if (leg->input.length > 0 &&
        nghttp2_session_mem_recv(http->sessions[side], (const uint8_t *)leg->input.text,
                                 leg->input.length) < 0) {
        origin_tally(&http->connection->origin, TALLY_MALFORMED);
        http->connection->aborted = true;
    }
    leg_consume(leg, leg->input.length);
}

/* True if it sent anything, which may have given the other session something to send. */
static bool http2_send(Http2 *http, Side side)
{
    Leg *leg = http2_leg(http, side);
    bool sent = false;
    while (!leg_is_full(leg)) {
        const uint8_t *bytes = NULL;
        ssize_t length = nghttp2_session_mem_send(http->sessions[side], &bytes);
        http->connection->aborted |= length < 0;
        if (length <= 0)
            break;
        leg_write(leg, (Slice){(const char *)bytes, (size_t)length});
        sent = true;
    }
    return sent;
}

static bool http2_owes(const Http2 *http)
{
    for (const GList *link = http->streams.head; link; link = link->next)
        if (stream_owes(link->data))
            return true;
    return false;
}

static bool session_is_over(nghttp2_session *session)
{
    return !nghttp2_session_want_read(session) && !nghttp2_session_want_write(session);
}

static void http2_flush(Http2 *http)
{
    for (bool sent = true; sent && !http->connection->aborted;) {
        sent = http2_send(http, SIDE_SERVER);
        sent |= http->greeted && http2_send(http, SIDE_CLIENT);
    }
}

static bool http2_is_deserted(const Http2 *http)
{
    return http->connection->server.ended || session_is_over(http->sessions[SIDE_SERVER]);
}

/* Naming the last stream lets the client repeat those that are still on their way. True once the
 * client has all that it will get. */
static bool http2_wind_up(Http2 *http)
{
    nghttp2_session *client = http->sessions[SIDE_CLIENT];
    bool lingering = http2_owes(http);
    for (GList *link = http->streams.head; link; link = link->next)
        stream_desert(link->data, lingering);
    http2_flush(http);
    if (!http->dismissed)
        nghttp2_submit_goaway(client, NGHTTP2_FLAG_NONE,
                              nghttp2_session_get_last_proc_stream_id(client), NGHTTP2_NO_ERROR,
                              NULL, 0);
    http->dismissed = http->warned = true;
    http2_flush(http);
    return !http2_owes(http) && !nghttp2_session_want_write(client);
}

/* The client waits for the server's settings: given a higher limit on streams first, it would open
 * more than the server takes. */
static void http2_advance(Connection *connection)
{
    Http2 *http = connection->state;
    http2_receive(http, SIDE_SERVER);
    if (!http->greeted && (connection->client.ended || http2_is_deserted(http)))
        http2_mirror_settings(http);
    if (http->greeted)
        http2_receive(http, SIDE_CLIENT);
    if (connection->origin.draining)
        http2_warn(http);
    http2_flush(http);
    if (connection->client.ended || session_is_over(http->sessions[SIDE_CLIENT]) ||
        (http2_is_deserted(http) && http2_wind_up(http))) {
        leg_pass_end(&connection->server, &connection->client);
        connection_finish(connection);
    }
}

static bool http2_is_between(const Connection *connection)
{
    return ((const Http2 *)connection->state)->streams.length == 0 &&
           connection->client.input.length == 0;
}

static bool http2_clear(Connection *connection, Outcome outcome)
{
    Http2 *http = connection->state;
    bool busy = http->streams.length > 0;
    for (Side side = 0; side < SIDES; side++)
        nghttp2_session_del(http->sessions[side]);
    for (Stream *stream = NULL; (stream = g_queue_peek_head(&http->streams));) {
        attempt_report(&stream->attempt, outcome);
        stream_free(stream);
    }
    return busy;
}

const Dialect http2_dialect = {sizeof(Http2), http2_start, http2_advance, http2_is_between,
                               http2_clear};
