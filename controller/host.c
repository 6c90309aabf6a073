#include "controller/host.h"

#include "common/protocol.h"
#include "common/units.h"
#include "controller/local/enclosure.h"
#include "controller/fleet/uplink.h"
#include "controller/runner/session.h"

typedef struct {
    Loop *loop;
    json_t *reply;
    GError *error;
} Exchange;

static void exchange_on_connected(void *context, const json_t *hello G_GNUC_UNUSED)
{
    const Exchange *exchange = context;
    event_base_loopexit(exchange->loop, &(struct timeval){.tv_sec = REQUEST_TIMEOUT / SECOND});
}

static void exchange_on_message(void *context, const json_t *message)
{
    Exchange *exchange = context;
    if (!message_is(message, "reply") || exchange->reply || exchange->error)
        return;
    if (message_check(message, &exchange->error))
        exchange->reply = json_deep_copy(message);
    event_base_loopbreak(exchange->loop);
}

static void exchange_on_lost(void *context, const GError *error)
{
    Exchange *exchange = context;
    if (!exchange->reply && !exchange->error)
        exchange->error = g_error_copy(error);
    event_base_loopbreak(exchange->loop);
}

json_t *host_request(const char *policy, const char *type, const char *run, GError **error)
{
    static const UplinkHandlers handlers = {exchange_on_connected, exchange_on_message,
                                            exchange_on_lost};
    g_autoptr(Loop) loop = loop_new();
    Exchange exchange = {.loop = loop};
    g_autoptr(Uplink) link = uplink_new(loop, policy, &handlers, &exchange);
    uplink_connect(link);
    uplink_send(link, json_pack("{s:s, s:i, s:o*}", "type", type, "id", HELLO_ID + 1, "run",
                                run ? json_text(run) : NULL));
    event_base_dispatch(loop);
    if (exchange.error)
        g_propagate_error(error, exchange.error);
    else if (!exchange.reply)
        g_set_error(error, SQUALL_ERROR, ERROR_FAILED, "the agent did not answer within %s",
                    duration_format(REQUEST_TIMEOUT).text);
    return exchange.reply;
}

json_t *host_recover(const char *policy, GError **error)
{
    json_t *reply = host_request(policy, "recover", NULL, error);
    if (reply)
        enclosures_sweep(json_object_get(reply, "undone"), json_object_get(reply, "left"));
    return reply;
}
