/* After a first byte of `f` comes a stream to be cut into messages, and after `e` NATS envelopes.
 * Any other chooses a simulated run, and the lines that follow are what its agents lie about. */
#include <sys/socket.h>

#include "common/bus/envelope.h"
#include "common/channel.h"
#include "common/protocol.h"
#include "tests/fuzz/fuzz.h"
#include "tests/unit/controller/simulation.h"

#define MARK "~~"

typedef struct {
    json_t *messages;
    bool closed;
} Listener;

static void on_message(void *context, const json_t *message)
{
    Listener *listener = context;
    g_assert_true(!listener->closed && json_is_string(json_object_get(message, "type")));
    json_array_append_new(listener->messages, json_deep_copy(message));
}

static void on_closed(void *context, const char *reason)
{
    Listener *listener = context;
    g_assert_true(!listener->closed && *reason);
    listener->closed = true;
}

static void on_preamble(G_GNUC_UNUSED void *context, const char *line, size_t length)
{
    g_assert_null(memchr(line, '\n', length));
}

static json_t *stream_read(Input stream, size_t piece, bool preamble)
{
    static const ChannelHandlers handlers = {on_message, on_closed};
    g_autoptr(Loop) loop = loop_new();
    int ends[2];
    socket_pair_open(SOCK_STREAM, ends);
    Listener listener = {json_array(), false};
    Channel *channel = channel_new(loop, ends[0], &handlers, &listener);
    if (preamble)
        channel_divert_preamble(channel, on_preamble);
    for (size_t at = 0; at < stream.length && !listener.closed;) {
        ssize_t sent = send(ends[1], stream.at + at, MIN(piece, stream.length - at), MSG_NOSIGNAL);
        at += (size_t)MAX(sent, 0);
        event_base_loop(loop, EVLOOP_NONBLOCK);
    }
    close(ends[1]);
    event_base_dispatch(loop);
    g_assert_true(listener.closed);
    channel_free(channel);
    return listener.messages;
}

/* Where a stream is cut makes no difference. */
static void try_framing(Input input)
{
    uint8_t manner = input_take_byte(&input);
    g_autoptr(json_t) whole = stream_read(input, SIZE_MAX, manner & 1);
    g_autoptr(json_t) pieces = stream_read(input, input.length / 16 + manner / 2 + 1, manner & 1);
    g_assert_true(json_equal(whole, pieces));
}

/* No data is taken twice, or out of its order. */
static void check_receipt(Tether *tether, const Envelope *envelope, Instant now)
{
    uint64_t before = tether->received;
    if (tether_receive(tether, envelope, now) != RECEIPT_TAKEN) {
        g_assert_cmpuint(tether->received, ==, before);
    } else if (envelope->kind == ENVELOPE_DATA) {
        g_assert_true(envelope->number == before + 1 && envelope->nonce == tether->nonce);
        g_assert_cmpint(tether_receive(tether, envelope, now), ==, RECEIPT_IGNORED);
    }
    tether_tick(tether);
}

static void try_envelopes(Input input)
{
    Tether controller = {0}, agent = {.nonce = 1, .at_agent = true};
    for (Instant now = SECOND; input.length > 0; now += SECOND) {
        Input part = input_take_until(&input, MARK);
        g_autoptr(GBytes) bytes = g_bytes_new(part.at, part.length);
        Envelope envelope;
        if (!envelope_unpack(bytes, &envelope))
            continue;
        g_autoptr(GBytes) again = envelope_pack(&envelope);
        g_assert_true(g_bytes_equal(bytes, again));
        check_receipt(&controller, &envelope, now);
        check_receipt(&agent, &envelope, now);
    }
}

/* The linker sends the simulated agents' messages here, with no context to keep this in. */
static json_t *lies;

/* A lie waits for a true message that has its `on` as its type or as a member. If it has a type, it
 * is sent just before that message. If not, its members replace the message's.
 * It may not replace `fault`, or the run would spend minutes of simulated time waiting for the
 * undo. */
