#include "support.h"

#include <glib/gstdio.h>

#include "controller/fmea/ranking.h"
#include "controller/history/recorder.h"

#define HEADINGS "component,failure mode,severity,occurrence,detection,experiment\n"
#define TRIAL "name: trial\nvars: {a: 1, b: 2}\nsteps: [{use: part.yaml}]\n"
#define PART "name: part\nsteps: [{wait: 1s}]\n"
#define MONTH (MINUTE * 60 * 24 * 30)

static int folder_enter(void **state)
{
    return state_folder_make(state) || g_chdir(*state) ||
           !g_file_set_contents("part.yaml", PART, -1, NULL) ||
           !g_file_set_contents("one.yaml", TRIAL, -1, NULL) ||
           !g_file_set_contents("twin.yaml", TRIAL, -1, NULL);
}

/* Stores a run with one check, unless `phase` is NULL. */
static void run_store(const char *path, const char *const *sets, Verdict verdict, const char *phase,
                      CheckOutcome outcome)
{
    g_autoptr(Experiment) experiment =
        experiment_load_file(&(LoadOptions){sets, .path = path}, NULL);
    assert_non_null(experiment);
    Recorder *recorder = recorder_new(
        experiment, &(Provenance){"0a0a0a0a", "root", "command", path, sets, NULL}, &(Settings){0});
    g_autoptr(Result) result = result_new("0a0a0a0a", "trial");
    result->verdict = verdict;
    CheckResult check = {.phase = phase, .outcome = outcome};
    if (phase) {
        check.check = g_strdup("web.success > 99%");
        g_array_append_val(result->checks, check);
    }
    json_decref(recorder_finish(recorder, result));
    assert_int_equal(result->warnings->len, 0);
}

static EvidenceState state_find(const char *path, const char *sets_json, Duration stale_after)
{
    g_autofree char *text = g_strconcat(HEADINGS "web,slow,5,5,5,", path, NULL);
    g_autoptr(Worksheet) worksheet = worksheet_parse("sheet.csv", text, strlen(text), NULL);
    g_autoptr(json_t) sets = json_loads(sets_json, 0, NULL);
    g_autoptr(Ranking) ranking = ranking_new(worksheet, sets, "", stale_after, NULL);
    assert_non_null(ranking);
    return g_array_index(ranking->risks, Risk, 0).evidence->state;
}

#define assert_state(path, state) assert_int_equal(state_find(path, "[]", MONTH), state)

static void test_rows_rank_by_rpn_then_severity_then_as_written(G_GNUC_UNUSED void **state)
{
    static const char text[] = HEADINGS "a,x,2,6,5,one.yaml\nb,x,9,1,1,twin.yaml\nc,x,6,2,5,\n"
                                        "d,x,6,5,2,./one.yaml\ne,x,8,8,8,part.yaml\n";
    g_autoptr(Worksheet) worksheet = worksheet_parse("sheet.csv", text, strlen(text), NULL);
    g_autoptr(Ranking) ranking = ranking_new(worksheet, NULL, "", MONTH, NULL);
    g_autoptr(GString) seen = g_string_new(NULL);
    ARRAY_FOREACH (const Risk, risk, ranking->risks)
        g_string_append_printf(seen, "%s%d%s ", risk->mode->component, risk->rpn,
                               risk->flagged ? "!" : "");
    g_autoptr(GPtrArray) order = ranking_run_order(ranking);
    PTR_ARRAY_FOREACH (const Evidence, evidence, order)
        g_string_append_printf(seen, "%s ", evidence->path);
    assert_string_equal(seen->str, "e512 c60 d60 a60 b9! twin.yaml part.yaml one.yaml ");

    g_autoptr(GError) error = NULL;
    g_autoptr(json_t) sets = json_pack("[ss]", "a=5", "c=5");
    assert_null(ranking_new(worksheet, sets, "", MONTH, &error));
    assert_contains(error->message, "variable 'c'");
}

static void test_evidence_belongs_to_a_file_and_its_values(G_GNUC_UNUSED void **state)
{
    assert_state("one.yaml", EVIDENCE_UNTESTED);
    run_store("./one.yaml", NULL, VERDICT_PASSED, "step", CHECK_HELD);
    run_store("one.yaml", (const char *[]){"b=0", "a=3", "b=4", NULL}, VERDICT_FAILED, NULL, 0);
    assert_state("one.yaml", EVIDENCE_HELD);
    assert_state("twin.yaml", EVIDENCE_UNTESTED);
    assert_int_equal(state_find("one.yaml", "[\"a=3\"]", MONTH), EVIDENCE_UNTESTED);
    assert_int_equal(state_find("one.yaml", "[\"a=3\", \"b=4\"]", MONTH), EVIDENCE_BROKE);
    assert_int_equal(state_find("one.yaml", "[]", 1), EVIDENCE_STALE);

    assert_true(g_file_set_contents("part.yaml", PART "baseline: 2s\n", -1, NULL));
    assert_state("one.yaml", EVIDENCE_STALE);
    assert_true(g_file_set_contents("part.yaml", PART, -1, NULL));
    assert_state("one.yaml", EVIDENCE_HELD);
    assert_int_equal(g_remove("part.yaml"), 0);
    assert_state("one.yaml", EVIDENCE_INVALID);
    assert_state("part.yaml", EVIDENCE_MISSING);
}

static void runs_store_without_evidence(void)
{
    run_store("one.yaml", NULL, VERDICT_REFUSED, "abort", CHECK_BROKEN);
    run_store("one.yaml", NULL, VERDICT_INCONCLUSIVE, "step", CHECK_HELD);
    run_store("one.yaml", NULL, VERDICT_ABORTED, "abort", CHECK_HELD);
    run_store("one.yaml", NULL, VERDICT_ERROR, "step", CHECK_HELD);
    run_store("one.yaml", NULL, VERDICT_PASSED, "abort", CHECK_HELD);
    run_store("one.yaml", NULL, VERDICT_PASSED, NULL, 0);
}

static void test_only_a_pass_that_checked_mends_a_break(G_GNUC_UNUSED void **state)
{
    runs_store_without_evidence();
    assert_state("one.yaml", EVIDENCE_UNTESTED);
    run_store("one.yaml", NULL, VERDICT_ABORTED, "abort", CHECK_BROKEN);
    runs_store_without_evidence();
    assert_true(g_file_set_contents("one.yaml", TRIAL "description: new\n", -1, NULL));
    assert_int_equal(state_find("one.yaml", "[]", 1), EVIDENCE_BROKE);
    run_store("one.yaml", NULL, VERDICT_PASSED, "recovery", CHECK_HELD);
    runs_store_without_evidence();
    assert_state("one.yaml", EVIDENCE_HELD);
    static const Verdict masks[] = {VERDICT_ERROR, VERDICT_ABORTED, VERDICT_REFUSED};
    for (size_t i = 0; i < G_N_ELEMENTS(masks); i++) {
        run_store("one.yaml", NULL, VERDICT_PASSED, "step", CHECK_HELD);
        run_store("one.yaml", NULL, masks[i], "step", CHECK_BROKEN);
        assert_state("one.yaml", EVIDENCE_BROKE);
    }
}

#define IN_FOLDER(test) cmocka_unit_test_setup_teardown(test, folder_enter, state_folder_remove)

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_FOLDER(test_rows_rank_by_rpn_then_severity_then_as_written),
        IN_FOLDER(test_evidence_belongs_to_a_file_and_its_values),
        IN_FOLDER(test_only_a_pass_that_checked_mends_a_break),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
