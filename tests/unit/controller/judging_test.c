/* The steady state, expectations and recovery, on simulated time. */
#include "tests/unit/controller/simulation.h"

#define EXPECT(condition) WEB "steps: {" DELAY ", for: 10s, expect: '" condition "'}\n"
#define STEADY WEB "steady: web.success == 100%\nbaseline: 2s\nrecovery: 10s\n"

static const Answer failing = {.outcome = SAMPLE_FAILED};

static void every_metric_is_measured_over_the_step(void **state G_GNUC_UNUSED)
{
    static const struct {
        const char *yaml;
        double value;
        Verdict verdict;
    } cases[] = {
        {EXPECT("web.success >= 90%"), 0.9, VERDICT_PASSED},
        {EXPECT("web.success > 90%"), 0.9, VERDICT_FAILED},
        {EXPECT("web.errors == 10%"), 0.1, VERDICT_PASSED},
        {EXPECT("web.failures != 100"), 100, VERDICT_FAILED},
        {EXPECT("web.count == 1000"), 1000, VERDICT_PASSED},
        {EXPECT("web.rate >= 100/s"), 100, VERDICT_PASSED},
        {EXPECT("web.mean < 30ms"), 30.9e6, VERDICT_FAILED},
        {EXPECT("web.max <= 300ms"), 300e6, VERDICT_PASSED},
        {EXPECT("web.max < 300ms"), 300e6, VERDICT_FAILED},
        {EXPECT("web.p90 < 2ms"), 1e6, VERDICT_PASSED},
        {EXPECT("web.p90.1 < 2ms"), 300e6, VERDICT_FAILED},
        {EXPECT("web.inflight < 4"), 4, VERDICT_FAILED},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        SIMULATE(run, cases[i].yaml,
                 .sick = {.latency = 300 * MILLISECOND, .outcome = SAMPLE_FAILED}, .every = 10);
        assert_verdict(run, cases[i].verdict, "");
        assert_near(outcome_check(&run, "step")->value, cases[i].value, cases[i].value / 100);
    }
}

static void a_dead_service_is_not_a_fast_one(void **state G_GNUC_UNUSED)
{
    const Answer dead = {.outcome = SAMPLE_FAILED, .unanswered = true};
    SIMULATE(step, EXPECT("web.p95 < 100ms"), .sick = dead, .aftermath = SECOND);
    assert_verdict(step, VERDICT_INCONCLUSIVE, "no request got a reply");
    SIMULATE(after, WEB "steady: web.mean < 100ms\nsteps: {" KILL "}", .sick = dead,
             .aftermath = 10 * MINUTE);
    assert_verdict(after, VERDICT_INCONCLUSIVE, "no request got a reply");
    SIMULATE(fails_fast, EXPECT("web.p95 < 100ms"), .sick = failing);
    assert_verdict(fails_fast, VERDICT_PASSED, "");
}

static void a_percentile_is_judged_exactly(void **state G_GNUC_UNUSED)
{
    SIMULATE(above, EXPECT("web.p50 < 100ms"), .sick = {.latency = 100 * MILLISECOND + 1});
    assert_verdict(above, VERDICT_FAILED, "");
    assert_true(outcome_check(&above, "step")->value > 100e6);
    SIMULATE(below, EXPECT("web.p50 < 100ms"), .sick = {.latency = 100 * MILLISECOND - 1});
    assert_verdict(below, VERDICT_PASSED, "");
    assert_true(outcome_check(&below, "step")->value < 100e6);
}

static void a_timeout_is_slower_than_any_limit(void **state G_GNUC_UNUSED)
{
    SIMULATE(percentile, EXPECT("web.p95 < 5s"), .sick = {.latency = HOUR});
    assert_verdict(percentile, VERDICT_FAILED, "timeout");
    SIMULATE(mean, EXPECT("web.mean < 5s"), .sick = {.latency = HOUR});
    assert_verdict(mean, VERDICT_FAILED, "timeout");
}

static void stragglers_belong_to_their_step_and_hold_no_fault(void **state G_GNUC_UNUSED)
{
    SIMULATE(run,
             WEB "steps:\n"
                 "- {" DELAY ", for: 500ms, expect: web.failures == 0, on_fail: continue}\n"
                 "- {run: [sleep, 1s], expect: web.failures == 0}",
             .sick = {.latency = HOUR});
    assert_verdict(run, VERDICT_FAILED, "50 of 50 requests failed: timeout");
    assert_near(outcome_step(&run, 0)->elapsed, 500 * MILLISECOND, MILLISECOND);
    assert_at(run, "start sleep", 1500 * MILLISECOND);
    assert_int_equal(outcome_step(&run, 1)->status, STEP_DONE);
}

static void settle_ignores_the_start(void **state G_GNUC_UNUSED)
{
    const char *yaml = WEB "steps: {wait: 5s, settle: 2s, expect: web.failures == 0}";
    SIMULATE(early, yaml, .sick = failing, .sick_until = 1990 * MILLISECOND);
    assert_verdict(early, VERDICT_PASSED, "");
    assert_int_equal(outcome_check(&early, "step")->samples, 300);
    SIMULATE(late, yaml, .sick = failing, .sick_until = 2050 * MILLISECOND);
    assert_verdict(late, VERDICT_FAILED, "");
}

