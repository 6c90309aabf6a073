/* Answers for every host of a fleet, over one connection to its server. It keeps the envelope's and
 * the protocol's rules, heartbeats and counters included, but injects nothing. */
#include <stdlib.h>

#include "common/bus/bus.h"
#include "common/bus/envelope.h"
#include "common/protocol.h"

typedef struct {
    Bus *bus;
    GHashTable *calls;  /* Call, by its nonce */
    GHashTable *runs;   /* the Call that holds a host's run, by the host's token */
    GHashTable *halted; /* tokens */
} Crowd;

/* One controller's connection to one host. */
typedef struct {
    Crowd *crowd;
    char *host;
    Tether tether;
    GString *heard;
    json_t *run; /* as `status` lists it, or NULL */
    json_int_t fault;
    bool prepared, active;
} Call;

static void call_post(Call *call, const char *body, size_t length)
{
    g_autofree char *subject = return_subject(call->host, call->tether.address);
    GBytes *data = tether_wrap(&call->tether, ENVELOPE_DATA, body, length, clock_now());
    bus_send(call->crowd->bus, letter_new(subject, NULL, data));
}

/* Takes ownership of `message`. */
static void call_say(Call *call, const char *type, json_t *message)
{
    g_autoptr(json_t) owned = message;
    json_object_set_new(owned, "type", json_string(type));
    g_autofree char *text = json_dumps(owned, JSON_COMPACT);
    g_autofree char *line = g_strconcat(text, "\n", NULL);
    call_post(call, line, strlen(line));
}

static void call_count(Call *call, const char *type)
{
    call_say(call, type,
             json_pack("{sI s{si si s{} s[]}}", "fault", call->fault, "counters", "matched", 1,
                       "affected", 1, "details", "notes"));
}

static void call_revert(Call *call)
{
    if (call->active)
        call_count(call, "stopped");
    if (call->prepared)
        call_count(call, "reverted");
    call->active = call->prepared = false;
}

static void call_drop_run(Call *call)
{
    if (call->run)
        g_hash_table_remove(call->crowd->runs, call->host);
    g_clear_pointer(&call->run, json_decref);
}

static void call_free(void *data)
{
    Call *call = data;
    call_drop_run(call);
    g_string_free(call->heard, TRUE);
    g_free(call->host);
    g_free(call);
}

static json_t *serve_hello(Call *call, const json_t *request)
{
    return json_pack("{si ss ss si}", "protocol", PROTOCOL_VERSION, "version",
                     message_text(request, "version"), "host", call->host, "pid", getpid());
}

static json_t *serve_status(Call *call, const json_t *request G_GNUC_UNUSED)
{
    const Call *holder = g_hash_table_lookup(call->crowd->runs, call->host);
    return json_pack("{sb s[O*] s[] s[] ss s[ss]}", "halted",
                     g_hash_table_contains(call->crowd->halted, call->host), "runs",
                     holder ? holder->run : NULL, "owed", "left", "squall", "simulated",
                     "addresses", "192.0.2.1", "2001:db8::1");
}

static json_t *serve_open(Call *call, const json_t *request)
{
    call_drop_run(call);
    call->run = json_pack("{ss ss s[] sO* sO*}", "run", message_text(request, "run"), "name",
                          message_text(request, "name"), "faults", "strikes",
                          json_object_get(request, "strikes"), "budget",
                          json_object_get(request, "budget"));
    g_hash_table_replace(call->crowd->runs, call->host, call);
    return json_pack("{s{}}", "limits");
}

static json_t *serve_plan(Call *call G_GNUC_UNUSED, const json_t *request G_GNUC_UNUSED)
{
    return json_pack("{s{ss ss s[{si ss}] si s[] si}}", "plan", "summary",
                     "drop every packet of cgroup shop", "means", "a simulation", "processes",
                     "pid", getpid(), "name", "shop", "process_count", 1, "notes", "namespaces", 1);
}

static json_t *serve_prepare(Call *call, const json_t *request)
{
    call->fault = message_integer(request, "fault");
    call->prepared = true;
    return json_object();
}

static json_t *serve_apply(Call *call, const json_t *request G_GNUC_UNUSED)
{
    call->active = call->prepared;
    return json_object();
}

static json_t *serve_end(Call *call, const json_t *request G_GNUC_UNUSED)
{
    call_revert(call);
    return json_object();
}

static json_t *serve_close(Call *call, const json_t *request G_GNUC_UNUSED)
{
    call_revert(call);
    call_drop_run(call);
    return json_pack("{s[]}", "left");
}

static json_t *serve_halt(Call *call, const json_t *request G_GNUC_UNUSED)
{
    g_hash_table_add(call->crowd->halted, g_strdup(call->host));
    Call *holder = g_hash_table_lookup(call->crowd->runs, call->host);
    if (holder) {
        call_say(holder, "abort", json_pack("{ss}", "reason", "halted"));
        call_revert(holder);
    }
    return json_pack("{s[O*] s[]}", "stopped", holder ? json_object_get(holder->run, "run") : NULL,
                     "left");
}

