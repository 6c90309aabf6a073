#include "cli/asking/digest_print.h"

#include <inttypes.h>

#include "cli/output.h"
#include "cli/terminal/verdict.h"
#include "common/protocol.h"
#include "controller/fleet/orders/digest.h"
#include "controller/fleet/orders/grouping.h"

#define REASONS_MAX 20
#define SILENT_MAX 50

bool invocation_is_wide(const Invocation *invocation, Reach *reach)
{
    *reach = options_reach(&invocation->options);
    return !invocation->options.local && reach_is_wide(reach);
}

bool digest_is_whole(const json_t *digest)
{
    return !digest_fault(digest, true);
}

UnitText answered_format(const json_t *digest)
{
    int64_t asked = message_integer(digest, "asked"),
            answered = message_integer(digest, "answered");
    UnitText part = {""}, whole;
    if (answered < asked)
        g_snprintf(part.text, sizeof part.text, "%" PRId64 " of ", answered);
    g_snprintf(whole.text, sizeof whole.text, "%s%" PRId64 " host%s", part.text, asked,
               asked == 1 ? "" : "s");
    return whole;
}

/* Hosts with the same reason share a line. */
static void unanswered_draw(const json_t *unanswered, Silence silence, Page *page)
{
    if (json_array_size(unanswered) == 0)
        return;
    g_autoptr(Grouping) grouping = grouping_new();
    size_t index = 0;
    const json_t *entry = NULL;
    json_array_foreach (unanswered, index, entry)
        grouping_add(grouping, json_object_get(entry, "reason"), message_text(entry, "host"));
    g_autoptr(json_t) groups = grouping_list(grouping);
    page_heading(page, silence == SILENCE_FAILS ? TONE_BAD : TONE_WARN,
                 silence == SILENCE_FAILS ? "Did not confirm" : "Down");
    for (size_t i = 0; i < MIN(json_array_size(groups), REASONS_MAX); i++) {
        const json_t *group = json_array_get(groups, i);
        g_autofree char *names = names_join(json_object_get(group, "hosts"), SILENT_MAX, 0);
        page_pad(page, 2);
        page_paragraph(page, TONE_PLAIN, "%s: %s", names, message_text(group, "value"));
    }
    rest_draw(page, 2, json_array_size(groups), REASONS_MAX);
}

static void problems_draw(const json_t *digest, Page *page)
{
    if (json_is_false(json_object_get(digest, "here")))
        page_heading(page, TONE_WARN, "This host itself was left out, since that needs root.");
    const json_t *problems = json_object_get(digest, "problems");
    for (size_t i = 0; i < json_array_size(problems); i++) {
        page_end_line(page);
        page_add(page, TONE_BAD, "error: ");
        page_lines(page, json_string_value(json_array_get(problems, i)));
    }
}

int digest_print(const Invocation *invocation, json_t *digest, const GError *error, Silence silence,
                 ReplyDraw *draw)
{
    if (!digest)
        return output_failure(error, invocation->options.json);
    const char *fault = digest_fault(digest, silence == SILENCE_FAILS);
    if (invocation->options.json)
        return reply_print_json(digest, fault);
    g_autoptr(Page) page = page_new(style_detect(STDOUT_FILENO));
    draw(invocation, digest, page);
    unanswered_draw(json_object_get(digest, "unanswered"), silence, page);
    left_draw(json_object_get(digest, "left"), page);
    problems_draw(digest, page);
    return output_text(page->text->str, fault ? VERDICT_ERROR : VERDICT_PASSED);
}

int served_print(const Invocation *invocation, json_t *served, const GError *error, Silence silence,
                 ReplyDraw *draw, ReplyDraw *draw_wide)
{
    g_autoptr(json_t) reply = served;
    return !reply || json_object_get(reply, "asked")
               ? digest_print(invocation, reply, error, silence, draw_wide)
               : reply_print(invocation, reply, draw);
}

void addressee_tell(const Options *options)
{
    if (remote_named(options))
        output_complaint(remote_applies(options)
                             ? "this goes to the server, and \"this host\" means the server's"
                             : "this does NOT go to the server, whose other hosts are not told");
}
