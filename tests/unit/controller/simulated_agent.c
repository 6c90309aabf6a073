/* An agent that keeps to docs/protocol.md, and touches nothing. */
#include "common/protocol.h"
#include "tests/unit/controller/simulation_state.h"

static void deliver(Simulation *simulation, const Happening *happening)
{
    runner_on_message(simulation->runner, happening->message);
}

static void say(Simulation *simulation, Duration delay, json_t *message)
{
    simulation_schedule(simulation,
                        (Happening){simulation->now + delay + HOP, deliver,
                                    .connection = simulation->connection, .message = message});
}

static void report(Simulation *simulation, const char *type, unsigned number, Duration delay)
{
    const Scenario *scenario = simulation->scenario;
    int matched = simulation->faults[number].applied && !scenario->matches_nothing ? 7 : 0;
    json_t *message = json_pack("{ss si s{si si s[s*]}}", "type", type, "fault", number, "counters",
                                "matched", matched, "affected", scenario->misses ? 0 : matched,
                                "notes", matched ? NULL : "the link carried no packet");
    if (scenario->left && g_str_equal(type, "reverted"))
        json_object_set_new(message, "error",
                            json_pack("{ss ss}", "code", "failed", "message", scenario->left));
    say(simulation, delay, message);
}

static void withdraw(Simulation *simulation, unsigned number)
{
    SimulatedFault *fault = &simulation->faults[number];
    if (fault->active) {
        simulation->striking--;
        simulation->sick_until = simulation->now + simulation->scenario->aftermath;
        report(simulation, "stopped", number, 0);
    }
    if (fault->placed)
        report(simulation, "reverted", number, PREPARATION);
    fault->active = fault->placed = false;
    fault->ended = true;
}

static void withdraw_all(Simulation *simulation)
{
    for (unsigned number = 0; number < G_N_ELEMENTS(simulation->faults); number++)
        withdraw(simulation, number);
}

static void expire(Simulation *simulation, const Happening *happening)
{
    if (!simulation->frozen)
        withdraw(simulation, happening->number);
}

static void later(Simulation *simulation, Duration delay,
                  void (*happen)(Simulation *, const Happening *), unsigned number)
{
    simulation_schedule(simulation, (Happening){simulation->now + delay, happen, true,
                                                simulation->connection, .number = number});
}

void simulated_agent_abort(Simulation *simulation, const char *reason, bool failed)
{
    if (!simulation->aborted)
        say(simulation, 0,
            json_pack("{ss ss sb}", "type", "abort", "reason", reason, "failed", failed));
    simulation->aborted = true;
    withdraw_all(simulation);
}

static void beat(Simulation *simulation, const Happening *happening G_GNUC_UNUSED)
{
    if (simulation->frozen || !simulation->open)
        return;
    if (simulation->now - simulation->heard > HEARTBEAT_TIMEOUT)
        simulated_agent_abort(simulation, "the controller was silent", false);
    say(simulation, 0, json_pack("{ss}", "type", "heartbeat"));
    later(simulation, HEARTBEAT_INTERVAL, beat, 0);
}

static json_t *plan(Simulation *simulation, SimulatedFault *fault, json_t *spec)
{
    json_decref(simulation->outcome.last_spec);
    simulation->outcome.last_spec = json_incref(spec);
    g_autoptr(Node) keys = node_from_json(spec);
    g_autoptr(FaultSpec) loaded = fault_spec_load(keys, NULL, NULL);
    g_assert(loaded);
    *fault = (SimulatedFault){.length = loaded->duration, .instant = loaded->kind->instant};
    json_t *victims = json_array();
    for (unsigned i = 0; i < simulation->scenario->victims; i++)
        json_array_append_new(victims, json_pack("{si}", "pid", 100 + i));
    return json_pack("{s{ss so}}", "plan", "means", "make-believe", "victims", victims);
}

