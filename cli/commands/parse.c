#include "cli/command.h"

static int parse_main(const Invocation *invocation)
{
    return command_rehearse(invocation->program ? invocation->program : (char *const[]){NULL});
}

const Command command_parse = {
    .name = "parse",
    .runs_program = true,
    .details = "Checks the flags and operands of the command after `--`, and does not carry it "
               "out. The manual's examples are tested with it.",
    .flags = (const Param[]){{0}},
    .main = parse_main,
};
