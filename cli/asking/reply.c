#include "cli/asking/reply.h"

#include "cli/asking/remote.h"
#include "cli/output.h"
#include "cli/terminal/verdict.h"
#include "common/protocol.h"
#include "controller/fleet/orders/digest.h"

const Param reply_flags[] = {FLAG_INVENTORY, FLAG_FLEET,   FLAG_LOCAL, FLAG_JSON,
                             FLAG_POLICY,    FLAGS_REMOTE, {0}};

bool reply_is_clean(const json_t *reply)
{
    return json_array_size(json_object_get(reply, "left")) == 0;
}

int reply_print_json(json_t *reply, const char *failure)
{
    g_autoptr(json_t) object = reply_publish(reply, failure);
    return output_json(object, failure ? VERDICT_ERROR : VERDICT_PASSED);
}

int reply_print(const Invocation *invocation, json_t *reply, ReplyDraw *draw)
{
    int status = reply_is_clean(reply) ? VERDICT_PASSED : VERDICT_ERROR;
    if (invocation->options.json)
        return reply_print_json(reply, reply_is_clean(reply) ? NULL : STILL_IN_PLACE);
    g_autoptr(Page) page = page_new(style_detect(STDOUT_FILENO));
    draw(invocation, reply, page);
    left_draw(json_object_get(reply, "left"), page);
    return output_text(page->text->str, status);
}

int reply_request(const Invocation *invocation, const char *run, ReplyDraw *draw)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(json_t) reply =
        host_request(invocation->options.policy, invocation->command->name, run, &error);
    if (!reply)
        return output_failure(error, invocation->options.json);
    return reply_print(invocation, reply, draw);
}

void owed_draw(const json_t *reply, Page *page)
{
    size_t index = 0;
    const json_t *debt = NULL;
    json_array_foreach (json_object_get(reply, "owed"), index, debt) {
        const char *run = message_text(debt, "run");
        g_autofree char *title =
            g_strdup_printf("Rollback owed by run %s (%s)", run, message_text(debt, "name"));
        page_heading(page, TONE_WARN, title);
        names_draw(page, 2, "noted on", json_object_get(debt, "hosts"));
        sentences_draw(json_object_get(debt, "rollback"), 2, TONE_PLAIN, page);
        page_paragraph(page, TONE_FAINT, "Do this by hand, then: squall recover --settle %s", run);
    }
}
