#include "cli/reply.h"

static void resume_draw(G_GNUC_UNUSED const Invocation *invocation,
                        G_GNUC_UNUSED const json_t *reply, Page *page)
{
    page_paragraph(page, TONE_PLAIN, "This host accepts runs.");
}

static int resume_main(const Invocation *invocation)
{
    return reply_request(invocation, NULL, resume_draw);
}

const Command command_resume = {
    .name = "resume",
    .summary = "accept runs again after a halt",
    .details = "Lifts a halt. The runs that it ended do not start again.",
    .flags = reply_flags,
    .main = resume_main,
};
