/* An agent that keeps to docs/protocol.md, and touches nothing. */
#include "common/protocol.h"
#include "tests/unit/controller/simulation_state.h"

static void deliver(Simulation *simulation, const Happening *happening)
{
    runner_on_message(simulation->runner, happening->agent->host, happening->message);
}

static void say(SimulatedAgent *agent, Duration delay, json_t *message)
{
    Simulation *simulation = agent->simulation;
    if (agent->cut_off) {
        json_decref(message);
        return;
    }
    simulation_schedule(simulation, (Happening){simulation->now + delay + HOP, deliver,
                                                .connection = agent->connection, .message = message,
                                                .agent = agent});
}

static void report(SimulatedAgent *agent, const char *type, unsigned number, Duration delay)
{
    Simulation *simulation = agent->simulation;
    const Scenario *scenario = simulation->scenario;
    if (agent->troubled && g_strcmp0(type, scenario->withholds) == 0)
        return;
    bool counted = !scenario->counts_late || g_str_equal(type, "reverted");
    int matched = agent->faults[number].applied && counted && !scenario->matches_nothing ? 7 : 0;
    json_t *message =
        json_pack("{ss si s{si si s[s*]}}", "type", type, "fault", number, "counters", "matched",
                  matched, "affected", scenario->misses && agent->troubled ? 0 : matched, "notes",
                  matched ? NULL : "the link carried no packet");
    if (scenario->left && g_str_equal(type, "reverted"))
        json_object_set_new(message, "error",
                            json_pack("{ss ss}", "code", "failed", "message", scenario->left));
    say(agent, delay, message);
}

static void withdraw(SimulatedAgent *agent, unsigned number)
{
    Simulation *simulation = agent->simulation;
    SimulatedFault *fault = &agent->faults[number];
    if (fault->active) {
        simulation->striking--;
        simulation->sick_until = simulation->now + simulation->scenario->aftermath;
        report(agent, "stopped", number, 0);
    }
    if (fault->placed)
        report(agent, "reverted", number, PREPARATION);
    fault->active = fault->placed = false;
    fault->ended = true;
}

static void withdraw_all(SimulatedAgent *agent)
{
    for (unsigned number = 0; number < G_N_ELEMENTS(agent->faults); number++)
        withdraw(agent, number);
}

static void expire(Simulation *simulation G_GNUC_UNUSED, const Happening *happening)
{
    SimulatedAgent *agent = happening->agent;
    if (!agent->frozen)
        withdraw(agent, happening->number);
}

static void later(SimulatedAgent *agent, Duration delay,
                  void (*happen)(Simulation *, const Happening *), unsigned number)
{
    Simulation *simulation = agent->simulation;
    simulation_schedule(simulation,
                        (Happening){simulation->now + delay, happen, true, agent->connection,
                                    .number = number, .agent = agent});
}

void simulated_agent_abort(SimulatedAgent *agent, const char *reason, bool failed)
{
    if (!agent->aborted)
        say(agent, 0, json_pack("{ss ss sb}", "type", "abort", "reason", reason, "failed", failed));
    agent->aborted = true;
    withdraw_all(agent);
}

static void beat(Simulation *simulation, const Happening *happening)
{
    SimulatedAgent *agent = happening->agent;
    if (agent->frozen || !agent->open)
        return;
    if (simulation->now - agent->heard > HEARTBEAT_TIMEOUT)
        simulated_agent_abort(agent, "the controller was silent", false);
    say(agent, 0, json_pack("{ss}", "type", "heartbeat"));
    later(agent, HEARTBEAT_INTERVAL, beat, 0);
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
static json_t *serve(SimulatedAgent *agent, const json_t *request, unsigned number)
{
    Simulation *simulation = agent->simulation;
    SimulatedFault *fault = &agent->faults[number];
    if (message_is(request, "open")) {
        agent->open = true;
        json_decref(simulation->outcome.opening);
        simulation->outcome.opening = json_deep_copy(request);
        later(agent, HEARTBEAT_INTERVAL, beat, 0);
        return json_pack("{s{ss}}", "limits", "max_duration", "2m");
    }
    if (message_is(request, "status"))
        return json_pack("{s[] s[]}", "runs", "left");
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
        later(agent, fault->instant ? 0 : fault->length, expire, number);
    } else if (number) {
        withdraw(agent, number);
    } else {
        withdraw_all(agent);
    }
    return NULL;
}