static void over_means_every_window(void **state G_GNUC_UNUSED)
{
    Scenario dip = {.sick = failing, .sick_from = 4 * SECOND, .sick_until = 4600 * MILLISECOND};
    dip.yaml = EXPECT("web.success >= 90%");
    g_auto(Outcome) whole = simulate(&dip);
    assert_verdict(whole, VERDICT_PASSED, "");
    dip.yaml = EXPECT("web.success >= 90% over 1s");
    g_auto(Outcome) windows = simulate(&dip);
    assert_verdict(windows, VERDICT_FAILED, "measured 40%");
    SIMULATE(counted, EXPECT("web.count == 100 over 1s"));
    assert_verdict(counted, VERDICT_PASSED, "");
}

static void too_few_samples_are_inconclusive_unless_broken(void **state G_GNUC_UNUSED)
{
    SIMULATE(enough, EXPECT("web.success >= 99.9%"));
    assert_verdict(enough, VERDICT_PASSED, "");
    SIMULATE(few, EXPECT("web.success >= 99.99%"));
    assert_verdict(few, VERDICT_INCONCLUSIVE, "1000 of the 10000 needed");
    SIMULATE(percentile, EXPECT("web.p99.99 < 1s"));
    assert_verdict(percentile, VERDICT_INCONCLUSIVE, "too few");
    SIMULATE(broken, EXPECT("web.success >= 99.99%"), .sick = failing, .every = 500);
    assert_verdict(broken, VERDICT_FAILED, "status 503");
    SIMULATE(none, "probes: {web: {http: 'http://127.0.0.1/', rate: 0.1/s}}\n"
                   "steps: {wait: 1s, after: 1s, expect: web.max < 1s}");
    assert_verdict(none, VERDICT_INCONCLUSIVE, "0 of the 1 needed");
}

static void missing_samples_neither_pass_nor_blame(void **state G_GNUC_UNUSED)
{
    const Answer missing = {.outcome = SAMPLE_MISSING};
    SIMULATE(share, EXPECT("web.success >= 50%"), .sick = missing, .every = 400);
    assert_verdict(share, VERDICT_INCONCLUSIVE, "no data: out of descriptors");
    SIMULATE(rate, EXPECT("web.rate >= 90/s"), .sick = missing, .every = 2);
    assert_verdict(rate, VERDICT_INCONCLUSIVE, "no data");
    SIMULATE(windows, EXPECT("web.max < 1s over 1s"), .sick = missing, .every = 400);
    assert_verdict(windows, VERDICT_INCONCLUSIVE, "no data");
    SIMULATE(early, EXPECT("web.rate >= 90/s over 1s"), .sick = missing, .sick_until = SECOND / 20);
    assert_verdict(early, VERDICT_INCONCLUSIVE, "no data");
    SIMULATE(silent, EXPECT("web.success >= 50%"), .sick = {.lost = true}, .every = 400);
    assert_verdict(silent, VERDICT_INCONCLUSIVE, "fell silent");
}

static void a_late_probe_neither_passes_nor_blames(void **state G_GNUC_UNUSED)
{
    SIMULATE(decisive, EXPECT("web.p95 < 50ms"), .sick = {.lag = 80 * MILLISECOND});
    assert_verdict(decisive, VERDICT_INCONCLUSIVE, "up to 80ms late");
    SIMULATE(slow_anyway, EXPECT("web.p95 < 50ms"),
             .sick = {.latency = 60 * MILLISECOND, .lag = 80 * MILLISECOND});
    assert_verdict(slow_anyway, VERDICT_FAILED, "");
    SIMULATE(held_up, EXPECT("web.max < 50ms"), .sick = {.latency = 30 * MILLISECOND},
             .cues = {{CUE_SUSPEND, 3 * SECOND, 200 * MILLISECOND}});
    assert_verdict(held_up, VERDICT_INCONCLUSIVE, "late");
}

static void a_limit_may_be_relative(void **state G_GNUC_UNUSED)
{
    SIMULATE(within, EXPECT("web.p95 < 2x baseline"), .sick = {.latency = 1900 * MICROSECOND});
    assert_verdict(within, VERDICT_PASSED, "");
    SIMULATE(beyond, EXPECT("web.p95 < 2x baseline"), .sick = {.latency = 2100 * MICROSECOND});
    assert_verdict(beyond, VERDICT_FAILED, "the limit is 2");
    SIMULATE(count, EXPECT("web.count == 1x baseline"));
    assert_verdict(count, VERDICT_PASSED, "");
}

static void without_a_steady_state_nothing_is_touched(void **state G_GNUC_UNUSED)
{
    SIMULATE(broken, STEADY "steps: {" KILL "}", .sick = failing, .sick_until = SECOND);
    assert_verdict(broken, VERDICT_REFUSED, "no steady state");
    assert_never(broken, "prepare 1");
    SIMULATE(few, WEB "steady: web.success >= 99.9%\nbaseline: 1s\nsteps: {" KILL "}");
    assert_verdict(few, VERDICT_INCONCLUSIVE, "too few samples");
    assert_never(few, "prepare 1");
}

