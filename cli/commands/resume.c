#include "cli/asking/digest_print.h"

static void resume_draw(G_GNUC_UNUSED const Invocation *invocation,
                        G_GNUC_UNUSED const json_t *reply, Page *page)
{
    page_paragraph(page, TONE_PLAIN, "This host accepts runs.");
}

static void resume_draw_wide(G_GNUC_UNUSED const Invocation *invocation, const json_t *digest,
                             Page *page)
{
    bool lifted = json_is_true(json_object_get(digest, "lifted"));
    page_paragraph(page, TONE_PLAIN, "%s resumed. %s", answered_format(digest).text,
                   lifted ? "The fleet accepts runs." : "The fleet may still be halted.");
}

static int resume_main(const Invocation *invocation)
{
    g_autoptr(GError) error = NULL;
    addressee_tell(&invocation->options);
    if (remote_applies(&invocation->options)) {
        json_t *served = remote_post(&invocation->options, "/resume", NULL, &error);
        return served_print(invocation, served, error, SILENCE_FAILS, resume_draw,
                            resume_draw_wide);
    }
    Reach reach;
    if (!invocation_is_wide(invocation, &reach))
        return reply_request(invocation, NULL, resume_draw);
    g_autoptr(json_t) digest = fleet_resume(&reach, &error);
    return digest_print(invocation, digest, error, SILENCE_FAILS, resume_draw_wide);
}

const Command command_resume = {
    .name = "resume",
    .summary = "accept runs again after a halt",
    .details = "Lifts a halt. The runs that it ended do not start again.",
    .flags = reply_flags,
    .main = resume_main,
};
