#include <inttypes.h>

#include "cli/asking/digest_print.h"
#include "cli/terminal/verdict.h"
#include "common/protocol.h"

static UnitText milliseconds_format(const json_t *object, const char *key)
{
    return duration_format(message_integer(object, key) * MILLISECOND);
}

static void fault_draw(const json_t *fault, Page *page)
{
    const char *host = message_text(fault, "host");
    page_pad(page, 2);
    page_mark(page, MARK_ACTIVE);
    page_paragraph(page, TONE_PLAIN, "%s%s%s", host, *host ? ": " : "",
                   message_text(fault, "summary"));
    page_pad(page, 4);
    page_paragraph(page, TONE_FAINT, "%s, %s left",
                   hits_format((uint64_t)message_integer(fault, "affected")).text,
                   milliseconds_format(fault, "remaining_ms").text);
}

/* A run of a digest has `hosts` in place of `pid`. */
static void run_draw(const json_t *run, Page *page)
{
    const json_t *hosts = json_object_get(run, "hosts"), *faults = json_object_get(run, "faults");
    g_autofree char *by =
        hosts ? g_strdup("") : g_strdup_printf(" by pid %" PRId64, message_integer(run, "pid"));
    page_heading(page, TONE_STRONG, message_text(run, "run"));
    page_pad(page, 2);
    page_paragraph(page, TONE_PLAIN, "%s: %s, started %s ago%s", message_text(run, "name"),
                   message_text(run, "phase"), milliseconds_format(run, "age_ms").text, by);
    names_draw(page, 2, "hosts", hosts);
    const json_t *gates = json_object_get(run, "gates");
    for (size_t i = 0; i < json_array_size(gates); i++) {
        page_pad(page, 2);
        page_paragraph(page, TONE_WARN, "waits for `squall approve %s`: %s",
                       message_text(run, "run"),
                       message_text(json_array_get(gates, i), "question"));
    }
    size_t most = hosts ? NAMES_MAX : SIZE_MAX;
    for (size_t i = 0; i < MIN(json_array_size(faults), most); i++)
        fault_draw(json_array_get(faults, i), page);
    rest_draw(page, 2, json_array_size(faults), most);
}

static void runs_draw(const json_t *runs, const char *none, Page *page)
{
    for (size_t i = 0; i < json_array_size(runs); i++)
        run_draw(json_array_get(runs, i), page);
    if (json_array_size(runs) == 0)
        page_heading(page, TONE_PLAIN, none);
}

static void status_draw(G_GNUC_UNUSED const Invocation *invocation, const json_t *reply, Page *page)
{
    runs_draw(json_object_get(reply, "runs"), "No run is active.", page);
    if (json_is_true(json_object_get(reply, "halted")))
        page_heading(page, TONE_WARN,
                     "This host is halted: it refuses runs until `squall resume`.");
    owed_draw(reply, page);
}

/* "2, of at most 5", or "2" if there is no such limit. */
static void use_draw(Page *page, const char *label, int64_t used, const json_t *limit)
{
    g_autofree char *text =
        json_is_integer(limit)
            ? g_strdup_printf("%" PRId64 ", of at most %lld", used, json_integer_value(limit))
            : g_strdup_printf("%" PRId64, used);
    labelled_draw(page, 2, label, text);
}

static void group_draw(const json_t *group, const char *label, Page *page)
{
    const char *name = message_text(group, "name");
    g_autofree char *title = *label ? g_strdup_printf("%s=%s", label, name) : g_strdup("all hosts");
    g_autofree char *text =
        g_strdup_printf("%" PRId64 " of %" PRId64 " struck, %" PRId64 " allowed, %" PRId64 " down",
                        message_integer(group, "struck"), message_integer(group, "hosts"),
                        message_integer(group, "allowed"), message_integer(group, "down"));
    labelled_draw(page, 2, title, text);
}

static void budget_draw(const json_t *budget, Page *page)
{
    if (!json_is_object(budget))
        return;
    const json_t *groups = json_object_get(budget, "groups");
    int64_t struck = 0;
    for (size_t i = 0; i < json_array_size(groups); i++)
        struck += message_integer(json_array_get(groups, i), "struck");
    page_heading(page, TONE_STRONG, "Budget");
    use_draw(page, "runs", (int64_t)json_array_size(json_object_get(budget, "runs")),
             json_object_get(budget, "max_runs"));
    use_draw(page, "hosts", struck, json_object_get(budget, "max_hosts"));
    for (size_t i = 0; i < MIN(json_array_size(groups), NAMES_MAX); i++)
        group_draw(json_array_get(groups, i), message_text(budget, "group_by"), page);
    rest_draw(page, 2, json_array_size(groups), NAMES_MAX);
}

static void status_draw_wide(G_GNUC_UNUSED const Invocation *invocation, const json_t *digest,
                             Page *page)
{
    g_autofree char *none =
        g_strdup_printf("%s answered, and no run is active there.", answered_format(digest).text);
    runs_draw(json_object_get(digest, "runs"), none, page);
    if (json_is_true(json_object_get(digest, "halted")))
        page_heading(page, TONE_WARN,
                     "The fleet is halted: it refuses runs until `squall resume`.");
    g_autofree char *halted = names_join(json_object_get(digest, "halted_hosts"), NAMES_MAX, 0);
    if (*halted) {
        page_heading(page, TONE_WARN, "Halted");
        page_pad(page, 2);
        page_paragraph(page, TONE_PLAIN, "%s", halted);
    }
    budget_draw(json_object_get(digest, "budget"), page);
    owed_draw(digest, page);
}

static int status_main(const Invocation *invocation)
{
    g_autoptr(GError) error = NULL;
    if (remote_applies(&invocation->options)) {
        json_t *served = remote_get(&invocation->options, "/status", &error);
        return served_print(invocation, served, error, SILENCE_SHOWN, status_draw,
                            status_draw_wide);
    }
    Reach reach;
    if (!invocation_is_wide(invocation, &reach))
        return reply_request(invocation, NULL, status_draw);
    g_autoptr(json_t) digest = fleet_status(&reach, &error);
    return digest_print(invocation, digest, error, SILENCE_SHOWN, status_draw_wide);
}

const Command command_status = {
    .name = "status",
    .summary = "show what is active",
    .details = "Lists the active runs and their faults, the rollbacks that crashed runs still owe, "
               "and anything that could not be undone, which makes the exit status 6.",
    .flags = reply_flags,
    .main = status_main,
};
