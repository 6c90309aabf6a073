#include "cli/asking/tell.h"

#include "cli/asking/digest_print.h"
#include "cli/output.h"
#include "common/protocol.h"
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

static json_t *tell_here(const Options *options, const Telling *telling, GError **error)
{
    const Reach reach = options_reach(options);
    bool unknown = false;
    json_t *reply = fleet_tell(&reach, telling, &unknown, error);
    if (!unknown || !g_str_equal(telling->verb, "note"))
        return reply;
    g_clear_error(error);
    return telling_note_afterwards(telling, error);
}

/* The server knows the user by the token. */
static json_t *tell_remotely(const Options *options, const Telling *telling, GError **error)
{
    g_autofree char *rest = g_strconcat("/", telling->text ? "notes" : telling->verb, NULL);
    g_autofree char *path = remote_path("runs", telling->run, rest);
    g_autoptr(json_t) body =
        telling->text ? json_pack("{so}", "text", json_text(telling->text)) : NULL;
    return remote_post(options, path, body, error);
}

int tell_run(const Invocation *invocation, const char *verb, const char *text)
{
    const Options *options = &invocation->options;
    g_autofree char *user = caller_name();
    const Telling telling = {invocation->operands->pdata[0], verb, user, text};
    g_autoptr(GError) error = NULL;
    g_autoptr(json_t) reply = remote_applies(options) ? tell_remotely(options, &telling, &error)
                                                      : tell_here(options, &telling, &error);
    return reply ? reply_print(invocation, reply, told_draw) : output_failure(error, options->json);
}