/* Returns the members of the reply, or NULL for none. */
static json_t *serve(Simulation *simulation, const json_t *request, unsigned number)
{
    SimulatedFault *fault = &simulation->faults[number];
    if (message_is(request, "open")) {
        simulation->open = true;
        simulation->outcome.opening = json_deep_copy(request);
        later(simulation, HEARTBEAT_INTERVAL, beat, 0);
        return json_pack("{s{ss}}", "limits", "max_duration", "2m");
    }
    if (message_is(request, "plan"))
        return plan(simulation, fault, json_object_get(request, "spec"));
    if (message_is(request, "close") || message_is(request, "recover"))
        return json_pack("{s[s*]}", "left", simulation->scenario->left);
    if (message_is(request, "owe") || message_is(request, "settle")) {
        simulation->outcome.owed = message_is(request, "owe");
    } else if (message_is(request, "prepare")) {
        fault->placed = true;
    } else if (message_is(request, "apply")) {
        fault->active = fault->applied = true;
        simulation->striking++;
        later(simulation, fault->instant ? 0 : fault->length, expire, number);
    } else if (number) {
        withdraw(simulation, number);
    } else {
        withdraw_all(simulation);
    }
    return NULL;
}

static void receive(Simulation *simulation, const Happening *happening)
{
    const Scenario *scenario = simulation->scenario;
    const json_t *request = happening->message;
    const char *type = message_text(request, "type");
    unsigned number = (unsigned)message_integer(request, "fault");
    simulation->heard = simulation->now;
    if (simulation->frozen || message_is(request, "heartbeat") ||
        g_strcmp0(type, scenario->ignores) == 0)
        return;
    g_autoptr(json_t) reply =
        json_pack("{ss sO}", "type", "reply", "id", json_object_get(request, "id"));
    bool scripted = g_strcmp0(type, scenario->refuses) == 0 && number >= scenario->refuses_from;
    bool starts = message_is(request, "prepare") || message_is(request, "apply");
    if (scripted || (starts && simulation->faults[number].ended)) {
        g_autoptr(GError) error = g_error_new(
            SQUALL_ERROR, scripted ? (int)scenario->refusal : ERROR_REFUSED, "no %s today", type);
        message_set_error(reply, error);
        say(simulation, 0, g_steal_pointer(&reply));
        withdraw(simulation, number);
        return;
    }
    g_autoptr(json_t) members = serve(simulation, request, number);
    json_object_update(reply, members);
    say(simulation, message_is(request, "prepare") ? PREPARATION : 0, g_steal_pointer(&reply));
}

void simulated_agent_send(void *context, json_t *message)
{
    Simulation *simulation = context;
    int64_t number = message_integer(message, "fault");
    g_autofree char *detail = number ? g_strdup_printf("%d", (int)number) : NULL;
    simulation_trace(simulation, message_text(message, "type"),
                     message_is(message, "heartbeat") ? message_text(message, "phase") : detail);
    if (message_is(message, "end"))
        simulation->outcome.end_first = simulation->last_event < simulation->now;
    simulation_schedule(simulation, (Happening){simulation->now + HOP, receive, true,
                                                simulation->connection, .message = message});
}

static void lose(Simulation *simulation, const Happening *happening G_GNUC_UNUSED)
{
    g_autoptr(GError) error = g_error_new(SQUALL_ERROR, ERROR_FAILED, "the line is dead");
    runner_on_lost(simulation->runner, error);
}

static void greet(Simulation *simulation, const Happening *happening G_GNUC_UNUSED)
{
    g_autoptr(json_t) hello = json_pack("{ss}", "host", "testbed");
    runner_on_connected(simulation->runner, hello);
}

void simulated_agent_connect(void *context)
{
    Simulation *simulation = context;
    const Scenario *scenario = simulation->scenario;
    simulation_trace(simulation, "connect", NULL);
    simulation->connection = ++simulation->connections;
    simulation->frozen = (scenario->agents && simulation->connections > scenario->agents) ||
                         g_strcmp0(scenario->refuses, "hello") == 0;
    later(simulation, 2 * HOP, simulation->frozen ? lose : greet, 0);
}

void simulated_agent_disconnect(void *context)
{
    Simulation *simulation = context;
    withdraw_all(simulation);
    simulation->connection = 0;
    simulation->open = false;
}

void simulated_agent_die(Simulation *simulation)
{
    simulated_agent_disconnect(simulation);
    lose(simulation, NULL);
}
