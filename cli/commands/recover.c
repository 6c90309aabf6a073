#include "cli/output.h"
#include "cli/reply.h"
#include "cli/terminal/verdict.h"
#include "common/protocol.h"
#include "controller/host.h"

static void recover_draw(const Invocation *invocation, const json_t *reply, Page *page)
{
    if (invocation->options.settle)
        page_paragraph(page, TONE_PLAIN, "Run %s owes no rollback.", invocation->options.settle);
    const json_t *undone = json_object_get(reply, "undone");
    if (json_array_size(undone) > 0)
        page_heading(page, TONE_STRONG, "Undone");
    sentences_draw(undone, 2, TONE_PLAIN, page);
    if (reply_is_clean(reply))
        page_heading(page, TONE_PLAIN, "No fault is left behind.");
    owed_draw(reply, page);
}

/* Whatever kept it from looking, something may be in place, which is an error and no refusal. */
static json_t *recovery_request(const Options *options, GError **error)
{
    g_autoptr(GError) cause = NULL;
    json_t *reply = host_recover(options->policy, &cause);
    if (!reply)
        g_set_error(error, SQUALL_ERROR, ERROR_FAILED,
                    "cannot recover, so faults may still be in place: %s", cause->message);
    return reply;
}

/* Also takes the debt off the reply. A run that owes nothing is refused, as its id is probably
 * mistyped, unless there is the graver matter of something left. */
static bool debt_settle(const Options *options, json_t *reply, GError **error)
{
    json_t *owed = json_object_get(reply, "owed");
    for (size_t i = 0; i < json_array_size(owed); i++) {
        if (!g_str_equal(message_text(json_array_get(owed, i), "run"), options->settle))
            continue;
        json_array_remove(owed, i);
        g_autoptr(json_t) settled = host_request(options->policy, "settle", options->settle, error);
        return settled != NULL;
    }
    if (!reply_is_clean(reply))
        return true;
    return raise_error(error, ERROR_REFUSED,
                       "run '%s' owes no rollback; `squall status` lists those that do",
                       options->settle);
}

static int recover_main(const Invocation *invocation)
{
    const Options *options = &invocation->options;
    g_autoptr(GError) error = NULL;
    g_autoptr(json_t) reply = recovery_request(options, &error);
    if (!reply || (options->settle && !debt_settle(options, reply, &error)))
        return output_failure(error, options->json);
    return reply_print(invocation, reply, recover_draw);
}

static const Param recover_flags[] = {
    {"settle", &param_text, offsetof(Options, settle),
     .help = "the id of a run whose owed rollback you have done by hand"},
    FLAG_JSON,
    FLAG_POLICY,
    {0},
};

const Command command_recover = {
    .name = "recover",
    .summary = "undo what a crash left",
    .details =
        "Undoes what a crash left in place, and leaves active runs alone. The exit status is "
        "6 unless it is sure that nothing is left. It lists owed rollbacks, and never runs "
        "them.",
    .flags = recover_flags,
    .main = recover_main,
};
