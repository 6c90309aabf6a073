#include "tests/fuzz/stage.h"

#include <sys/eventfd.h>
#include <sys/socket.h>

#include "common/document.h"
#include "injector/intercept/connection.h"
#include "injector/intercept/dns/intake.h"

#define MOST_MOVES 32
#define MANY_TIMES 300
#define MANY_BYTES ((size_t)140 * 1024)

/* The outpost comes first, so that the functions that are given it can find the rest. */
typedef struct {
    Outpost outpost;
    Network network;
    struct network_bpf bpf;
    struct network_bpf__bss shared;
    Interceptor interceptor;
    uint64_t netns;
    int client, server, resolver;
    Transcript transcript;
} Stage;

/* The ring of datagrams, as libbpf's caller sees it. */
struct ring_buffer {
    ring_buffer_sample_fn take;
    void *context;
};

/* These replace all that would touch the kernel. */
#pragma GCC diagnostic ignored "-Wunused-parameter"
/* NOLINTBEGIN(misc-unused-parameters) */

STAND_IN(int, outpost_socket, Outpost *outpost, int family, int type, const struct owner *owner)
{
    Stage *stage = (Stage *)outpost;
    int ends[2], *far = type == SOCK_STREAM ? &stage->server : &stage->resolver;
    socket_pair_open(type, ends);
    fd_clear(far);
    *far = ends[1];
    return ends[0];
}

STAND_IN(void, outpost_forge, Outpost *outpost, struct end from, struct end to, uint32_t scope,
         const void *payload, size_t length)
{
    g_free(g_memdup2(payload, length));
}

STAND_IN(void, outpost_forge_refusal, Outpost *outpost, struct end from, struct end to,
         uint32_t scope)
{
}

STAND_IN(Outpost *, outpost_ref, Outpost *outpost)
{
    return outpost;
}

STAND_IN(void, outpost_unref, Outpost *outpost)
{
}

STAND_IN(bool, rule_hears, const Network *network, unsigned slot, const struct arrival *arrival,
         bool anyone)
{
    return true;
}

STAND_IN(int, connect, int fd, const struct sockaddr *address, socklen_t length)
{
    return 0;
}

STAND_IN(int, bind, int fd, const struct sockaddr *address, socklen_t length)
{
    return 0;
}

STAND_IN(int, setsockopt, int fd, int level, int name, const void *value, socklen_t length)
{
    return 0;
}

/* The intake's ring is made and used within one call of stage_ask. */
static struct ring_buffer ring;
static int ring_fd = -1;

STAND_IN(int, bpf_map__fd, const struct bpf_map *map)
{
    return ring_fd;
}

STAND_IN(struct ring_buffer *, ring_buffer__new, int map, ring_buffer_sample_fn take, void *context,
         const struct ring_buffer_opts *options)
{
    ring = (struct ring_buffer){take, context};
    return &ring;
}

STAND_IN(void, ring_buffer__free, struct ring_buffer *freed)
{
}

/* NOLINTEND(misc-unused-parameters) */

static void stage_add_fault(Stage *stage, const char *keys)
{
    g_autofree char *yaml = g_strdup_printf("{target: {cgroup: shop}, for: 9h, %s}", keys);
    g_autoptr(GError) error = NULL;
    g_autoptr(Node) step = document_parse("fault.yaml", yaml, strlen(yaml), &error);
    g_assert_no_error(error);
    g_autoptr(FaultSpec) spec = fault_spec_load(step, NULL, &error);
    g_assert_no_error(error);
    Tamper *tamper = tamper_new(&(Fault){.spec = spec}, NULL);
    tamper->until = NEVER;
    tamper->started = true;
    g_ptr_array_add(stage->interceptor.tampers, tamper);
}

static Stage *stage_new(void)
{
    Stage *stage = g_new0(Stage, 1);
    stage->client = stage->server = stage->resolver = -1;
    stage->transcript = (Transcript){g_string_new(NULL), g_string_new(NULL), false};
    stage->network.bpf = &stage->bpf;
    stage->network.shared = &stage->shared;
    Interceptor *interceptor = &stage->interceptor;
    interceptor->network = &stage->network;
    interceptor->loop = loop_new();
    interceptor->tampers = g_ptr_array_new_with_free_func(tamper_unref);
    interceptor->outposts = g_hash_table_new(g_int64_hash, g_int64_equal);
    g_hash_table_insert(interceptor->outposts, &stage->netns, &stage->outpost);
    interceptor->room = G_MAXUINT;
    interceptor->sweep = evtimer_new(interceptor->loop, origins_sweep, interceptor);
    return stage;
}

