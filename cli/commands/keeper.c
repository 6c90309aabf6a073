#include "injector/syscalls/seccomp/keeper.h"
#include "cli/command.h"

static int keeper_command_main(const Invocation *invocation)
{
    return keeper_main(invocation->operands->pdata[0]);
}

const Command command_keeper = {
    .name = "keeper",
    .operands = "CGROUP",
    .min_operands = 1,
    .max_operands = 1,
    .details = "Answers a command's trapped system calls until it and its children have exited. "
               "Only a run starts it.",
    .flags = (const Param[]){{0}},
    .main = keeper_command_main,
};
