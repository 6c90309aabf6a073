#include "agent/agent.h"
#include "cli/command.h"

static int agent_command_main(const Invocation *invocation)
{
    const Options *options = &invocation->options;
    return agent_main(&(AgentOptions){.policy = options->policy, .on_demand = options->on_demand});
}

static const Param agent_flags[] = {
    FLAG_POLICY,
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
