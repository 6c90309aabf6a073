#include "agent/scout.h"
#include "cli/command.h"

static int scout_command_main(G_GNUC_UNUSED const Invocation *invocation)
{
    scout_main();
}

const Command command_scout = {
    .name = "scout",
    .details = "Carries out one probe on an agent's host. Only the agent starts it.",
    .flags = (const Param[]){{0}},
    .main = scout_command_main,
};
