#include "controller/fleet/carriers/doorway.h"

#include <fcntl.h>

#include "common/channel.h"
#include "common/protocol.h"
#include "common/units.h"
#include "controller/local/access.h"
#include "controller/local/agent_process.h"

/* An agent on demand may leave just as a client arrives, so the first attempts can miss. */
#define MAX_ATTEMPTS 20
#define RETRY_STEP (5 * MILLISECOND)

/* A new agent first waits for the last one's warden, and undoes what is in the journal. */
#define START_TIMEOUT (30 * SECOND)
#define HELLO_TIMEOUT (10 * SECOND)

struct Doorway {
    Loop *loop;
    const char *policy;
    CarrierHandlers handlers;
    void *context;
    Channel *channel;
    GPtrArray *agents;  /* AgentProcess: each that it has started */
    bool starting;      /* the last of them has yet to report */
    json_t *unanswered; /* all that was sent, until the agent says something; else NULL */
    unsigned attempts;
    Event *retry, *deadline;
    GError *failure; /* to report at the deadline */
};

static void doorway_attempt(Doorway *doorway);

static void doorway_close(void *connection)
{
    Doorway *doorway = connection;
    g_clear_pointer(&doorway->channel, channel_free);
    g_clear_pointer(&doorway->unanswered, json_decref);
    g_clear_error(&doorway->failure);
    timer_set(doorway->retry, NEVER);
    timer_set(doorway->deadline, NEVER);
}

/* Takes ownership of `error`, and reports it from the loop once `delay` has passed. */
static void doorway_fail_after(Doorway *doorway, Duration delay, GError *error)
{
    g_clear_error(&doorway->failure);
    doorway->failure = error;
    timer_set(doorway->deadline, clock_now() + delay);
}

static void doorway_limit(Doorway *doorway, Duration limit, const char *what)
{
    doorway_fail_after(doorway, limit,
                       g_error_new(SQUALL_ERROR, ERROR_FAILED, "the agent did not %s within %s",
                                   what, duration_format(limit).text));
}

static void doorway_lose(Doorway *doorway, const GError *error)
{
    doorway_close(doorway);
    doorway->handlers.on_closed(doorway->context, error);
}

static void doorway_on_deadline(evutil_socket_t fd G_GNUC_UNUSED, short events G_GNUC_UNUSED,
                                void *data)
{
    Doorway *doorway = data;
    g_autoptr(GError) error = g_steal_pointer(&doorway->failure);
    doorway_lose(doorway, error);
}

static void doorway_on_retry(evutil_socket_t fd G_GNUC_UNUSED, short events G_GNUC_UNUSED,
                             void *data)
{
    doorway_attempt(data);
}

static void doorway_retry(Doorway *doorway)
{
    timer_set(doorway->retry, clock_now() + (doorway->attempts - 1) * RETRY_STEP);
}

static void doorway_on_message(void *context, const json_t *message)
{
    Doorway *doorway = context;
    if (doorway->unanswered)
        timer_set(doorway->deadline, NEVER);
    g_clear_pointer(&doorway->unanswered, json_decref);
    doorway->handlers.on_message(doorway->context, message);
}

static void doorway_on_closed(void *context, const char *reason)
{
    Doorway *doorway = context;
    g_autoptr(GError) error = g_error_new_literal(SQUALL_ERROR, ERROR_FAILED, reason);
    g_clear_pointer(&doorway->channel, channel_free);
    if (doorway->unanswered)
        doorway_retry(doorway);
    else
        doorway_lose(doorway, error);
}

static void doorway_on_started(void *context, const GError *error)
{
    Doorway *doorway = context;
    doorway->starting = false;
    if (!doorway->unanswered || doorway->channel)
        return;
    if (error)
        doorway_lose(doorway, error);
    else
        doorway_retry(doorway);
}

static void doorway_attach(Doorway *doorway, int fd)
{
    static const ChannelHandlers handlers = {doorway_on_message, doorway_on_closed};
    doorway->channel = channel_new(doorway->loop, fd, &handlers, doorway);
    size_t i = 0;
    json_t *message = NULL;
    json_array_foreach (doorway->unanswered, i, message)
        channel_send(doorway->channel, json_incref(message));
    doorway_limit(doorway, HELLO_TIMEOUT, "answer");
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

static bool doorway_start_agent(Doorway *doorway, GError **error)
{
    if (!doorway->starting) {
        AgentProcess *agent = state_is_writable(state_directory(), error)
                                  ? agent_process_start(doorway->loop, doorway->policy,
                                                        doorway_on_started, doorway, error)
                                  : NULL;
        if (!agent)
            return false;
        g_ptr_array_add(doorway->agents, agent);
        doorway->starting = true;
    }
    doorway_limit(doorway, START_TIMEOUT, "start");
    return true;
}

static bool doorway_try(Doorway *doorway, GError **error)
{
    const char *directory = state_directory();
    if (++doorway->attempts > MAX_ATTEMPTS)
        return raise_error(error, ERROR_FAILED, "no agent stays up in %s", directory);
    auto_fd fd = agent_socket_connect(directory);
    if (fd >= 0) {
        if (agent_socket_trusted_peer(fd) < 0)
            return raise_error(error, ERROR_REFUSED, "the agent in %s is another user's",
                               directory);
        doorway_attach(doorway, g_steal_fd(&fd));
        return true;
    }
    if (errno == ENOENT || errno == ECONNREFUSED)
        return doorway_start_agent(doorway, error);
    access_set_error(error, errno, "reach the agent in", directory);
    return false;
}

static void doorway_attempt(Doorway *doorway)
{
    GError *error = NULL;
    if (!doorway_try(doorway, &error))
        doorway_fail_after(doorway, 0, error);
}

static void *doorway_open(void *medium, const Host *host G_GNUC_UNUSED,
                          const CarrierHandlers *handlers, void *context)
{
    Doorway *doorway = medium;
    doorway->handlers = *handlers;
    doorway->context = context;
    doorway->attempts = 0;
    doorway->unanswered = json_array();
    doorway_attempt(doorway);
    return doorway;
}

static void doorway_send(void *connection, json_t *message)
{
    Doorway *doorway = connection;
    if (doorway->unanswered)
        json_array_append(doorway->unanswered, message);
    if (doorway->channel)
        channel_send(doorway->channel, message);
    else
        json_decref(message);
}

const Carrier doorway_carrier = {
    .open = doorway_open, .send = doorway_send, .close = doorway_close};

Doorway *doorway_new(Loop *loop, const char *policy)
{
    Doorway *doorway = g_new(Doorway, 1);
    *doorway = (Doorway){
        .loop = loop,
        .policy = policy,
        .agents = g_ptr_array_new_with_free_func((GDestroyNotify)agent_process_free),
        .retry = evtimer_new(loop, doorway_on_retry, doorway),
        .deadline = evtimer_new(loop, doorway_on_deadline, doorway),
    };
    return doorway;
}

void doorway_free(Doorway *doorway)
{
    if (!doorway)
        return;
    doorway_close(doorway);
    g_ptr_array_unref(doorway->agents);
    event_free(doorway->retry);
    event_free(doorway->deadline);
    g_free(doorway);
}
