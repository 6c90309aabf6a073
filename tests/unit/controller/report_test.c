#include "controller/report/report.h"

#include "common/protocol.h"
#include "controller/report/markup.h"
#include "controller/web/web.h"
#include "tests/unit/controller/support.h"

#define HOSTILE "</script><!--<b>]]>|[a](http://b) &\"\x01\x1b\n# \xef\xbf\xbf"

static json_t *dossier_new(const char *verdict, const char *text)
{
    json_t *steps =
        json_pack("[{ss ss ss ss sf} {ss ss}]", "name", text, "summary", text, "status", "done",
                  "fault", "net.delay", "started", 1.0, "name", "later", "status", "skipped");
    json_t *checks =
        json_pack("[{ss ss ss ss}]", "check", text, "step", text, "outcome", "held", "note", text);
    return json_pack("{ss ss ss ss ss s[{ss ss ss}] s{so so s[s]}}", "name", text, "verdict",
                     verdict, "reason", text, "description", text, "user", text, "timeline", "kind",
                     "note", "user", text, "text", text, "result", "steps", steps, "checks", checks,
                     "warnings", text);
}

static unsigned count(const GString *document, const char *part)
{
    unsigned found = 0;
    for (const char *at = document->str; (at = strstr(at, part)); at++)
        found++;
    return found;
}

/* As the page's script gets it. */
static json_t *page_read_run(const GString *page)
{
    const char *start = strstr(page->str, "id=\"dossier\">") + strlen("id=\"dossier\">");
    g_autoptr(json_t) data = json_loadb(start, strcspn(start, "<"), 0, NULL);
    assert_non_null(data);
    return json_incref(json_object_get(data, "run"));
}

static void test_text_stays_text(G_GNUC_UNUSED void **state)
{
    static const struct {
        void (*add)(GString *, const char *);
        const char *text, *escaped;
    } cases[] = {
        {xml_add, "<a b=\"c\">]]>&", "&lt;a b=&quot;c&quot;&gt;]]&gt;&amp;"},
        {xml_add, "\x01\n\xff\xef\xbf\xbe", "\\x01 \\xff\\ufffe"},
        {markdown_add, "a|b\\|\n# *c* `d`", "a\\|b\\\\\\| \\# \\*c\\* \\`d\\`"},
        {markdown_add, "![a](b) <i> &lt;", "!\\[a\\](b) &lt;i> &amp;lt;"},
        {markdown_add, "http://a www.b @c", "http\\://a www\\.b @&#8288;c"},
        {markdown_add, "_a_ opens_within < 3s", "\\_a\\_ opens_within < 3s"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GString) document = g_string_new(NULL);
        cases[i].add(document, cases[i].text);
        assert_string_equal(document->str, cases[i].escaped);
    }
}

static void test_no_text_changes_the_shape_of_a_report(G_GNUC_UNUSED void **state)
{
    g_autoptr(json_t) plain = dossier_new("failed", "plain");
    g_autoptr(json_t) hostile = dossier_new("failed", HOSTILE);
    GString *pairs[][2] = {{report_html(plain, plain), report_html(hostile, hostile)},
                           {report_markdown(plain, plain), report_markdown(hostile, hostile)},
                           {report_junit(plain), report_junit(hostile)}};
    g_autoptr(json_t) run = page_read_run(pairs[0][1]);
    assert_string_equal(message_text(run, "reason"), HOSTILE);
    assert_int_equal(count(pairs[0][1], "<!--"), 0);
    assert_int_equal(count(pairs[1][1], "|") - count(pairs[1][1], "\\|"), count(pairs[1][0], "|"));
    assert_int_equal(count(pairs[2][1], "\""), count(pairs[2][0], "\""));
    for (size_t i = 0; i < G_N_ELEMENTS(pairs); i++) {
        g_autoptr(GString) before = pairs[i][0];
        g_autoptr(GString) after = pairs[i][1];
        for (const char *const *part = (const char *[]){"<", "\n", "\x01", "\x1b", NULL}; *part;
             part++)
            assert_int_equal(count(after, *part), count(before, *part));
    }
}

