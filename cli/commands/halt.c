#include "cli/asking/digest_print.h"
#include "cli/terminal/verdict.h"

#define SERVER_PATIENCE (30 * SECOND)

static void stopped_draw(const json_t *reply, Page *page)
{
    const json_t *stopped = json_object_get(reply, "stopped");
    if (json_array_size(stopped) > 0)
        page_heading(page, TONE_STRONG, "Runs aborted");
    sentences_draw(stopped, 2, TONE_PLAIN, page);
}

static void halt_draw(G_GNUC_UNUSED const Invocation *invocation, const json_t *reply, Page *page)
{
    page_paragraph(page, TONE_PLAIN, "This host is halted: it refuses runs until `squall resume`.");
    stopped_draw(reply, page);
}

static void halt_draw_wide(const Invocation *invocation, const json_t *digest, Page *page)
{
    bool latched = json_is_true(json_object_get(digest, "latched"));
    page_paragraph(page, digest_is_whole(digest) ? TONE_PLAIN : TONE_BAD,
                   "%s confirmed the halt. %s", answered_format(digest).text,
                   latched ? "The fleet refuses runs until `squall resume`."
                           : "Any other host still accepts runs.");
    if (invocation->options.inventory && json_is_true(json_object_get(digest, "here")))
        page_paragraph(page, TONE_PLAIN,
                       "This host was told too; `squall resume --local` lifts that.");
    stopped_draw(digest, page);
}

static int halt_remotely(const Invocation *invocation)
{
    g_autoptr(GError) failure = NULL, error = NULL;
    g_autoptr(json_t) body = json_object();
    const RemoteRequest request = {"POST", "/halt", body, .patience = SERVER_PATIENCE};
    json_t *served = remote_request(&invocation->options, &request, &failure);
    if (!served)
        g_set_error(&error, SQUALL_ERROR, error_code(failure),
                    "THE HALT IS NOT CONFIRMED, and faults may still be active: %s\n"
                    "This machine was not halted either. As root on the server's host, run `squall "
                    "halt`; or on a host that is struck, `squall halt --local`.",
                    failure->message);
    return served_print(invocation, served, error, SILENCE_FAILS, halt_draw, halt_draw_wide);
}

static int halt_main(const Invocation *invocation)
{
    addressee_tell(&invocation->options);
    if (remote_applies(&invocation->options))
        return halt_remotely(invocation);
    Reach reach;
    if (!invocation_is_wide(invocation, &reach))
        return reply_request(invocation, NULL, halt_draw);
    g_autoptr(json_t) digest = fleet_halt(&reach);
    return digest_print(invocation, digest, NULL, SILENCE_FAILS, halt_draw_wide);
}

const Command command_halt = {
    .name = "halt",
    .summary = "end every run, and refuse new ones",
    .details = "Aborts every run on this host, or on every host of a fleet or an inventory, and "
               "returns once all faults are undone. New runs are "
               "refused, also after a reboot, until `squall resume`. The exit status is 6 if a "
               "host does not confirm.",
    .flags = reply_flags,
    .main = halt_main,
};
