/* One suite, with a case for the verdict, for each check and for each step. */
#include "common/protocol.h"
#include "common/text.h"
#include "controller/report/extract.h"
#include "controller/report/markup.h"
#include "controller/report/report.h"

typedef enum { CASE_PASSED, CASE_FAILED, CASE_ERRED, CASE_SKIPPED, CASE_ENDINGS } CaseEnding;

typedef struct {
    const char *name;
    bool passed;
    GString *cases;
    GHashTable *names; /* how often each was used: CI takes cases of one name for reruns */
    unsigned count, endings[CASE_ENDINGS];
} Suite;

typedef struct {
    const char *group, *name;
    double seconds;
    CaseEnding ending;
    const char *type, *message;
} Case;

static void attribute_add(GString *xml, const char *name, const char *value)
{
    g_string_append_printf(xml, " %s=\"", name);
    xml_add(xml, value);
    g_string_append_c(xml, '"');
}

static void suite_add(Suite *suite, Case test)
{
    static const char *const elements[] = {"system-out", "failure", "error", "skipped"};
    char *key = g_strconcat(test.group, ".", test.name, NULL);
    unsigned uses = GPOINTER_TO_UINT(g_hash_table_lookup(suite->names, key)) + 1;
    g_hash_table_insert(suite->names, key, GUINT_TO_POINTER(uses));
    g_autofree char *name =
        uses > 1 ? g_strdup_printf("%s (%u)", test.name, uses) : g_strdup(test.name);
    g_autofree char *class = g_strconcat(suite->name, ".", test.group, NULL);
    suite->count++;
    suite->endings[test.ending]++;

    GString *xml = g_string_append(suite->cases, "    <testcase");
    attribute_add(xml, "classname", class);
    attribute_add(xml, "name", name);
    g_string_append_printf(xml, " time=\"%.3f\">\n      <%s", test.seconds, elements[test.ending]);
    if (test.ending != CASE_PASSED)
        attribute_add(xml, "message", test.message);
    if (test.ending == CASE_FAILED || test.ending == CASE_ERRED)
        attribute_add(xml, "type", test.type);
    g_string_append_c(xml, '>');
    xml_add(xml, test.message);
    g_string_append_printf(xml, "</%s>\n    </testcase>\n", elements[test.ending]);
}

static void suite_add_verdict(Suite *suite, const json_t *run)
{
    const char *verdict = message_text(run, "verdict");
    bool failed = g_str_equal(verdict, "failed") || g_str_equal(verdict, "aborted");
    CaseEnding ending = failed ? CASE_FAILED : CASE_ERRED;
    g_autoptr(GString) message = g_string_new(verdict);
    text_join(message, ": ", message_text(run, "reason"));
    JSON_FOREACH (left, dossier_list(run, "left"))
        g_string_append_printf(message, "; still in place: %s", json_string_value(left));
    suite_add(suite, (Case){"run", "verdict", 0, suite->passed ? CASE_PASSED : ending, verdict,
                            message->str});

    int status = (int)message_integer(json_object_get(run, "result"), "command_status");
    g_string_printf(message, "the command exited with status %d", status);
    if (status != 0)
        suite_add(suite, (Case){"run", "command", 0, CASE_FAILED, "status", message->str});
}

static void suite_add_check(Suite *suite, const json_t *check)
{
    const char *outcome = message_text(check, "outcome");
    CaseEnding ending = suite->passed ? CASE_SKIPPED : CASE_ERRED;
    if (g_str_equal(outcome, "held") || g_str_equal(outcome, "broken"))
        ending = g_str_equal(outcome, "held") ? CASE_PASSED : CASE_FAILED;
    g_autoptr(GString) message = g_string_new(outcome);
    const char *parts[] = {message_text(check, "text"), message_text(check, "note"),
                           message_text(json_object_get(check, "breaking_point"), "text")};
    for (size_t i = 0; i < G_N_ELEMENTS(parts); i++)
        if (*parts[i])
            text_join(message, "; ", parts[i]);
    g_autofree char *name =
        g_strconcat(check_where(check), ": ", message_text(check, "check"), NULL);
    suite_add(suite, (Case){"checks", name, 0, ending, outcome, message->str});
}

/* In a run that passed, an interrupted step is one that was ended as the file says. */
static void suite_add_step(Suite *suite, const char *group, const json_t *step)
{
    const char *status = message_text(step, "status");
    CaseEnding ending = CASE_SKIPPED;
    if (g_str_equal(status, "failed"))
        ending = CASE_FAILED;
    else if (g_str_equal(status, "done") || (suite->passed && g_str_equal(status, "interrupted")))
        ending = CASE_PASSED;
    g_autoptr(GString) message = g_string_new(status);
    text_join(message, ": ", message_text(step, "summary"));
    if (*message_text(step, "fault") && !g_str_equal(status, "skipped"))
        g_string_append_printf(message, "; hits: %" G_GINT64_FORMAT,
                               message_integer(step, "affected"));
    suite_add(suite, (Case){group, message_text(step, "name"),
                            json_number_value(json_object_get(step, "elapsed")), ending, status,
                            message->str});
}

static GString *suite_write(const Suite *suite, const json_t *run)
{
    g_autofree char *date = dossier_date(run, "%FT%T");
    g_autofree char *totals =
        g_strdup_printf(" tests=\"%u\" failures=\"%u\" errors=\"%u\" time=\"%.3f\"", suite->count,
                        suite->endings[CASE_FAILED], suite->endings[CASE_ERRED],
                        json_number_value(json_object_get(run, "elapsed")));
    GString *xml = g_string_new("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n");
    g_string_append_printf(xml, "<testsuites name=\"squall\"%s>\n  <testsuite", totals);
    attribute_add(xml, "name", suite->name);
    attribute_add(xml, "timestamp", date);
    attribute_add(xml, "hostname", message_text(run, "controller"));
    g_string_append_printf(xml,
                           "%s skipped=\"%u\">\n    <properties>\n      <property name=\"run\"",
                           totals, suite->endings[CASE_SKIPPED]);
    attribute_add(xml, "value", message_text(run, "id"));
    g_string_append_printf(xml, "/>\n    </properties>\n%s  </testsuite>\n</testsuites>\n",
                           suite->cases->str);
    return xml;
}

GString *report_junit(const json_t *dossier)
{
    g_autoptr(json_t) run = dossier_extract(dossier);
    g_autoptr(GString) cases = g_string_new(NULL);
    g_autoptr(GHashTable) names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    Suite suite = {message_text(run, "name"), g_str_equal(message_text(run, "verdict"), "passed"),
                   cases, .names = names};
    suite_add_verdict(&suite, run);
    JSON_FOREACH (check, dossier_list(run, "checks"))
        suite_add_check(&suite, check);
    JSON_FOREACH (step, dossier_list(run, "steps"))
        suite_add_step(&suite, "steps", step);
    JSON_FOREACH (step, dossier_list(run, "rollback"))
        suite_add_step(&suite, "rollback", step);
    return suite_write(&suite, run);
}
