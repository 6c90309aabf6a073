#include "controller/serve/metrics.h"

#include "tests/unit/controller/support.h"

#define ODD "a\\\"b\\\\c\\nd" /* the same in JSON and in a label */

static const char sources[] =
    "[[{\"name\": \"" ODD "\", \"verdicts\": {\"passed\": 2, \"failed\": 1, \"running\": 1},"
    "   \"latest\": [{\"started\": 1, \"verdict\": \"passed\", \"recovery_time\": 9},"
    "     {\"started\": 1800000000.25, \"verdict\": \"failed\", \"recovery_time\": 1.5},"
    "     {\"started\": 1800000001, \"verdict\": \"missed\"}, {\"verdict\": \"running\"}]}],"
    " {\"asked\": 3, \"answered\": 2, \"unanswered\": [{}], \"halted\": true,"
    "  \"runs\": [{\"faults\": [{}, {}]}, {\"faults\": [{}]}],"
    "  \"budget\": {\"runs\": [{}], \"max_hosts\": 5, \"max_runs\": null,"
    "               \"groups\": [{\"struck\": 1}, {\"struck\": 2}]}},"
    " {\"schedules\": [{\"name\": \"n\", \"file\": \"f\", \"next\": [7, 8], \"suspended\": null},"
    "                  {\"name\": \"n\", \"file\": \"g\", \"next\": [], \"suspended\": \"why\"}]}]";

static void assert_promtool_accepts(const GString *text)
{
    g_autofree char *promtool = g_find_program_in_path("promtool");
    if (!promtool)
        skip();
    const char *words[] = {"sh", "-c", "printf %s \"$0\" | promtool check metrics", text->str,
                           NULL};
    int status = -1;
    assert_true(g_spawn_sync(NULL, (char **)words, NULL, G_SPAWN_SEARCH_PATH, NULL, NULL, NULL,
                             NULL, &status, NULL));
    assert_int_equal(status, 0);
}

static void test_each_source_gives_its_metrics(G_GNUC_UNUSED void **state)
{
    static const char *const lines[] = {
        "stored_runs{experiment=\"" ODD "\",verdict=\"passed\"} 2",
        "stored_runs{experiment=\"" ODD "\",verdict=\"aborted\"} 0",
        "last_run_timestamp_seconds{experiment=\"" ODD "\"} 1800000000.25",
        "last_run_verdict{experiment=\"" ODD "\",verdict=\"failed\"} 1",
        "last_run_verdict{experiment=\"" ODD "\",verdict=\"passed\"} 0",
        "last_run_recovery_seconds{experiment=\"" ODD "\"} 1.5",
        "active_runs 2",
        "active_faults 3",
        "halted 1",
        "hosts{state=\"up\"} 2",
        "hosts{state=\"down\"} 1",
        "budget_hosts 3",
        "budget_max_hosts 5",
        "schedule_next_timestamp_seconds{experiment=\"n\",file=\"f\"} 7",
        "schedule_suspended{experiment=\"n\",file=\"f\"} 0",
        "schedule_suspended{experiment=\"n\",file=\"g\"} 1",
    };
    g_autoptr(json_t) all = json_loads(sources, 0, NULL);
    g_autoptr(GString) text =
        metrics_render(json_array_get(all, 0), json_array_get(all, 1), json_array_get(all, 2));
    for (size_t i = 0; i < G_N_ELEMENTS(lines); i++) {
        g_autofree char *line = g_strconcat("\nsquall_", lines[i], "\n", NULL);
        if (!strstr(text->str, line))
            fail_msg("%s lacks %s", text->str, line);
    }
    assert_null(strstr(text->str, "\nsquall_budget_max_runs"));
    assert_promtool_accepts(text);
}

static void test_what_is_unknown_is_not_zero(G_GNUC_UNUSED void **state)
{
    g_autoptr(GString) text = metrics_render(NULL, NULL, NULL);
    assert_non_null(strstr(text->str, "squall_source_up{source=\"status\"} 0\n"));
    assert_null(strstr(text->str, "\nsquall_halted"));
    assert_null(strstr(text->str, "\nsquall_active_faults"));
    assert_promtool_accepts(text);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_each_source_gives_its_metrics),
        cmocka_unit_test(test_what_is_unknown_is_not_zero),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
