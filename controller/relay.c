#include "controller/relay.h"

#include <signal.h>
#include <sys/socket.h>

#include "common/channel.h"
#include "common/protocol.h"
#include "controller/fleet/carriers/doorway.h"

#define CHUNK_SIZE 65536

typedef struct {
    Loop *loop;
    Doorway *doorway;
    void *connection; /* from the first request on */
    int64_t first_id;
    bool answered;
    GError *error;
} Relay;

/* Standard input may be a file, which no loop can watch, or share its mode with standard output.
 * So a thread copies it to a socket. */
static void *input_pump(void *data)
{
    auto_fd socket = GPOINTER_TO_INT(data);
    char chunk[CHUNK_SIZE];
    ssize_t length;
    do
        length = TEMP_FAILURE_RETRY(read(STDIN_FILENO, chunk, sizeof chunk));
    while (length > 0 && send(socket, chunk, length, MSG_NOSIGNAL) == length);
    return NULL;
}

/* A failure is passed over: a controller that has stopped reading may yet have `close` on its way.
 * While this blocks, the agent hears no heartbeat, and so ends the run. */
static void relay_on_answer(void *context, const json_t *message)
{
    ((Relay *)context)->answered = true;
    json_dumpf(message, stdout, JSON_COMPACT);
    putchar('\n');
    fflush(stdout);
}

static void relay_on_agent_lost(void *context, const GError *error)
{
    Relay *relay = context;
    if (!relay->answered) {
        g_autoptr(json_t) reply =
            json_pack("{s:s, s:I}", "type", "reply", "id", (json_int_t)relay->first_id);
        message_set_error(reply, error);
        relay_on_answer(relay, reply);
    }
    relay->error = g_error_copy(error);
    event_base_loopbreak(relay->loop);
}

static void relay_on_request(void *context, const json_t *message)
{
    static const CarrierHandlers handlers = {relay_on_answer, relay_on_agent_lost};
    Relay *relay = context;
    if (!relay->connection) {
        relay->first_id = message_integer(message, "id");
        relay->connection = doorway_carrier.open(relay->doorway, NULL, &handlers, relay);
    }
    doorway_carrier.send(relay->connection, json_incref((json_t *)message));
}

static void relay_on_input_ended(void *context, const char *reason G_GNUC_UNUSED)
{
    event_base_loopbreak(((Relay *)context)->loop);
}

bool relay_run(const char *policy, GError **error)
{
    static const ChannelHandlers handlers = {relay_on_request, relay_on_input_ended};
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return raise_errno(error, errno, "cannot read standard input");
    sigaction(SIGPIPE, &(struct sigaction){.sa_handler = SIG_IGN}, NULL);
    /* It keeps the process's name, by which faults spare it. */
    g_thread_unref(g_thread_new("squall", input_pump, GINT_TO_POINTER(ends[1])));
    g_autoptr(Loop) loop = loop_new();
    g_autoptr(Doorway) doorway = doorway_new(loop, policy);
    Relay relay = {.loop = loop, .doorway = doorway};
    Channel *input = channel_new(loop, ends[0], &handlers, &relay);
    event_base_dispatch(loop);
    channel_free(input);
    if (!relay.error)
        return true;
    g_propagate_prefixed_error(error, relay.error, "no link to the agent: ");
    return false;
}
