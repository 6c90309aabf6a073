#include "controller/fleet/uplink.h"

#include <fcntl.h>

#include "common/channel.h"
#include "common/protocol.h"
#include "common/units.h"
#include "controller/local/access.h"
#include "controller/local/agent_process.h"
#include "controller/runner/session.h"

/* An agent on demand may leave just as a client arrives, so the first attempts can miss. */
#define MAX_ATTEMPTS 20
#define RETRY_STEP (5 * MILLISECOND)

/* A new agent first waits for the last one's warden, and undoes what is in the journal. */
#define START_TIMEOUT (30 * SECOND)
#define HELLO_TIMEOUT (10 * SECOND)

struct Uplink {
    Loop *loop;
    const char *policy;
    UplinkHandlers handlers;
    void *context;
    Channel *channel;
    GPtrArray *agents;  /* AgentProcess: each that this link has started */
    bool starting;      /* the last of them has yet to report */
    json_t *unanswered; /* all that was sent, while `hello` awaits its reply; else NULL */
    unsigned attempts;
    Event *retry, *deadline;
    GError *failure; /* to report at the deadline */
};

static void uplink_attempt(Uplink *link);

void uplink_disconnect(Uplink *link)
{
    g_clear_pointer(&link->channel, channel_free);
    g_clear_pointer(&link->unanswered, json_decref);
    g_clear_error(&link->failure);
    timer_set(link->retry, NEVER);
    timer_set(link->deadline, NEVER);
}

/* Takes ownership of `error`, and reports it from the loop once `delay` has passed. */
static void uplink_fail_after(Uplink *link, Duration delay, GError *error)
{
    g_clear_error(&link->failure);
    link->failure = error;
    timer_set(link->deadline, clock_now() + delay);
}

static void uplink_limit(Uplink *link, Duration limit, const char *what)
{
    uplink_fail_after(link, limit,
                      g_error_new(SQUALL_ERROR, ERROR_FAILED, "the agent did not %s within %s",
                                  what, duration_format(limit).text));
}

static void uplink_lose(Uplink *link, const GError *error)
{
    uplink_disconnect(link);
    link->handlers.on_lost(link->context, error);
}

static void uplink_on_deadline(evutil_socket_t fd G_GNUC_UNUSED, short events G_GNUC_UNUSED,
                               void *data)
{
    Uplink *link = data;
    g_autoptr(GError) error = g_steal_pointer(&link->failure);
    uplink_lose(link, error);
}

static void uplink_on_retry(evutil_socket_t fd G_GNUC_UNUSED, short events G_GNUC_UNUSED,
                            void *data)
{
    uplink_attempt(data);
}

static void uplink_retry(Uplink *link)
{
    timer_set(link->retry, clock_now() + (link->attempts - 1) * RETRY_STEP);
}

static void uplink_on_message(void *context, const json_t *message)
{
    Uplink *link = context;
    if (!link->unanswered || message_integer(message, "id") != HELLO_ID) {
        link->handlers.on_message(link->context, message);
        return;
    }
    g_autoptr(GError) error = NULL;
    if (!message_check(message, &error)) {
        uplink_lose(link, error);
        return;
    }
    g_clear_pointer(&link->unanswered, json_decref);
    timer_set(link->deadline, NEVER);
    link->handlers.on_connected(link->context, message);
}

static void uplink_on_closed(void *context, const char *reason)
{
    Uplink *link = context;
    g_autoptr(GError) error = g_error_new_literal(SQUALL_ERROR, ERROR_FAILED, reason);
    g_clear_pointer(&link->channel, channel_free);
    if (link->unanswered)
        uplink_retry(link);
    else
        uplink_lose(link, error);
}

static void uplink_on_started(void *context, const GError *error)
{
    Uplink *link = context;
    link->starting = false;
    if (!link->unanswered || link->channel)
        return;
    if (error)
        uplink_lose(link, error);
    else
        uplink_retry(link);
}

static void uplink_open(Uplink *link, int fd)
{
    static const ChannelHandlers handlers = {uplink_on_message, uplink_on_closed};
    link->channel = channel_new(link->loop, fd, &handlers, link);
    size_t i = 0;
    json_t *message = NULL;
    json_array_foreach (link->unanswered, i, message)
        channel_send(link->channel, json_incref(message));
    uplink_limit(link, HELLO_TIMEOUT, "answer");
}

/* A user without the rights is asked for root, and no agent is started. */
static bool state_is_writable(const char *directory, GError **error)
{
    g_autofree char *existing = g_strdup(directory);
    while (faccessat(AT_FDCWD, existing, W_OK, AT_EACCESS) < 0) {
        if (errno != ENOENT) {
            access_set_error(error, errno, "write to", directory);
            return false;
        }
        g_autofree char *missing = existing;
        existing = g_path_get_dirname(missing);
    }
    return true;
}

static bool uplink_start_agent(Uplink *link, GError **error)
{
    if (!link->starting) {
        AgentProcess *agent =
            state_is_writable(state_directory(), error)
                ? agent_process_start(link->loop, link->policy, uplink_on_started, link, error)
                : NULL;
        if (!agent)
            return false;
        g_ptr_array_add(link->agents, agent);
        link->starting = true;
    }
    uplink_limit(link, START_TIMEOUT, "start");
    return true;
}

static bool uplink_try(Uplink *link, GError **error)
{
    const char *directory = state_directory();
    if (++link->attempts > MAX_ATTEMPTS)
        return raise_error(error, ERROR_FAILED, "no agent stays up in %s", directory);
    auto_fd fd = agent_socket_connect(directory);
    if (fd >= 0) {
        if (agent_socket_trusted_peer(fd) < 0)
            return raise_error(error, ERROR_REFUSED, "the agent in %s is another user's",
                               directory);
        uplink_open(link, g_steal_fd(&fd));
        return true;
    }
    if (errno == ENOENT || errno == ECONNREFUSED)
        return uplink_start_agent(link, error);
    access_set_error(error, errno, "reach the agent in", directory);
    return false;
}

static void uplink_attempt(Uplink *link)
{
    GError *error = NULL;
    if (!uplink_try(link, &error))
        uplink_fail_after(link, 0, error);
}

void uplink_connect(Uplink *link)
{
    uplink_disconnect(link);
    link->attempts = 0;
    link->unanswered = json_pack("[{s:s, s:i, s:i, s:s}]", "type", "hello", "id", HELLO_ID,
                                 "protocol", PROTOCOL_VERSION, "version", SQUALL_VERSION);
    uplink_attempt(link);
}

void uplink_send(Uplink *link, json_t *message)
{
    if (link->unanswered)
        json_array_append(link->unanswered, message);
    if (link->channel)
        channel_send(link->channel, message);
    else
        json_decref(message);
}

Uplink *uplink_new(Loop *loop, const char *policy, const UplinkHandlers *handlers, void *context)
{
    Uplink *link = g_new(Uplink, 1);
    *link = (Uplink){
        .loop = loop,
        .policy = policy,
        .handlers = *handlers,
        .context = context,
        .agents = g_ptr_array_new_with_free_func((GDestroyNotify)agent_process_free),
        .retry = evtimer_new(loop, uplink_on_retry, link),
        .deadline = evtimer_new(loop, uplink_on_deadline, link),
    };
    return link;
}

void uplink_free(Uplink *link)
{
    uplink_disconnect(link);
    g_ptr_array_unref(link->agents);
    event_free(link->retry);
    event_free(link->deadline);
    g_free(link);
}