static json_t *serve_resume(Call *call, const json_t *request G_GNUC_UNUSED)
{
    g_hash_table_remove(call->crowd->halted, call->host);
    return json_object();
}

static void call_serve(Call *call, const json_t *request)
{
    static const struct {
        const char *type;
        json_t *(*serve)(Call *call, const json_t *request);
    } services[] = {
        {"hello", serve_hello},   {"status", serve_status},   {"open", serve_open},
        {"plan", serve_plan},     {"prepare", serve_prepare}, {"apply", serve_apply},
        {"end", serve_end},       {"close", serve_close},     {"halt", serve_halt},
        {"resume", serve_resume},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(services); i++) {
        if (!message_is(request, services[i].type))
            continue;
        json_t *reply = services[i].serve(call, request);
        json_object_set(reply, "id", json_object_get(request, "id"));
        call_say(call, "reply", reply);
    }
}

static void call_hear(Call *call, const Envelope *envelope)
{
    GString *heard = g_string_append_len(call->heard, envelope->body, (gssize)envelope->length);
    for (const char *end; (end = strchr(heard->str, '\n'));) {
        g_autoptr(json_t) request = json_loadb(heard->str, end - heard->str, 0, NULL);
        g_string_erase(heard, 0, end + 1 - heard->str);
        call_serve(call, request);
    }
}

static void crowd_answer_knock(Crowd *crowd, const char *subject, ReturnAddress address)
{
    Call *call = g_new(Call, 1);
    *call = (Call){crowd, g_strdup(strrchr(subject, '.') + 1), tether_accept(address, clock_now()),
                   .heard = g_string_new(NULL)};
    g_hash_table_replace(crowd->calls, &call->tether.nonce, call);
    call_post(call, NULL, 0);
}

static void on_letter(void *context, const Letter *letter)
{
    Crowd *crowd = context;
    Envelope envelope;
    if (!letter->data || !envelope_unpack(letter->data, &envelope))
        return;
    if (envelope.kind == ENVELOPE_KNOCK) {
        crowd_answer_knock(crowd, letter->subject, envelope.address);
        return;
    }
    Call *call = g_hash_table_lookup(crowd->calls, &envelope.nonce);
    Receipt receipt =
        call ? tether_receive(&call->tether, &envelope, clock_now()) : RECEIPT_IGNORED;
    if (receipt == RECEIPT_TAKEN && envelope.kind == ENVELOPE_DATA)
        call_hear(call, &envelope);
    else if (receipt != RECEIPT_IGNORED)
        g_hash_table_remove(crowd->calls, &envelope.nonce);
}

/* True if it is dead. */
static gboolean call_tick(void *nonce G_GNUC_UNUSED, void *data, void *context G_GNUC_UNUSED)
{
    Call *call = data;
    if (call->run)
        call_say(call, "heartbeat", json_object());
    if (call->active)
        call_count(call, "counters");
    TetherHealth health = tether_tick(&call->tether);
    if (health == TETHER_IDLE)
        call_post(call, NULL, 0);
    return health == TETHER_DEAD;
}

static void on_tick(evutil_socket_t fd G_GNUC_UNUSED, short what G_GNUC_UNUSED, void *context)
{
    const Crowd *crowd = context;
    g_hash_table_foreach_remove(crowd->calls, call_tick, NULL);
    unsigned active = 0;
    g_autoptr(GList) holders = g_hash_table_get_values(crowd->runs);
    for (const GList *item = holders; item; item = item->next)
        active += ((const Call *)item->data)->active;
    g_print("%u calls, %u faults\n", g_hash_table_size(crowd->calls), active);
}

int main(int count, char **words)
{
    static const BusHandlers handlers = {.on_letter = on_letter};
    g_autoptr(GError) error = NULL;
    g_autoptr(Membership) membership = count == 2 ? membership_load(words[1], &error) : NULL;
    g_autoptr(Loop) loop = loop_new();
    g_autofree char *subject = g_strdup_printf(SUBJECT_TO_HOST, "*");
    Crowd crowd = {
        .calls = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, call_free),
        .runs = g_hash_table_new(g_str_hash, g_str_equal),
        .halted = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
    };
    crowd.bus = membership ? bus_new(loop, membership, subject, &handlers, &crowd, &error) : NULL;
    if (!crowd.bus || !bus_await(crowd.bus, &error)) {
        g_printerr("%s\n", error ? error->message : "usage: crowd CONTROLLER_FILE");
        return EXIT_FAILURE;
    }
    g_autoptr(Event) ticking = event_new(loop, -1, EV_PERSIST, on_tick, &crowd);
    event_add(ticking, &(struct timeval){.tv_usec = TETHER_TICK / MICROSECOND});
    return event_base_dispatch(loop);
}
