#include "agent/client.h"

#include "agent/commands.h"
#include "agent/execution.h"
#include "agent/hold.h"
#include "agent/locator.h"
#include "agent/patrol.h"
#include "agent/vigil.h"
#include "common/protocol.h"

#define MAX_CLIENTS 1024
#define MAX_FAULTS 20000
#define MAX_UNANSWERED (3 * MAX_FAULTS)
#define MAX_ROLLBACK_BYTES (256 * 1024)

struct Client {
    Clients *clients;
    Outlet *outlet;
    AgentRun *run;
    bool greeted;
    bool opening;    /* the answer to its `open` is on the way */
    GQueue deferred; /* json_t: requests that came too early */
};

static void message_drop(void *message)
{
    json_decref(message);
}

static void client_disconnect(Client *client)
{
    g_clear_pointer(&client->outlet->channel, channel_free);
    g_queue_clear_full(&client->deferred, message_drop);
    if (client->run && client->run->stage <= RUN_OPEN)
        agent_run_close(client->run, NULL);
    g_clear_pointer(&client->run, agent_run_unref);
    if (client->opening)
        return;
    g_ptr_array_remove_fast(client->clients->members, client);
    outlet_unref(client->outlet);
    g_free(client);
}

static void serve_hello(Client *client, Request *request, const json_t *message)
{
    client->clients->visited |= client->outlet->pid == getppid();
    client->greeted = message_integer(message, "protocol") == PROTOCOL_VERSION;
    if (!client->greeted) {
        request_fail(request, ERROR_REFUSED,
                     "this agent (Squall " SQUALL_VERSION ") speaks protocol %d, and Squall %s "
                     "speaks protocol %" G_GINT64_FORMAT "; use one version for both",
                     PROTOCOL_VERSION, message_text(message, "version"),
                     message_integer(message, "protocol"));
        return;
    }
    request_answer(request,
                   json_pack("{si ss so si}", "protocol", PROTOCOL_VERSION, "version",
                             SQUALL_VERSION, "host", json_text(g_get_host_name()), "pid", getpid()),
                   NULL);
}

static void client_resume(Client *client);

static void on_opened(void *context, const GError *error G_GNUC_UNUSED)
{
    Client *client = context;
    client->opening = false;
    if (client->outlet->channel)
        client_resume(client);
    else
        client_disconnect(client);
}

static void serve_open(Client *client, Request *request, const json_t *message)
{
    if (client->run && client->run->stage != RUN_CLOSED) {
        request_fail(request, ERROR_INVALID, "a connection holds at most one run");
        return;
    }
    g_clear_pointer(&client->run, agent_run_unref);
    client->run =
        agent_run_open(client->clients->site, client->outlet, request, message, on_opened, client);
    client->opening = client->run != NULL;
}

static void serve_plan(AgentRun *run, Request *request, const json_t *message)
{
    json_int_t number = message_integer(message, "fault");
    const json_t *spec = json_object_get(message, "spec");
    if (!json_is_integer(json_object_get(message, "fault")) || !json_is_object(spec))
        request_fail(request, ERROR_INVALID, "'fault' is an integer, and 'spec' an object");
    else if (g_hash_table_contains(run->holds, &number))
        request_fail(request, ERROR_INVALID, "that fault has been planned already");
    else if (g_hash_table_size(run->holds) >= MAX_FAULTS)
        request_fail(request, ERROR_REFUSED, "a run has at most %d faults", MAX_FAULTS);
    else
        hold_plan(run, request, number, spec);
}

/* If there is none, the request has been answered. */
static Hold *hold_require(const AgentRun *run, Request *request, const json_t *message)
{
    const json_t *named = json_object_get(message, "fault");
    json_int_t number = json_integer_value(named);
    Hold *hold = json_is_integer(named) ? g_hash_table_lookup(run->holds, &number) : NULL;
    if (!hold)
        request_fail(request, ERROR_INVALID, "no such fault has been planned");
    return hold;
}

static void serve_prepare(AgentRun *run, Request *request, const json_t *message)
{
    Hold *hold = hold_require(run, request, message);
    if (hold)
        hold_prepare(hold, request);
}

static void serve_apply(AgentRun *run, Request *request, const json_t *message)
{
    Hold *hold = hold_require(run, request, message);
    if (hold)
        hold_apply(hold, request);
}

static void serve_end(AgentRun *run, Request *request, const json_t *message)
{
    if (!json_object_get(message, "fault")) {
        agent_run_end_faults(run);
    } else if (!execution_stop_numbered(run, message_integer(message, "fault"))) {
        Hold *hold = hold_require(run, request, message);
        if (!hold)
            return;
        hold_withdraw(hold);
    }
    request_answer(request, NULL, NULL);
}

