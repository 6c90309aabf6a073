#include "cli/command.h"
#include "injector/load/worker.h"

static int load_command_main(G_GNUC_UNUSED const Invocation *invocation)
{
    return load_worker_main();
}

const Command command_load = {
    .name = "load-worker",
    .details = "Does the work of a cpu, memory or disk fault. Only the agent starts it.",
    .flags = (const Param[]){{0}},
    .main = load_command_main,
};