STAND_IN(void, runner_on_message, Runner *runner, const Host *host, const json_t *message)
{
    g_autoptr(json_t) told = json_deep_copy(message);
    g_autoptr(json_t) lie = json_incref(json_array_get(lies, 0));
    const char *cue = message_text(lie, "on");
    if (lie && (!*cue || message_is(message, cue) || json_object_get(message, cue))) {
        json_array_remove(lies, 0);
        if (json_is_string(json_object_get(lie, "type")))
            __real_runner_on_message(runner, host, lie);
        else if (!json_object_get(lie, "type") && !json_object_get(lie, "fault"))
            json_object_update_recursive(told, lie);
    }
    __real_runner_on_message(runner, host, told);
}

/* The simulation sends requests for every probe. But here the first is always the agents'. */
STAND_IN(void, runner_on_request, Runner *runner, unsigned probe, uint64_t serial, Instant planned)
{
    if (probe > 0)
        __real_runner_on_request(runner, probe, serial, planned);
}

STAND_IN(void, runner_on_sample, Runner *runner, unsigned probe, const Sample *sample)
{
    if (probe > 0)
        __real_runner_on_sample(runner, probe, sample);
}

#define BRIEF "baseline: 1s\nrecovery: 1s\n"

static const Scenario *const scenarios[] = {
    &(Scenario){.yaml =
                    BRIEF "steps: [{" DELAY ", for: 1s}, {" KILL "}]\nrollback: {run: ['true']}",
                .victims = 1},
    &(Scenario){.yaml =
                    BRIEF "probes:\n"
                          "  out: {calls: {target: {cgroup: shop}, peer: ':80'}}\n"
                          "  web: {http: 'http://127.0.0.1/', rate: 4/s}\n"
                          "abort: out.p95 > 2s\n"
                          "steps: {" DELAY ", for: 2s, expect: [out.success > 50%, out.count > 0,\n"
                          "  timeout: {calls: out, within: 200ms},\n"
                          "  retry: {calls: out, per: web, at_most: 3}]}"},
    &(Scenario){.yaml = BRIEF "hosts: all\n"
                              "probes: {web: {http: 'http://127.0.0.1/', rate: 2/s, hosts: all}}\n"
                              "steps: [{" DELAY ", for: 1s, hosts: h1, expect: web.max < 1s},\n"
                              "  {run: ['true'], hosts: h2, timeout: 1s}]",
                .policy = "{max_share: 100%, require_abort: false}",
                .hosts = 2},
    &(Scenario){.yaml = BRIEF "steps: [{approve: 'Go on?', timeout: 2s}, {" DELAY ", for: 1s}]",
                .cues = {{CUE_APPROVE, SECOND}}},
};

static void try_run(const Scenario *scenario, Input input)
{
    lies = json_array();
    while (input.length > 0) {
        Input line = input_take_until(&input, "\n");
        json_array_append_new(lies, json_loadb(line.at, line.length, JSON_REJECT_DUPLICATES, NULL));
    }
    bool honest = json_array_size(lies) == 0;
    g_auto(Outcome) outcome = simulate(scenario);
    /* Only lies report on a probe, so without them an abort rule trips. */
    if (honest && outcome.experiment->abort->len == 0 && outcome.activations == 0)
        g_error("this run does not get as far as its fault: %s", outcome.result->reason);
    json_decref(g_steal_pointer(&lies));
    g_autoptr(json_t) json = result_to_json(outcome.result);
    g_autoptr(Result) again = result_from_json(json);
    g_assert_true(again && again->verdict == outcome.result->verdict);
    g_assert_true(again->verdict == VERDICT_ERROR || again->left->len == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    Input input = {(const char *)data, size};
    uint8_t sort = input_take_byte(&input);
    if (sort == 'f')
        try_framing(input);
    else if (sort == 'e')
        try_envelopes(input);
    else
        try_run(scenarios[sort % G_N_ELEMENTS(scenarios)], input);
    return 0;
}