static void a_baseline_of_just_enough_samples_is_enough(void **state G_GNUC_UNUSED)
{
    static const char *const rates[] = {"200/s", "3/s", "7/s", "333/s"};
    for (size_t i = 0; i < G_N_ELEMENTS(rates); i++) {
        g_autofree char *yaml =
            g_strdup_printf("probes: {web: {http: 'http://127.0.0.1/', rate: %s}}\n"
                            "steady: web.success >= 99.9%%\nsteps: {wait: 1s}",
                            rates[i]);
        SIMULATE(run, yaml);
        assert_verdict(run, VERDICT_PASSED, "");
        assert_int_equal(run.result->recovery_time, 0);
    }
}

static void recovery_runs_from_the_end_of_the_last_fault(void **state G_GNUC_UNUSED)
{
    SIMULATE(run, STEADY "steps: [{" DELAY ", for: 1s}, {wait: 9s}, {" DELAY ", for: 1s}]",
             .sick = failing, .aftermath = 4 * SECOND);
    assert_verdict(run, VERDICT_PASSED, "returned after 4");
    assert_near(run.result->recovery_time, 4 * SECOND, 20 * MILLISECOND);
    assert_near(run.result->elapsed, 19 * SECOND, 2 * SLACK);
}

static void recovery_runs_from_a_kill(void **state G_GNUC_UNUSED)
{
    SIMULATE(run, STEADY "steps: {" KILL "}", .sick = failing, .aftermath = 3 * SECOND);
    assert_verdict(run, VERDICT_PASSED, "");
    assert_near(run.result->recovery_time, 3 * SECOND, 20 * MILLISECOND);
    SIMULATE(slow, STEADY "steps: {" KILL ", for: 30s}", .sick = failing, .aftermath = 12 * SECOND);
    assert_verdict(slow, VERDICT_FAILED, "returned only after 12s");
}

static void a_steady_state_that_does_not_return_fails(void **state G_GNUC_UNUSED)
{
    SIMULATE(run, STEADY "steps: {" DELAY ", for: 1s}", .sick = failing, .aftermath = HOUR);
    assert_verdict(run, VERDICT_FAILED, "did not return within 10s");
    assert_int_equal(run.result->recovery_time, -1);
    assert_near(run.result->elapsed, 15 * SECOND, SLACK);
    SIMULATE(blind, STEADY "steps: {" DELAY ", for: 1s}", .sick = {.outcome = SAMPLE_MISSING},
             .aftermath = HOUR);
    assert_verdict(blind, VERDICT_INCONCLUSIVE, "no data");
}

static void the_steady_state_must_hold_after_the_last_step(void **state G_GNUC_UNUSED)
{
    SIMULATE(run, STEADY "steps: [{" KILL "}, {run: 'true'}]", .sick = failing,
             .sick_from = 12100 * MILLISECOND, .sick_until = HOUR);
    assert_verdict(run, VERDICT_FAILED, "did not return");
}

static void all_steady_conditions_must_hold_in_one_window(void **state G_GNUC_UNUSED)
{
    SIMULATE(run,
             "probes:\n"
             "  web: {http: 'http://127.0.0.1/', rate: 100/s}\n"
             "  api: {http: 'http://127.0.0.1/', rate: 7/s}\n"
             "steady: [web.failures == 0 over 1s, api.p50 < 3x baseline]\n"
             "steps: {" DELAY ", for: 1s}",
             .sick = {.latency = HOUR}, .aftermath = 6 * SECOND);
    assert_verdict(run, VERDICT_PASSED, "");
    assert_near(run.result->recovery_time, 6 * SECOND, 20 * MILLISECOND);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_metric_is_measured_over_the_step),
        cmocka_unit_test(a_dead_service_is_not_a_fast_one),
        cmocka_unit_test(a_percentile_is_judged_exactly),
        cmocka_unit_test(a_timeout_is_slower_than_any_limit),
        cmocka_unit_test(stragglers_belong_to_their_step_and_hold_no_fault),
        cmocka_unit_test(settle_ignores_the_start),
        cmocka_unit_test(over_means_every_window),
        cmocka_unit_test(too_few_samples_are_inconclusive_unless_broken),
        cmocka_unit_test(missing_samples_neither_pass_nor_blame),
        cmocka_unit_test(a_late_probe_neither_passes_nor_blames),
        cmocka_unit_test(a_limit_may_be_relative),
        cmocka_unit_test(without_a_steady_state_nothing_is_touched),
        cmocka_unit_test(a_baseline_of_just_enough_samples_is_enough),
        cmocka_unit_test(recovery_runs_from_the_end_of_the_last_fault),
        cmocka_unit_test(recovery_runs_from_a_kill),
        cmocka_unit_test(a_steady_state_that_does_not_return_fails),
        cmocka_unit_test(the_steady_state_must_hold_after_the_last_step),
        cmocka_unit_test(all_steady_conditions_must_hold_in_one_window),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