static bool is_short_list_of_text(const json_t *list)
{
    for (size_t i = 0; i < json_array_size(list); i++)
        if (!json_is_string(json_array_get(list, i)))
            return false;
    return json_is_array(list) && json_dumpb(list, NULL, 0, 0) <= (size_t)MAX_ROLLBACK_BYTES;
}

static void serve_owe(AgentRun *run, Request *request, const json_t *message)
{
    const json_t *rollback = json_object_get(message, "rollback");
    if (!is_short_list_of_text(rollback))
        request_fail(request, ERROR_INVALID, "'rollback' is a list of text, of at most %d KiB",
                     MAX_ROLLBACK_BYTES / 1024);
    else if (json_array_size(rollback) == 0)
        request_answer(request, NULL, NULL);
    else
        ledger_owe(run->site->ledger, run->id, run->name, rollback, request_conclude, request);
}

static void serve_close(AgentRun *run, Request *request, const json_t *message G_GNUC_UNUSED)
{
    agent_run_close(run, request);
}

static void serve_run_request(AgentRun *run, Request *request, const json_t *message)
{
    static const struct {
        const char *type;
        void (*serve)(AgentRun *run, Request *request, const json_t *message);
    } requests[] = {
        {"plan", serve_plan},
        {"prepare", serve_prepare},
        {"apply", serve_apply},
        {"end", serve_end},
        {"owe", serve_owe},
        {"close", serve_close},
        {"execute", execution_serve},
        {"observe", vigil_begin},
        {"locate", locator_serve},
        {"probe", patrol_begin},
        {"discover", vigil_begin_survey},
        {"findings", vigil_serve_findings},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(requests); i++) {
        if (!message_is(message, requests[i].type))
            continue;
        if (run && run->stage == RUN_OPEN)
            requests[i].serve(run, request, message);
        else
            request_fail(request, ERROR_INVALID, "no run is open on this connection");
        return;
    }
    request_fail(request, ERROR_INVALID, "unknown request '%s'", message_text(message, "type"));
}

static void client_serve(Client *client, const json_t *message)
{
    Request *request = request_new(client->outlet, message_integer(message, "id"));
    HostCommand command = host_command_find(message_text(message, "type"));
    if (message_is(message, "hello"))
        serve_hello(client, request, message);
    else if (!client->greeted)
        request_fail(request, ERROR_INVALID, "the first request is 'hello'");
    else if (command)
        command(client->clients->site, request, message);
    else if (message_is(message, "open"))
        serve_open(client, request, message);
    else
        serve_run_request(client->run, request, message);
}

static void client_resume(Client *client)
{
    while (client->deferred.head && !client->opening &&
           !(client->clients->recovering && client->greeted)) {
        g_autoptr(json_t) message = g_queue_pop_head(&client->deferred);
        client_serve(client, message);
    }
}

static void on_message(void *context, const json_t *message)
{
    Client *client = context;
    const json_t *id = json_object_get(message, "id");
    if (client->run)
        agent_run_hear(client->run, message);
    if (message_is(message, "heartbeat"))
        return;
    /* Neither can be answered, and the safe thing to do with a broken controller is to end it. */
    if (!json_is_integer(id) ||
        client->outlet->unanswered + client->deferred.length >= MAX_UNANSWERED) {
        client_disconnect(client);
        return;
    }
    g_queue_push_tail(&client->deferred, json_incref((json_t *)message));
    client_resume(client);
}

static void on_closed(void *client, const char *reason G_GNUC_UNUSED)
{
    client_disconnect(client);
}

void clients_admit(Clients *clients, int fd)
{
    static const ChannelHandlers handlers = {on_message, on_closed};
    pid_t peer = agent_socket_trusted_peer(fd);
    if (peer < 0 || clients->members->len >= MAX_CLIENTS) {
        close(fd);
        return;
    }
    Client *client = g_new0(Client, 1);
    client->clients = clients;
    client->outlet = outlet_new(peer);
    client->outlet->channel = channel_new(clients->site->loop, fd, &handlers, client);
    g_ptr_array_add(clients->members, client);
}

void clients_resume(Clients *clients)
{
    PTR_ARRAY_FOREACH (Client, client, clients->members)
        client_resume(client);
}

void clients_dismiss(Clients *clients)
{
    while (clients->members->len > 0)
        client_disconnect(clients->members->pdata[0]);
}
