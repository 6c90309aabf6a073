#include <inttypes.h>

#include "common/protocol.h"
#include "common/text.h"
#include "controller/report/extract.h"
#include "controller/report/markup.h"
#include "controller/report/report.h"

#define ROW(page, ...) row_add(page, (const char *const[]){__VA_ARGS__, NULL})
#define TABLE(page, title, ...) table_begin(page, title, (const char *const[]){__VA_ARGS__, NULL})

static void row_add(GString *page, const char *const *cells)
{
    for (; *cells; cells++) {
        g_string_append(page, "| ");
        markdown_add(page, *cells);
        g_string_append_c(page, ' ');
    }
    g_string_append(page, "|\n");
}

static void table_begin(GString *page, const char *title, const char *const *heads)
{
    g_string_append_printf(page, "\n## %s\n\n", title);
    row_add(page, heads);
    for (; *heads; heads++)
        g_string_append(page, "|---");
    g_string_append(page, "|\n");
}

/* Nothing, if the text is empty. */
static void line_add(GString *page, const char *lead, const char *text)
{
    if (!*text)
        return;
    g_string_append(page, lead);
    markdown_add(page, text);
    g_string_append_c(page, '\n');
}

static void summary_add(GString *page, const json_t *run)
{
    g_autofree char *date = dossier_date(run, "%F %T UTC");
    line_add(page, "# ", message_text(run, "name"));
    g_string_append(page, "\n**");
    markdown_add(page, message_text(run, "verdict"));
    line_add(page, ":** ", message_text(run, "reason"));
    g_string_append_c(page, '\n');
    line_add(page, "- Purpose: ", message_text(run, "description"));
    line_add(page, "- Run: ", message_text(run, "id"));
    line_add(page, "- Started: ", date);
    line_add(page, "- By: ", message_text(run, "user"));
    line_add(page, "- From: ", message_text(run, "controller"));
    line_add(page, "- Took: ", seconds_text(run, "elapsed").text);
    line_add(page, "- Time to recover: ", seconds_text(run, "recovery_time").text);
    int status = (int)message_integer(json_object_get(run, "result"), "command_status");
    if (status != 0)
        g_string_append_printf(page, "- The command's exit status: %d\n", status);
    JSON_FOREACH (left, dossier_list(run, "left"))
        line_add(page, "- **Still in place:** ", json_string_value(left) ?: "");
    JSON_FOREACH (warning, dossier_list(run, "warnings"))
        line_add(page, "- Warning: ", json_string_value(warning) ?: "");
}

static void checks_add(GString *page, const json_t *checks)
{
    if (json_array_size(checks) > 0)
        TABLE(page, "Checks", "Outcome", "When", "Check", "Value", "Remarks");
    JSON_FOREACH (check, checks) {
        g_autoptr(GString) remarks = g_string_new(message_text(check, "note"));
        const json_t *point = json_object_get(check, "breaking_point");
        if (point)
            text_join(remarks, "; ", message_text(point, "text"));
        ROW(page, message_text(check, "outcome"), check_where(check), message_text(check, "check"),
            message_text(check, "text"), remarks->str);
    }
}

static GString *step_list_hosts(const json_t *step, bool hits)
{
    GString *list = g_string_new(NULL);
    const json_t *hosts = json_object_get(step, "by_host");
    JSON_FOREACH (host, hosts) {
        text_join(list, ", ", message_text(host, "host"));
        if (hits)
            g_string_append_printf(list, " (%" PRId64 ")", message_integer(host, "affected"));
    }
    int64_t more = message_integer(step, "host_count") - (int64_t)json_array_size(hosts);
    if (more > 0)
        g_string_append_printf(list, " and %" PRId64 " more", more);
    if (more > 0 && hits)
        g_string_append_printf(list, "; %" PRId64 " with no hits",
                               message_integer(step, "spared_count"));
    return list;
}

