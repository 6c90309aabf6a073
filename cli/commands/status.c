#include <inttypes.h>

#include "cli/reply.h"
#include "cli/terminal/verdict.h"
#include "common/protocol.h"

static UnitText milliseconds_format(const json_t *object, const char *key)
{
    return duration_format(message_integer(object, key) * MILLISECOND);
}

static void run_draw(const json_t *run, Page *page)
{
    page_heading(page, TONE_STRONG, message_text(run, "run"));
    page_pad(page, 2);
    page_paragraph(page, TONE_PLAIN, "%s: %s, started %s ago by pid %" PRId64,
                   message_text(run, "name"), message_text(run, "phase"),
                   milliseconds_format(run, "age_ms").text, message_integer(run, "pid"));
    size_t index = 0;
    const json_t *fault = NULL;
    json_array_foreach (json_object_get(run, "faults"), index, fault) {
        page_pad(page, 2);
        page_mark(page, MARK_ACTIVE);
        page_paragraph(page, TONE_PLAIN, "%s", message_text(fault, "summary"));
        page_pad(page, 4);
        page_paragraph(page, TONE_FAINT, "%s, %s left",
                       hits_format((uint64_t)message_integer(fault, "affected")).text,
                       milliseconds_format(fault, "remaining_ms").text);
    }
}

static void status_draw(G_GNUC_UNUSED const Invocation *invocation, const json_t *reply, Page *page)
{
    const json_t *runs = json_object_get(reply, "runs");
    for (size_t i = 0; i < json_array_size(runs); i++)
        run_draw(json_array_get(runs, i), page);
    if (json_array_size(runs) == 0)
        page_heading(page, TONE_PLAIN, "No run is active.");
    if (json_is_true(json_object_get(reply, "halted")))
        page_heading(page, TONE_WARN,
                     "This host is halted: it refuses runs until `squall resume`.");
    owed_draw(reply, page);
}

static int status_main(const Invocation *invocation)
{
    return reply_request(invocation, NULL, status_draw);
}

const Command command_status = {
    .name = "status",
    .summary = "show what is active on this host",
    .details = "Lists the active runs and their faults, the rollbacks that crashed runs still owe, "
               "and anything that could not be undone, which makes the exit status 6.",
    .flags = reply_flags,
    .main = status_main,
};
