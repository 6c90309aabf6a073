#include "cli/asking/remote.h"
#include "cli/asking/tell.h"

static int approve_main(const Invocation *invocation)
{
    return tell_run(invocation, invocation->options.decline ? "decline" : "approve", NULL);
}

static const Param approve_flags[] = {
    {"decline", &param_flag, offsetof(Options, decline), .help = "say no, which aborts the run"},
    FLAG_INVENTORY,
    FLAG_FLEET,
    FLAG_JSON,
    FLAG_POLICY,
    FLAGS_REMOTE,
    {0},
};

const Command command_approve = {
    .name = "approve",
    .operands = "RUN",
    .min_operands = 1,
    .max_operands = 1,
    .summary = "let a run pass the approval that it waits for",
    .details = "Answers the run's oldest open `approve` step. `squall status` shows the question.",
    .flags = approve_flags,
    .main = approve_main,
};
