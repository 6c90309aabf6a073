#include "common/document.h"
#include "common/protocol.h"
#include "controller/discover/drafts.h"
#include "controller/fmea/worksheet.h"
#include "tests/unit/controller/support.h"

#define BUSY "'calls': 600, 'rate': 20, 'connections': 600, 'p95': 0.02, 'p99': 0.03"
#define DUTY "{'peer': '10.0.0.1:80', 'transport': 'tcp', 'protocol': 'http', " BUSY "}"
#define DEPENDENCIES                                                                               \
    "'dependencies': [" DUTY ","                                                                   \
    "{'peer': 'db:5432', 'host': 'db', 'transport': 'tcp', 'protocol': 'postgres', 'calls': 900,"  \
    " 'rate': 30, 'connections': 4, 'already_open': 4, 'failures': 1, 'p95': 0.01, 'p99': 900},"   \
    "{'peer': '[fd00::1]:80', 'transport': 'tcp', 'protocol': 'http', 'guessed': true,"            \
    " 'calls': 1, 'rate': 0.03, 'connections': 1},"                                                \
    "{'peer': '10.0.0.2:53', 'transport': 'udp', 'protocol': 'dns', " BUSY "},"                    \
    "{'peer': '10.0.0.2:53', 'transport': 'tcp', 'protocol': 'dns', 'connections': 1},"            \
    "{'peer': '10.0.0.3:8125', 'transport': 'udp', " BUSY "},"                                     \
    "{'peer': '/run/a.sock', 'transport': 'unix'}]"
#define LISTENS(protocol)                                                                          \
    "'listens': [{'address': '::', 'port': 9090, 'transport': 'tcp', 'rate': 1},"                  \
    "{'address': '0.0.0.0', 'port': 8080, 'transport': 'tcp', 'rate': 9, 'protocol': '" protocol   \
    "'}], "

/* Each draft must load with no warning. */
static json_t *drafts_of(const char *found, const char *aim, const char *url)
{
    g_autoptr(json_t) findings = json_of(found);
    g_autoptr(json_t) target = json_of(aim);
    g_autoptr(Vantage) vantage =
        vantage_choose(findings, &(DiscoveryOptions){.target = target, .url = url}, NULL);
    assert_non_null(vantage);
    json_t *drafts = drafts_make(findings, vantage);
    const char *name = NULL;
    const json_t *text = NULL;
    json_object_foreach (drafts, name, text) {
        assert_true(g_regex_match_simple("^[a-z0-9][a-z0-9._-]{1,99}$", name, 0, 0));
        if (g_str_equal(name, DRAFTS_WORKSHEET))
            continue;
        g_autoptr(Experiment) experiment = experiment_require(json_string_value(text), NULL);
        PTR_ARRAY_FOREACH (const char, warning, experiment_warnings(experiment))
            fail_msg("%s: %s", name, warning);
        assert_true(experiment->steady->len > 0 && experiment->abort->len > 0);
    }
    return drafts;
}

#define assert_draft(file, part) assert_contains(message_text(drafts, file), part)
#define assert_draft_lacks(file, part) assert_null(strstr(message_text(drafts, file), part))

static void each_protocol_gets_the_faults_that_fit(void **state G_GNUC_UNUSED)
{
    g_autoptr(json_t) drafts = drafts_of("{" DEPENDENCIES "}", "{'unit': 'shop'}", NULL);
    assert_int_equal(json_object_size(drafts), 5 * 4 + 3 + 1);
    assert_draft("10.0.0.1-80-slow.yaml", "fault: http.delay");
    assert_draft("10.0.0.1-80-down.yaml", "fault: net.partition");
    assert_draft("10.0.0.1-80-erroring.yaml", "fault: http.error");
    assert_draft("10.0.0.1-80-reset.yaml", "fault: net.reset");
    assert_draft("db-5432-slow.yaml", "fault: net.delay");
    assert_draft("db-5432-erroring.yaml", "fault: net.refuse");
    assert_draft("db-5432-erroring.yaml", "fault: net.reset");
    assert_draft("fd00--1--80-x9d909e80-erroring.yaml", "fault: net.refuse");
    assert_draft("fd00--1--80-x9d909e80-erroring.yaml", "step: 2m");
    assert_draft("10.0.0.2-53-udp-slow.yaml", "fault: dns.delay");
    assert_draft("10.0.0.2-53-down.yaml", "error: timeout");
    assert_draft("10.0.0.3-8125-udp-erroring.yaml", "protocol: udp");

    const char *csv = message_text(drafts, DRAFTS_WORKSHEET);
    g_autoptr(Worksheet) worksheet = worksheet_parse(DRAFTS_WORKSHEET, csv, strlen(csv), NULL);
    assert_int_equal(worksheet->modes->len, 5 * 4 + 3 + 4);
    ARRAY_FOREACH (const FailureMode, mode, worksheet->modes) {
        assert_contains(mode->effect, "a guess");
        assert_int_equal(mode->experiment && json_object_get(drafts, mode->experiment),
                         *mode->dependency != '/');
    }
    assert_int_equal(failure_mode_rpn(&g_array_index(worksheet->modes, FailureMode, 0)), 8 * 5 * 7);
    assert_int_equal(failure_mode_rpn(&g_array_index(worksheet->modes, FailureMode, 4)), 8 * 7 * 7);
}

