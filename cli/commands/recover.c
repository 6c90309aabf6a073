#include "cli/asking/digest_print.h"
#include "cli/output.h"
#include "cli/terminal/verdict.h"
#include "common/protocol.h"
#include "controller/fleet/orders/digest.h"

#define UNDONE_MAX 200

static void recover_draw(const Invocation *invocation, const json_t *reply, Page *page)
{
    if (invocation->options.settle && !json_is_false(json_object_get(reply, "settled")))
        page_paragraph(page, TONE_PLAIN, "Run %s owes no rollback.", invocation->options.settle);
    const json_t *undone = json_object_get(reply, "undone");
    if (json_array_size(undone) > 0)
        page_heading(page, TONE_STRONG, "Undone");
    sentences_draw_some(undone, UNDONE_MAX, 2, TONE_PLAIN, page);
    if (digest_is_whole(reply))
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

static bool debt_refuse(const char *run, GError **error)
{
    return raise_error(error, ERROR_REFUSED,
                       "run '%s' owes no rollback; `squall status` lists those that do", run);
}

/* Also takes the debt off the reply. A run that owes nothing is refused, as its id is probably
 * mistyped, unless there is the graver matter of something left. */
static bool debt_settle(const Options *options, json_t *reply, GError **error)
{
    int place = debts_find(reply, options->settle);
    if (place >= 0) {
        json_array_remove(json_object_get(reply, "owed"), (size_t)place);
        g_autoptr(json_t) settled = host_request(options->policy, "settle", options->settle, error);
        return settled != NULL;
    }
    return !reply_is_clean(reply) || debt_refuse(options->settle, error);
}

static int recover_here(const Invocation *invocation)
{
    const Options *options = &invocation->options;
    g_autoptr(GError) error = NULL;
    g_autoptr(json_t) reply = recovery_request(options, &error);
    if (!reply || (options->settle && !debt_settle(options, reply, &error)))
        return output_failure(error, options->json);
    return reply_print(invocation, reply, recover_draw);
}

static int recover_main(const Invocation *invocation)
{
    Reach reach;
    if (!invocation_is_wide(invocation, &reach))
        return recover_here(invocation);
    g_autoptr(GError) error = NULL;
    g_autoptr(json_t) digest = fleet_recover(&reach, invocation->options.settle, &error);
    if (json_is_false(json_object_get(digest, "settled")) && digest_is_whole(digest)) {
        debt_refuse(invocation->options.settle, &error);
        return output_failure(error, invocation->options.json);
    }
    return digest_print(invocation, digest, error, SILENCE_FAILS, recover_draw);
}

static const Param recover_flags[] = {
    {"settle", &param_text, offsetof(Options, settle),
     .help = "the id of a run whose owed rollback you have done by hand"},
    FLAG_INVENTORY,
    FLAG_FLEET,
    FLAG_LOCAL,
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
