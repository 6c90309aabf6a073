#include "controller/runner/session.h"

#include "common/protocol.h"
#include "common/units.h"

typedef struct {
    int64_t id;
    ReplyHandler handler;
    void *subject;
} Pending;

struct Session {
    const World *world;
    const Host *host;
    GHashTable *pending; /* by id */
    int64_t last_id;
    bool connected, greeted, open;
    const char *phase; /* or NULL */
    json_t *gates;
    Instant last_heard, last_beat;
    Instant waiting_since; /* the hello, the last reply, or the first request after those */
};

Session *session_new(const World *world, const Host *host)
{
    Session *session = g_new0(Session, 1);
    session->world = world;
    session->host = host;
    session->pending = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, g_free);
    session->last_id = HELLO_ID;
    return session;
}

void session_free(Session *session)
{
    g_hash_table_unref(session->pending);
    g_free(session);
}

static Instant session_now(const Session *session)
{
    return session->world->now(session->world->context);
}

void session_connect(Session *session)
{
    session->connected = true;
    session->world->agent_connect(session->world->context, session->host);
}

void session_note_hello(Session *session)
{
    session->greeted = true;
    session->waiting_since = session_now(session);
}

void session_disconnect(Session *session)
{
    if (session->connected)
        session->world->agent_disconnect(session->world->context, session->host);
    session->connected = session->greeted = session->open = false;
    g_hash_table_remove_all(session->pending);
}

bool session_is_connected(const Session *session)
{
    return session->connected;
}

void session_request(Session *session, const char *type, json_t *members, ReplyHandler handler,
                     void *subject)
{
    g_autoptr(json_t) message = members ? members : json_object();
    if (!session->connected)
        return;
    int64_t id = ++session->last_id;
    json_object_set_new(message, "type", json_string(type));
    json_object_set_new(message, "id", json_integer(id));
    session->world->agent_send(session->world->context, session->host, g_steal_pointer(&message));

    if (g_hash_table_size(session->pending) == 0)
        session->waiting_since = session_now(session);
    Pending *pending = g_new(Pending, 1);
    *pending = (Pending){id, handler, subject};
    g_hash_table_insert(session->pending, &pending->id, pending);
}

bool session_receive(Session *session, const json_t *message)
{
    session->last_heard = session_now(session);
    if (!message_is(message, "reply"))
        return false;
    int64_t id = message_integer(message, "id");
    g_autofree Pending *pending = NULL;
    if (!g_hash_table_steal_extended(session->pending, &id, NULL, (void **)&pending))
        return true;
    session->waiting_since = session->last_heard;
    g_autoptr(GError) error = NULL;
    message_check(message, &error);
    if (pending->handler)
        pending->handler(pending->subject, message, error);
    return true;
}

void session_set_open(Session *session, bool open)
{
    session->open = open;
    session->last_heard = session->last_beat = session_now(session);
}

static void session_beat(Session *session)
{
    session->last_beat = session_now(session);
    session->world->agent_send(
        session->world->context, session->host,
        json_pack("{s:s, s:s*, s:o*}", "type", "heartbeat", "phase", session->phase, "gates",
                  json_array_size(session->gates) ? json_copy(session->gates) : NULL));
}

void session_set_phase(Session *session, const char *phase, json_t *gates)
{
    session->gates = gates;
    session->phase = phase;
    if (session->open)
        session_beat(session);
}

Duration session_neglect(const Session *session, Instant now)
{
    return session->open ? now - session->last_beat : 0;
}

void session_excuse(Session *session, Duration stall)
{
    session->last_heard += stall;
    session->waiting_since += stall;
}

bool session_tick(Session *session, GError **error)
{
    Instant now = session_now(session);
    if (session->greeted && g_hash_table_size(session->pending) > 0 &&
        now - session->waiting_since >= REQUEST_TIMEOUT)
        return raise_error(error, ERROR_FAILED, "it answered no request for %s",
                           duration_format(REQUEST_TIMEOUT).text);
    if (!session->open)
        return true;
    if (now - session->last_heard >= HEARTBEAT_TIMEOUT)
        return raise_error(error, ERROR_FAILED, "it was silent for %s",
                           duration_format(HEARTBEAT_TIMEOUT).text);
    if (now - session->last_beat >= HEARTBEAT_INTERVAL)
        session_beat(session);
    return true;
}
