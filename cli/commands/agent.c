#include "agent/agent.h"
#include "cli/command.h"
#include "cli/output.h"
#include "controller/relay.h"

static bool agent_relay(const Options *options, GError **error)
{
    if (options->join || options->on_demand)
        return raise_error(error, ERROR_INVALID, "--stdio is a relay, and takes only --policy");
    return relay_run(options->policy, error);
}

static int agent_command_main(const Invocation *invocation)
{
    const Options *options = &invocation->options;
    g_autoptr(GError) error = NULL;
    if (options->stdio)
        return agent_relay(options, &error) ? 0 : output_failure(error, false);
    return agent_main(&(AgentOptions){
        .policy = options->policy, .join = options->join, .on_demand = options->on_demand});
}

static const Param agent_flags[] = {
    FLAG_POLICY,
    {"join", &param_path, offsetof(Options, join),
     .help = "also serve a standing fleet, with the file that 'squall fleet add' wrote"},
    {"stdio", &param_flag, offsetof(Options, stdio),
     .help = "relay standard input and output to the agent, and start it if none runs"},
    {"on_demand", &param_flag, .offset = offsetof(Options, on_demand)},
    {0},
};

const Command command_agent = {
    .name = "agent",
    .summary = "run this host's agent in the foreground",
    .details = "Serves the state folder, $SQUALL_STATE_DIR or /var/lib/squall, until it is "
               "signalled. This is optional: other commands start an agent when none runs.",
    .flags = agent_flags,
    .main = agent_command_main,
};
