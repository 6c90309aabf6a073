#include "controller/fleet/carriers/uplink.h"

#include "common/protocol.h"
#include "common/text.h"
#include "common/units.h"
#include "controller/fleet/carriers/doorway.h"
#include "controller/runner/session.h"

#define VERSION_CHARACTERS 40

struct Uplink {
    Route route;
    Doorway *doorway; /* the route's medium, if that is this link's own */
    UplinkHandlers handlers;
    void *context;
    void *connection;
    bool greeted;
    Event *deadline;
};

void uplink_disconnect(Uplink *link)
{
    if (link->connection)
        link->route.carrier->close(g_steal_pointer(&link->connection));
    link->greeted = false;
    timer_set(link->deadline, NEVER);
}

static void uplink_on_closed(void *context, const GError *error)
{
    Uplink *link = context;
    /* The connection may own the error. */
    g_autoptr(GError) copy = g_error_copy(error);
    uplink_disconnect(link);
    link->handlers.on_lost(link->context, copy);
}

static void uplink_on_deadline(evutil_socket_t fd G_GNUC_UNUSED, short events G_GNUC_UNUSED,
                               void *data)
{
    Uplink *link = data;
    g_autoptr(GError) error =
        g_error_new(SQUALL_ERROR, ERROR_FAILED, "the agent did not answer within %s",
                    duration_format(link->route.patience).text);
    uplink_on_closed(link, error);
}

/* An agent of another protocol should refuse, but nothing here relies on that. */
static bool hello_check(const json_t *reply, GError **error)
{
    if (!message_check(reply, error))
        return false;
    if (!message_is(reply, "reply") || message_integer(reply, "id") != HELLO_ID)
        return raise_error(error, ERROR_FAILED, "the agent's first message did not answer 'hello'");
    if (message_integer(reply, "protocol") == PROTOCOL_VERSION)
        return true;
    g_autofree char *version = text_abridge(message_text(reply, "version"), VERSION_CHARACTERS);
    return raise_error(error, ERROR_REFUSED,
                       "the agent (Squall %s) speaks protocol %" G_GINT64_FORMAT
                       ", and this controller (Squall " SQUALL_VERSION
                       ") speaks protocol %d; use one version for both",
                       version, message_integer(reply, "protocol"), PROTOCOL_VERSION);
}

static void uplink_on_message(void *context, const json_t *message)
{
    Uplink *link = context;
    g_autoptr(GError) error = NULL;
    if (link->greeted) {
        link->handlers.on_message(link->context, message);
    } else if (hello_check(message, &error)) {
        link->greeted = true;
        timer_set(link->deadline, NEVER);
        link->handlers.on_connected(link->context, message);
    } else {
        uplink_on_closed(link, error);
    }
}

void uplink_connect(Uplink *link)
{
    static const CarrierHandlers handlers = {uplink_on_message, uplink_on_closed};
    const Route *route = &link->route;
    uplink_disconnect(link);
    link->connection = route->carrier->open(route->medium, route->host, &handlers, link);
    if (route->patience)
        timer_set(link->deadline, clock_now() + route->patience);
    uplink_send(link, json_pack("{s:s, s:i, s:i, s:s}", "type", "hello", "id", HELLO_ID, "protocol",
                                PROTOCOL_VERSION, "version", SQUALL_VERSION));
}

void uplink_send(Uplink *link, json_t *message)
{
    if (link->connection)
        link->route.carrier->send(link->connection, message);
    else
        json_decref(message);
}

Uplink *uplink_new_over(Loop *loop, const Route *route, const UplinkHandlers *handlers,
                        void *context)
{
    Uplink *link = g_new(Uplink, 1);
    *link = (Uplink){
        .route = *route,
        .handlers = *handlers,
        .context = context,
        .deadline = evtimer_new(loop, uplink_on_deadline, link),
    };
    return link;
}

Uplink *uplink_new(Loop *loop, const char *policy, const UplinkHandlers *handlers, void *context)
{
    const Route route = {.carrier = &doorway_carrier, .medium = doorway_new(loop, policy)};
    Uplink *link = uplink_new_over(loop, &route, handlers, context);
    link->doorway = route.medium;
    return link;
}

void uplink_free(Uplink *link)
{
    uplink_disconnect(link);
    doorway_free(link->doorway);
    event_free(link->deadline);
    g_free(link);
}
