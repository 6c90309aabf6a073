#include "cli/tell.h"

#include "cli/output.h"
#include "cli/wide.h"
#include "common/protocol.h"
#include "controller/history/history.h"
#include "controller/local/caller.h"

static void told_draw(const Invocation *invocation, const json_t *reply, Page *page)
{
    const char *run = message_text(reply, "run"), *question = message_text(reply, "question");
    if (*question)
        page_paragraph(page, TONE_PLAIN, "%s for run %s: %s",
                       invocation->options.decline ? "Declined" : "Approved", run, question);
    else
        page_paragraph(page, TONE_PLAIN, "Noted on the timeline of run %s.", run);
}

static json_t *note_afterwards(const Telling *telling, GError **error)
{
    g_autoptr(History) history = history_open(true, error);
    g_autofree char *id =
        history ? history_add_note(history, telling->run, telling->user, telling->text, error)
                : NULL;
    return id ? json_pack("{ss}", "run", id) : NULL;
}

int tell_run(const Invocation *invocation, const char *verb, const char *text)
{
    g_autofree char *user = caller_name();
    const Telling telling = {invocation->operands->pdata[0], verb, user, text};
    const Reach reach = options_reach(&invocation->options);
    g_autoptr(GError) error = NULL;
    bool unknown = false;
    g_autoptr(json_t) reply = fleet_tell(&reach, &telling, &unknown, &error);
    if (unknown && g_str_equal(verb, "note")) {
        g_clear_error(&error);
        reply = note_afterwards(&telling, &error);
    }
    return reply ? reply_print(invocation, reply, told_draw)
                 : output_failure(error, invocation->options.json);
}