static void the_best_probe_is_taken_and_its_limits_are_told(void **state G_GNUC_UNUSED)
{
    const char *file = "10.0.0.1-80-slow.yaml";
    json_t *drafts = drafts_of("{'inside': true, 'netns': true, " LISTENS("http") DEPENDENCIES "}",
                               "{'container': 'shop'}", NULL);
    assert_draft(file, "port: ${port}\n");
    assert_draft(file, "port: 8080\n");
    assert_draft(file, "service2.p95");
    assert_draft(file, "baseline: 27s");
    assert_draft(file, "inside:\n      container: ${container}");
    assert_draft(file, "Errors cannot be read");
    json_decref(drafts);

    drafts = drafts_of("{" LISTENS("redis") DEPENDENCIES "}", "{'pid': ['7', '8']}", NULL);
    assert_draft(file, "address: 127.0.0.1:8080");
    assert_draft(file, "within: ${gives_up_within}");
    assert_draft(file, "Errors cannot be read");
    assert_draft(file, "stale");
    assert_draft_lacks(file, "inside");
    json_decref(drafts);

    drafts = drafts_of("{" DEPENDENCIES "}", "{'everything': 'true'}", NULL);
    assert_draft(file, "No port is known");
    json_decref(drafts);

    g_autoptr(json_t) findings = json_of("{'listens': [{'address': '/a', 'transport': 'unix'}]}");
    g_autoptr(json_t) target = json_of("{'unit': 'shop'}");
    assert_null(vantage_choose(findings, &(DiscoveryOptions){.target = target}, NULL));
}

static void thresholds_follow_the_measured_probe(void **state G_GNUC_UNUSED)
{
    const char *file = "10.0.0.1-80-slow.yaml";
    g_autoptr(json_t) drafts =
        drafts_of("{'probe': {'requests': 100, 'failures': 2, 'p95': 0.2}, " DEPENDENCIES "}",
                  "{'unit': 'shop'}", "http://shop/buy");
    assert_draft(file, "  success: 95%\n  steady_p95: 600ms\n  fault_p95: 1s\n");
    assert_draft(file, "delay: 2s");
    g_autoptr(json_t) slowest =
        drafts_of("{'probe': {'requests': 1, 'p95': 9.9}, " DEPENDENCIES "}", "{'unit': 'shop'}",
                  "http://shop/buy");

    g_autoptr(json_t) findings = json_of("{'probe': {'requests': 9, 'failures': 9}}");
    g_autoptr(json_t) target = json_of("{'unit': 'shop'}");
    g_autoptr(GError) error = NULL;
    assert_null(vantage_choose(findings, &(DiscoveryOptions){target, .url = "http://a/"}, &error));
    assert_contains(error->message, "9 of 9 requests");
}

static void names_stay_text(void **state G_GNUC_UNUSED)
{
    g_autoptr(json_t) drafts = drafts_of(
        "{'dependencies': ["
        "{'peer': '0.0.0.0/0:80', 'host': '0.0.0.0/0', 'addresses': ['10.0.0.1'], 'port': 80},"
        "{'peer': '../${a}\\nb: [:80', 'host': 'x', 'addresses': ['10.0.0.2'], 'port': 80},"
        "{'peer': 'DB:80', 'host': 'DB'}, {'peer': 'db:80', 'host': 'db'},"
        "{'peer': '=cmd()\\u001b[2J', 'transport': 'unix'}]}",
        "{'process': '../${peer}\\nsteps: \\u001b\\u0085 # *a'}", NULL);
    assert_int_equal(json_object_size(drafts), 4 * 4 + 1);
    assert_draft("10.0.0.2-80-down.yaml", "peer: 10.0.0.2:80\n");
    assert_draft_lacks(DRAFTS_WORKSHEET, "\x1b");
    assert_draft_lacks(DRAFTS_WORKSHEET, ",=cmd");
    const char *text = message_text(drafts, "10.0.0.1-80-down.yaml");
    g_autoptr(Node) document = document_parse("draft", text, strlen(text), NULL);
    assert_true(document_expand(document, node_get(document, "vars"), NULL));
    const Node *step = node_get(document, "steps")->children->pdata[0];
    assert_string_equal(node_get(node_get(step, "target"), "process")->text,
                        "../${peer}\nsteps: \x1b\xc2\x85 # *a");
    assert_contains(node_get(document, "description")->text, "${peer}");
}

static void all_files_are_written_or_none(void **state)
{
    g_autofree char *folder = g_build_filename(*state, "new", "drafts", NULL);
    g_autofree char *first = g_build_filename(folder, "a.yaml", NULL);
    g_autofree char *second = g_build_filename(folder, "b.yaml", NULL);
    g_autoptr(json_t) drafts = json_of("{'a.yaml': 'a', 'b.yaml': 'b', 'fmea.csv': 'c'}");
    assert_true(drafts_check_folder(folder, NULL));
    assert_int_equal(g_mkdir_with_parents(folder, 0700), 0);
    assert_int_equal(symlink("elsewhere", second), 0);
    g_autoptr(GError) error = NULL;
    assert_false(drafts_write(drafts, folder, &error));
    assert_contains(error->message, "already has b.yaml");
    assert_int_equal(unlink(second), 0);
    assert_int_equal(rmdir(folder), 0);

    assert_true(drafts_write(drafts, folder, NULL));
    assert_false(drafts_check_folder(folder, NULL));
    assert_false(drafts_check_folder(first, NULL));
    assert_false(drafts_write(drafts, folder, NULL));
    g_autofree char *text = NULL;
    assert_true(g_file_get_contents(second, &text, NULL, NULL));
    assert_string_equal(text, "b");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_protocol_gets_the_faults_that_fit),
        cmocka_unit_test(the_best_probe_is_taken_and_its_limits_are_told),
        cmocka_unit_test(thresholds_follow_the_measured_probe),
        cmocka_unit_test(names_stay_text),
        cmocka_unit_test_setup_teardown(all_files_are_written_or_none, state_folder_make,
                                        state_folder_remove),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
