#include "cli/asking/digest_print.h"
#include "common/protocol.h"

static void stopped_draw(const char *run, Page *page)
{
    page_paragraph(page, TONE_PLAIN, "Run %s is stopped, and its faults are undone.", run);
}

static void stop_draw(const Invocation *invocation, const json_t *reply, Page *page)
{
    if (reply_is_clean(reply))
        stopped_draw(invocation->operands->pdata[0], page);
}

static void stop_draw_wide(G_GNUC_UNUSED const Invocation *invocation, const json_t *digest,
                           Page *page)
{
    const char *run = message_text(digest, "run");
    if (digest_is_whole(digest))
        stopped_draw(run, page);
    else
        page_paragraph(
            page, TONE_WARN,
            "Run %s was told to stop, but its faults are not known to be undone everywhere.", run);
}

static int stop_main(const Invocation *invocation)
{
    const char *run = invocation->operands->pdata[0];
    g_autoptr(GError) error = NULL;
    if (remote_applies(&invocation->options)) {
        g_autofree char *path = remote_path("runs", run, "/stop");
        json_t *served = remote_post(&invocation->options, path, NULL, &error);
        return served_print(invocation, served, error, SILENCE_FAILS, stop_draw, stop_draw_wide);
    }
    Reach reach;
    if (!invocation_is_wide(invocation, &reach))
        return reply_request(invocation, run, stop_draw);
    g_autoptr(json_t) digest = fleet_stop(&reach, run, &error);
    return digest_print(invocation, digest, error, SILENCE_FAILS, stop_draw_wide);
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