/* A run with no result has its steps as they were last seen. */
static const char *step_status(const json_t *step, const json_t *run)
{
    const char *status = message_text(step, "status");
    if (g_str_equal(message_text(run, "verdict"), "running"))
        return g_str_equal(status, "skipped") ? "not begun" : status;
    return g_str_equal(status, "running") ? "interrupted" : status;
}

static void steps_add(GString *page, const char *title, const json_t *run, const char *key)
{
    const json_t *steps = dossier_list(run, key);
    if (json_array_size(steps) > 0)
        TABLE(page, title, "Status", "Step", "What", "At", "Took", "Hits", "Hosts");
    JSON_FOREACH (step, steps) {
        bool struck =
            *message_text(step, "fault") && json_is_number(json_object_get(step, "started"));
        g_autofree char *hits = g_strdup_printf("%" PRId64, message_integer(step, "affected"));
        g_autoptr(GString) hosts = step_list_hosts(step, struck);
        g_autoptr(GString) what = g_string_new(message_text(step, "summary"));
        JSON_FOREACH (note, json_object_get(step, "notes"))
            text_join(what, "; ", json_string_value(note) ?: "");
        ROW(page, step_status(step, run), message_text(step, "name"), what->str,
            seconds_text(step, "started").text, seconds_text(step, "elapsed").text,
            struck ? hits : "", hosts->str);
    }
}

static char *check_label(const json_t *check)
{
    return g_strconcat(check_where(check), ": ", message_text(check, "check"), NULL);
}

static char *check_reading(const json_t *check)
{
    return g_strstrip(g_strdup_printf("%s (%s)", message_text(check, "text"),
                                      check ? message_text(check, "outcome") : "absent"));
}

static void comparison_add(GString *page, const json_t *run, const json_t *previous)
{
    g_autofree char *date = dossier_date(previous, "%F %T UTC");
    g_autofree char *title = g_strdup_printf("Run %s, %s", message_text(previous, "id"), date);
    TABLE(page, "Against the previous run", "", title, "This run");
    ROW(page, "Verdict", message_text(previous, "verdict"), message_text(run, "verdict"));
    ROW(page, "Time to recover", seconds_text(previous, "recovery_time").text,
        seconds_text(run, "recovery_time").text);

    g_autoptr(json_t) earlier = json_object(); /* by label, in order, as steps may be repeated */
    JSON_FOREACH (check, dossier_list(previous, "checks")) {
        g_autofree char *label = check_label(check);
        if (!json_object_get(earlier, label))
            json_object_set_new(earlier, label, json_array());
        json_array_append(json_object_get(earlier, label), (json_t *)check);
    }
    JSON_FOREACH (check, dossier_list(run, "checks")) {
        g_autofree char *label = check_label(check), *now = check_reading(check);
        g_autofree char *then = check_reading(json_array_get(json_object_get(earlier, label), 0));
        json_array_remove(json_object_get(earlier, label), 0);
        ROW(page, label, then, now);
    }
}

static void timeline_add(GString *page, const json_t *run)
{
    const json_t *timeline = json_object_get(run, "timeline");
    if (json_array_size(timeline) > 0)
        TABLE(page, "Timeline", "At", "Note by", "What happened");
    JSON_FOREACH (entry, timeline)
        ROW(page, seconds_text(entry, "at").text, message_text(entry, "user"),
            message_text(entry, "text"));
}

GString *report_markdown(const json_t *dossier, const json_t *previous)
{
    g_autoptr(json_t) run = dossier_extract(dossier);
    g_autoptr(json_t) before = dossier_extract(previous);
    GString *page = g_string_new(NULL);
    summary_add(page, run);
    checks_add(page, dossier_list(run, "checks"));
    steps_add(page, "Steps", run, "steps");
    steps_add(page, "Rollback", run, "rollback");
    if (json_is_object(before))
        comparison_add(page, run, before);
    timeline_add(page, run);
    return page;
}
