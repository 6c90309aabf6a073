#include "cli/reply.h"

static void stop_draw(const Invocation *invocation, const json_t *reply, Page *page)
{
    if (reply_is_clean(reply))
        page_paragraph(page, TONE_PLAIN, "Run %s is stopped, and its faults are undone.",
                       (const char *)invocation->operands->pdata[0]);
}

static int stop_main(const Invocation *invocation)
{
    return reply_request(invocation, invocation->operands->pdata[0], stop_draw);
}

const Command command_stop = {
    .name = "stop",
    .operands = "RUN",
    .min_operands = 1,
    .max_operands = 1,
    .summary = "end one run",
    .details =
        "Aborts the run with that id, as `squall status` lists it, and returns once its faults "
        "are undone. The run then takes its rollback steps.",
    .flags = reply_flags,
    .main = stop_main,
};