static void receive(Simulation *simulation, const Happening *happening)
{
    SimulatedAgent *agent = happening->agent;
    const Scenario *scenario = simulation->scenario;
    const json_t *request = happening->message;
    const char *type = message_text(request, "type");
    unsigned number = (unsigned)message_integer(request, "fault");
    if (agent->cut_off)
        return;
    agent->heard = simulation->now;
    if (agent->frozen || message_is(request, "heartbeat") ||
        g_strcmp0(type, scenario->ignores) == 0)
        return;
    g_autoptr(json_t) reply =
        json_pack("{ss sO}", "type", "reply", "id", json_object_get(request, "id"));
    bool scripted = agent->troubled && g_strcmp0(type, scenario->refuses) == 0 &&
                    number >= scenario->refuses_from;
    bool starts = message_is(request, "prepare") || message_is(request, "apply");
    if (scripted || (starts && agent->faults[number].ended)) {
        g_autoptr(GError) error = g_error_new(
            SQUALL_ERROR, scripted ? (int)scenario->refusal : ERROR_REFUSED, "no %s today", type);
        message_set_error(reply, error);
        say(agent, 0, g_steal_pointer(&reply));
        withdraw(agent, number);
        return;
    }
    g_autoptr(json_t) members = serve(agent, request, number);
    json_object_update(reply, members);
    say(agent, message_is(request, "prepare") ? (agent->host->index + 1) * PREPARATION : 0,
        g_steal_pointer(&reply));
}

void simulated_agent_send(void *context, const Host *host, json_t *message)
{
    Simulation *simulation = context;
    SimulatedAgent *agent = &simulation->agents[host->index];
    int64_t number = message_integer(message, "fault");
    g_autofree char *detail = number ? g_strdup_printf("%d", (int)number) : NULL;
    g_autofree char *what = g_strjoin("@", message_text(message, "type"), host->name, NULL);
    simulation_trace(simulation, what,
                     message_is(message, "heartbeat") ? message_text(message, "phase") : detail);
    if (message_is(message, "end"))
        simulation->outcome.end_first = simulation->last_event < simulation->now;
    simulation_schedule(simulation,
                        (Happening){MAX(simulation->now, agent->reachable) + HOP, receive, true,
                                    agent->connection, .message = message, .agent = agent});
}

static void lose(Simulation *simulation, const Happening *happening)
{
    g_autoptr(GError) error = g_error_new(SQUALL_ERROR, ERROR_FAILED, "the line is dead");
    runner_on_lost(simulation->runner, happening->agent->host, error);
}

static void greet(Simulation *simulation, const Happening *happening)
{
    g_autoptr(json_t) hello = json_pack("{ss}", "host", "testbed");
    runner_on_connected(simulation->runner, happening->agent->host, hello);
}

void simulated_agent_connect(void *context, const Host *host)
{
    Simulation *simulation = context;
    SimulatedAgent *agent = &simulation->agents[host->index];
    const Scenario *scenario = simulation->scenario;
    simulation_trace(simulation, "connect", NULL);
    agent->connection = ++agent->connections;
    agent->frozen = agent->cut_off || (scenario->agents && agent->connections > scenario->agents) ||
                    (agent->troubled && g_strcmp0(scenario->refuses, "hello") == 0);
    agent->reachable = simulation->now + scenario->queued;
    later(agent, scenario->queued + 2 * HOP, agent->frozen ? lose : greet, 0);
}

void simulated_agent_disconnect(void *context, const Host *host)
{
    SimulatedAgent *agent = &((Simulation *)context)->agents[host->index];
    for (unsigned number = 0; number < G_N_ELEMENTS(agent->faults); number++)
        agent->simulation->outcome.abandoned +=
            agent->faults[number].placed && agent->open && !agent->frozen && !agent->cut_off;
    withdraw_all(agent);
    agent->connection = 0;
    agent->open = false;
}

void simulated_agent_die(SimulatedAgent *agent)
{
    agent->open = false;
    simulated_agent_disconnect(agent->simulation, agent->host);
    lose(agent->simulation, &(Happening){.agent = agent});
}