/* Closes what is still open, after which nothing may refer to a fault. */
static void stage_free(Stage *stage)
{
    Interceptor *interceptor = &stage->interceptor;
    for (Origin *origin; (origin = g_queue_peek_head(&interceptor->origins));)
        origin->methods->close(origin, !origin->methods->is_spent(origin, clock_now() + HOUR));
    g_assert_cmpuint(interceptor->held.length, ==, 0);
    PTR_ARRAY_FOREACH (const Tamper, tamper, interceptor->tampers) {
        g_assert_cmpuint(tamper->origins, ==, 0);
        g_assert_cmpuint(tamper->tallies[TALLY_AFFECTED], <=, tamper->tallies[TALLY_MATCHED]);
    }
    g_ptr_array_unref(interceptor->tampers);
    g_hash_table_unref(interceptor->outposts);
    event_free(interceptor->sweep);
    event_base_free(interceptor->loop);
    fd_clear(&stage->client);
    fd_clear(&stage->server);
    fd_clear(&stage->resolver);
    g_free(stage);
}

/* True if there was anything. `kept` may be NULL. */
static bool socket_empty(int fd, GString *kept)
{
    char chunk[16 * 1024];
    bool any = false;
    for (ssize_t length; (length = recv(fd, chunk, sizeof chunk, 0)) > 0; any = true)
        if (kept)
            g_string_append_len(kept, chunk, length);
    return any;
}

static void stage_settle(Stage *stage)
{
    for (bool moved = true; moved;) {
        event_base_loop(stage->interceptor.loop, EVLOOP_NONBLOCK);
        moved = socket_empty(stage->client, NULL);
        moved |= socket_empty(stage->server, stage->transcript.delivered);
    }
}

static void stage_connect(Stage *stage)
{
    int ends[2];
    socket_pair_open(SOCK_STREAM, ends);
    stage->client = ends[1];
    struct arrival arrival = {.inquiry.ends.protocol = IPPROTO_TCP};
    connection_open(&stage->interceptor, &stage->outpost, ends[0], &arrival, (struct end){0});
}

static void stage_send(Stage *stage, int fd, Input bytes, unsigned times)
{
    g_autoptr(GString) all = g_string_new(NULL);
    for (unsigned i = 0; i < times && all->len < MANY_BYTES; i++)
        g_string_append_len(all, bytes.at, (gssize)bytes.length);
    ssize_t sent = send(fd, all->str, all->len, MSG_NOSIGNAL);
    if (sent > 0 && fd == stage->client)
        g_string_append_len(stage->transcript.sent, all->str, sent);
}

static void stage_ask(Stage *stage, Input bytes)
{
    Input query = input_take_until(&bytes, "=>");
    struct taken_datagram taken = {.length = MIN(query.length, LONGEST_DATAGRAM)};
    memcpy(taken.payload, query.at, taken.length);
    ring_fd = eventfd(0, EFD_CLOEXEC);
    Intake *intake = intake_new(&stage->interceptor, NULL);
    ring.take(ring.context, &taken, sizeof taken);
    intake_free(intake);
    fd_clear(&ring_fd);
    if (bytes.length > 0)
        stage_send(stage, stage->resolver, bytes, 1);
}

static void stage_end_faults(Stage *stage)
{
    PTR_ARRAY_FOREACH (Tamper, tamper, stage->interceptor.tampers)
        tamper->until = 0;
    attempts_wake(&stage->interceptor);
}

static void stage_move(Stage *stage, Input move)
{
    uint8_t letter = input_take_byte(&move);
    if (letter == 'c' || letter == 'm')
        stage_send(stage, stage->client, move, letter == 'm' ? MANY_TIMES : 1);
    else if (letter == 's' || letter == 'M')
        stage_send(stage, stage->server, move, letter == 'M' ? MANY_TIMES : 1);
    else if (letter == 'C' || letter == 'S')
        shutdown(letter == 'C' ? stage->client : stage->server, SHUT_WR);
    else if (letter == 'u')
        stage_ask(stage, move);
    else if (letter == 'x')
        stage_end_faults(stage);
    else if (letter == 'd' && stage->interceptor.origins.head)
        origin_drain(stage->interceptor.origins.head->data, NEVER);
    stage_settle(stage);
}

Transcript stage_play(const char *const *faults, Input script)
{
    Stage *stage = stage_new();
    unsigned chosen = input_take_byte(&script) << 1 | 1;
    for (unsigned i = 0; faults[i]; i++)
        if (chosen >> i & 1)
            stage_add_fault(stage, faults[i]);
    stage_connect(stage);
    for (int moves = 0; moves < MOST_MOVES && script.length > 0; moves++)
        stage_move(stage, input_take_until(&script, "~~"));
    Transcript transcript = stage->transcript;
    PTR_ARRAY_FOREACH (const Tamper, tamper, stage->interceptor.tampers)
        transcript.struck |= tamper->tallies[TALLY_AFFECTED] > 0;
    stage_free(stage);
    return transcript;
}

void transcript_clear(Transcript *transcript)
{
    g_string_free(transcript->sent, true);
    g_string_free(transcript->delivered, true);
}
