#include "controller/fleet/carriers/pipes.h"

#include <sys/resource.h>

#include "common/channel.h"
#include "common/units.h"
#include "controller/fleet/carriers/courier.h"

/* From the end of a stream to that of its command, whose status says more. */
#define EXIT_PATIENCE (100 * MILLISECOND)

/* For a command to deliver the last messages. */
#define PARTING_PATIENCE (2 * SECOND)
#define KILL_PATIENCE (500 * MILLISECOND)

struct Pipes {
    Loop *loop;
    Duration patience;
    GQueue waiting, parting; /* Pipe */
    unsigned handshakes;
    Event *admit;
};

typedef enum {
    PIPE_WAITING, /* for its turn */
    PIPE_GREETING,
    PIPE_OPEN,
    PIPE_ENDING, /* the stream has ended, and that is yet to be reported */
    PIPE_ENDED,
    PIPE_PARTING, /* closed, and kept until its command has exited */
} PipeStage;

typedef struct {
    Pipes *pipes;
    char *const *argv;
    CarrierHandlers handlers;
    void *context;
    PipeStage stage;
    GList place;    /* in `waiting` or `parting` */
    json_t *queued; /* while it waits */
    Courier *courier;
    Channel *channel;
    const char *reason; /* why the stream ended */
    Event *timer;
} Pipe;

static void pipe_enter(Pipe *pipe, PipeStage stage, Instant deadline)
{
    Pipes *pipes = pipe->pipes;
    if (pipe->stage == PIPE_WAITING)
        g_queue_unlink(&pipes->waiting, &pipe->place);
    if (pipe->stage == PIPE_GREETING) {
        pipes->handshakes--;
        timer_set(pipes->admit, clock_now());
    }
    pipes->handshakes += stage == PIPE_GREETING;
    pipe->stage = stage;
    timer_set(pipe->timer, deadline);
    if (stage > PIPE_OPEN)
        g_clear_pointer(&pipe->channel, channel_free);
}

static void pipe_free(Pipe *pipe)
{
    g_queue_unlink(&pipe->pipes->parting, &pipe->place);
    g_clear_pointer(&pipe->courier, courier_free);
    json_decref(pipe->queued);
    event_free(pipe->timer);
    g_free(pipe);
}

static void pipe_fail(Pipe *pipe, const char *reason)
{
    g_autofree char *text = courier_explain(pipe->courier, reason);
    g_autoptr(GError) error = g_error_new_literal(SQUALL_ERROR, ERROR_FAILED, text);
    pipe_enter(pipe, PIPE_ENDED, NEVER);
    pipe->handlers.on_closed(pipe->context, error);
}

static void pipe_on_timer(evutil_socket_t fd G_GNUC_UNUSED, short events G_GNUC_UNUSED, void *data)
{
    Pipe *pipe = data;
    if (pipe->stage == PIPE_PARTING) {
        courier_kill(pipe->courier);
    } else if (pipe->stage == PIPE_ENDING) {
        pipe_fail(pipe, pipe->reason);
    } else {
        g_autofree char *reason = g_strdup_printf("%s brought no answer within %s", pipe->argv[0],
                                                  duration_format(pipe->pipes->patience).text);
        pipe_fail(pipe, reason);
    }
}

/* At any other stage, the stream may still hold messages. */
static void pipe_on_exit(void *context)
{
    Pipe *pipe = context;
    if (pipe->stage == PIPE_PARTING)
        pipe_free(pipe);
    else if (pipe->stage == PIPE_ENDING)
        pipe_fail(pipe, pipe->reason);
}

/* A shell that refuses a login says so on its output. */
static void pipe_on_preamble(void *context, const char *line, size_t length)
{
    courier_overhear(((Pipe *)context)->courier, line, length);
}

static void pipe_on_message(void *context, const json_t *message)
{
    Pipe *pipe = context;
    if (pipe->stage == PIPE_GREETING) {
        pipe_enter(pipe, PIPE_OPEN, NEVER);
        courier_forget(pipe->courier);
    }
    pipe->handlers.on_message(pipe->context, message);
}

static void pipe_on_closed(void *context, const char *reason)
{
    Pipe *pipe = context;
    pipe->reason = g_intern_string(reason);
    pipe_enter(pipe, PIPE_ENDING,
               clock_now() + (courier_has_exited(pipe->courier) ? 0 : EXIT_PATIENCE));
}