static void test_only_a_pass_is_green(G_GNUC_UNUSED void **state)
{
    const char *verdicts[] = {"passed",  "failed", "aborted", "inconclusive", "refused", "invalid",
                              "running", "error",  "missed",  "interrupted",  ""};
    for (size_t i = 0; i < G_N_ELEMENTS(verdicts); i++) {
        g_autoptr(json_t) dossier = dossier_new(verdicts[i], "plain");
        g_autoptr(GString) xml = report_junit(dossier);
        assert_int_equal(count(xml, "<failure") + count(xml, "<error"), i > 0);
        assert_int_equal(count(xml, "tests=\"4\" failures=\"0\" errors=\"0\""), i > 0 ? 0 : 2);
        assert_int_equal(count(xml, "<skipped"), 1);
    }
    g_autoptr(json_t) dossier = dossier_new("passed", "plain");
    json_object_set_new(json_object_get(dossier, "result"), "command_status", json_integer(3));
    g_autoptr(GString) xml = report_junit(dossier);
    assert_contains(xml->str, "<failure message=\"the command exited with status 3\"");
}

static void test_files_and_variables_are_not_shared(G_GNUC_UNUSED void **state)
{
    g_autoptr(json_t) dossier = dossier_new("passed", "curl -u hunter2 db.example.internal 30ms");
    json_object_update_new(dossier, json_pack("{s{ss} s[ssss]}", "files", "a.yaml", "# private",
                                              "sets", "password=hunter2", "db=db.example.internal",
                                              "p95=30ms", "unused=private"));
    json_t *note = json_array_get(json_object_get(dossier, "timeline"), 0);
    json_object_del(note, "user");
    json_object_del(dossier, "user");
    GString *reports[] = {report_html(dossier, dossier), report_markdown(dossier, dossier),
                          report_junit(dossier)};
    for (size_t i = 0; i < G_N_ELEMENTS(reports); i++) {
        g_autoptr(GString) report = reports[i];
        assert_int_equal(count(report, "hunter2") + count(report, "example.internal") +
                             count(report, "# private") + count(report, "=private"),
                         0);
        assert_contains(report->str, "{db} 30ms");
    }
}

static void test_many_hosts_are_abridged_to_the_least_hit(G_GNUC_UNUSED void **state)
{
    g_autoptr(json_t) dossier = dossier_new("passed", "plain");
    json_t *hosts = json_array();
    for (int i = 0; i < 5000; i++)
        json_array_append_new(hosts, json_pack("{so si}", "host", json_sprintf("web-%d", i),
                                               "affected", i == 4321 ? 0 : 7));
    json_t *steps = json_object_get(json_object_get(dossier, "result"), "steps");
    json_object_set_new(json_array_get(steps, 0), "by_host", hosts);
    g_autoptr(GString) page = report_html(dossier, NULL);
    assert_in_range(count(page, "\"web-"), 10, 50);
    g_autoptr(GString) markdown = report_markdown(dossier, json_null());
    assert_contains(markdown->str, "| web-4321 (0), web-0 (7)");
    assert_contains(markdown->str, "and 4976 more; 1 with no hits");
}

static void test_markdown_words_the_steps_of_an_unfinished_run(G_GNUC_UNUSED void **state)
{
    static const char *const cases[][3] = {{"interrupted", "running", "\n| interrupted |"},
                                           {"interrupted", "skipped", "\n| skipped |"},
                                           {"running", "skipped", "\n| not begun |"},
                                           {"running", "running", "\n| running |"}};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(json_t) dossier = dossier_new(cases[i][0], "plain");
        json_t *steps = json_object_get(json_object_get(dossier, "result"), "steps");
        json_object_set_new(json_array_get(steps, 0), "status", json_string(cases[i][1]));
        g_autoptr(GString) markdown = report_markdown(dossier, NULL);
        assert_contains(markdown->str, cases[i][2]);
    }
}

static void test_dygraphs_comes_with_its_licence(G_GNUC_UNUSED void **state)
{
    g_autoptr(GBytes) script = web_file("dygraph.js");
    assert_contains(g_bytes_get_data(script, NULL), "Permission is hereby granted");
    assert_int_equal(strlen(g_bytes_get_data(script, NULL)), g_bytes_get_size(script));
    assert_null(web_file("web.c"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_text_stays_text),
        cmocka_unit_test(test_no_text_changes_the_shape_of_a_report),
        cmocka_unit_test(test_only_a_pass_is_green),
        cmocka_unit_test(test_files_and_variables_are_not_shared),
        cmocka_unit_test(test_many_hosts_are_abridged_to_the_least_hit),
        cmocka_unit_test(test_markdown_words_the_steps_of_an_unfinished_run),
        cmocka_unit_test(test_dygraphs_comes_with_its_licence),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
