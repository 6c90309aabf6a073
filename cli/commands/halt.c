#include "cli/reply.h"
#include "cli/terminal/verdict.h"

static void halt_draw(G_GNUC_UNUSED const Invocation *invocation, const json_t *reply, Page *page)
{
    page_paragraph(page, TONE_PLAIN, "This host is halted: it refuses runs until `squall resume`.");
    const json_t *stopped = json_object_get(reply, "stopped");
    if (json_array_size(stopped) > 0)
        page_heading(page, TONE_STRONG, "Runs aborted");
    sentences_draw(stopped, 2, TONE_PLAIN, page);
}

static int halt_main(const Invocation *invocation)
{
    return reply_request(invocation, NULL, halt_draw);
}

const Command command_halt = {
    .name = "halt",
    .summary = "end every run, and refuse new ones",
    .details =
        "Aborts every run on this host, and returns once all faults are undone. New runs are "
        "refused, also after a reboot, until `squall resume`.",
    .flags = reply_flags,
    .main = halt_main,
};