static void pipe_start(Pipe *pipe)
{
    static const ChannelHandlers handlers = {pipe_on_message, pipe_on_closed};
    Loop *loop = pipe->pipes->loop;
    g_autoptr(json_t) queued = g_steal_pointer(&pipe->queued);
    g_autoptr(GError) error = NULL;
    int stream = -1;
    pipe->courier = courier_start(loop, pipe->argv, &stream, pipe_on_exit, pipe, &error);
    if (!pipe->courier) {
        pipe_enter(pipe, PIPE_ENDED, NEVER);
        pipe->handlers.on_closed(pipe->context, error);
        return;
    }
    pipe_enter(pipe, PIPE_GREETING, clock_now() + pipe->pipes->patience);
    pipe->channel = channel_new(loop, stream, &handlers, pipe);
    channel_divert_preamble(pipe->channel, pipe_on_preamble);
    for (size_t i = 0; i < json_array_size(queued); i++)
        channel_send(pipe->channel, json_incref(json_array_get(queued, i)));
}

/* One for each turn of the loop, so that forks do not hold up heartbeats. */
static void pipes_admit(evutil_socket_t fd G_GNUC_UNUSED, short events G_GNUC_UNUSED, void *data)
{
    Pipes *pipes = data;
    if (!pipes->waiting.head || pipes->handshakes >= PIPES_MAX_HANDSHAKES)
        return;
    timer_set(pipes->admit, clock_now());
    pipe_start(pipes->waiting.head->data);
}

static void *pipe_open(void *medium, const Host *host, const CarrierHandlers *handlers,
                       void *context)
{
    Pipes *pipes = medium;
    Pipe *pipe = g_new(Pipe, 1);
    *pipe = (Pipe){
        .pipes = pipes,
        .argv = host->argv,
        .handlers = *handlers,
        .context = context,
        .place.data = pipe,
        .queued = json_array(),
        .timer = evtimer_new(pipes->loop, pipe_on_timer, pipe),
    };
    g_queue_push_tail_link(&pipes->waiting, &pipe->place);
    timer_set(pipes->admit, clock_now());
    return pipe;
}

static void pipe_send(void *connection, json_t *message)
{
    Pipe *pipe = connection;
    if (pipe->channel)
        channel_send(pipe->channel, message);
    else if (pipe->queued)
        json_array_append_new(pipe->queued, message);
    else
        json_decref(message);
}

static void pipe_close(void *connection)
{
    Pipe *pipe = connection;
    bool delivers = pipe->stage == PIPE_OPEN;
    pipe_enter(pipe, PIPE_PARTING, clock_now() + PARTING_PATIENCE);
    g_queue_push_tail_link(&pipe->pipes->parting, &pipe->place);
    if (!pipe->courier || courier_has_exited(pipe->courier))
        pipe_free(pipe);
    else if (!delivers)
        courier_kill(pipe->courier);
}

const Carrier pipes_carrier = {.open = pipe_open, .send = pipe_send, .close = pipe_close};

Pipes *pipes_new(Loop *loop, unsigned hosts, Duration patience)
{
    /* No further than is needed, since the programs of a run inherit it. A host may have one
     * connection that is parting and one that is new. */
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = MIN(limit.rlim_cur + (rlim_t)hosts * 2 * COURIER_DESCRIPTORS, limit.rlim_max);
    setrlimit(RLIMIT_NOFILE, &limit);
    Pipes *pipes = g_new(Pipes, 1);
    *pipes =
        (Pipes){.loop = loop, .patience = patience, .admit = evtimer_new(loop, pipes_admit, pipes)};
    return pipes;
}

static void pipes_await(const Pipes *pipes, Duration patience)
{
    Instant deadline = clock_now() + patience;
    for (const GList *item = pipes->parting.head; item; item = item->next) {
        const Pipe *pipe = item->data;
        courier_await(pipe->courier, deadline);
        courier_kill(pipe->courier);
    }
}

void pipes_free(Pipes *pipes)
{
    pipes_await(pipes, PARTING_PATIENCE);
    pipes_await(pipes, KILL_PATIENCE);
    for (GList *item = pipes->parting.head, *next; item; item = next) {
        next = item->next;
        pipe_free(item->data);
    }
    event_free(pipes->admit);
    g_free(pipes);
}
