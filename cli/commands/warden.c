#include "agent/agent.h"
#include "cli/command.h"

static int warden_command_main(G_GNUC_UNUSED const Invocation *invocation)
{
    return warden_main();
}

const Command command_warden = {
    .name = "warden",
    .details = "Undoes an agent's faults if it dies or freezes. Only the agent starts it.",
    .flags = (const Param[]){{0}},
    .main = warden_command_main,
};
