/* Every way in which a run is cut short, and its rollback, on simulated time. */
#include "common/protocol.h"
#include "tests/unit/controller/simulation.h"

#define LONG_FAULT "steps: {" DELAY ", for: 20s}\n"
#define ROLLBACK "rollback: {run: [sleep, 2s]}\n"
#define STEADY WEB "steady: web.success >= 99%\nbaseline: 2s\n"

/* Baseline until 2 s, the fault until 5 s, rollback until 7 s, recovery until 9 s. */
#define EVERY_PHASE STEADY "steps: {" DELAY ", for: 3s}\n" ROLLBACK

static const Answer failing = {.outcome = SAMPLE_FAILED};

static void a_rule_ends_the_faults_at_the_reply_that_trips_it(void **state G_GNUC_UNUSED)
{
    SIMULATE(run, WEB "abort: web.failures >= 1\n" LONG_FAULT, .sick = failing,
             .sick_from = 4 * SECOND, .sick_until = HOUR);
    assert_verdict(run, VERDICT_ABORTED, "web.failures >= 1 (measured 1");
    assert_int_equal(outcome_time(&run, "end"),
                     outcome_time(&run, "probes") + 4 * SECOND + MILLISECOND);
    assert_true(run.end_first);
    assert_int_equal(outcome_step(&run, 0)->status, STEP_INTERRUPTED);
    assert_int_equal(outcome_check(&run, "abort")->outcome, CHECK_BROKEN);
}

static void the_window_slides(void **state G_GNUC_UNUSED)
{
    const char *yaml = WEB "abort: web.success < 50% over 4s\n" LONG_FAULT;
    SIMULATE(brief, yaml, .sick = failing, .sick_from = 5 * SECOND,
             .sick_until = 6900 * MILLISECOND);
    assert_verdict(brief, VERDICT_PASSED, "");
    assert_near(outcome_check(&brief, "abort")->value, 0.525, 0.005);
    SIMULATE(lasting, yaml, .sick = failing, .sick_from = 5 * SECOND, .sick_until = HOUR);
    assert_at(lasting, "end", 7 * SECOND);
}

static void outstanding_requests_count_at_their_age(void **state G_GNUC_UNUSED)
{
#define PATIENT "probes: {web: {http: 'http://127.0.0.1/', rate: 1/s, timeout: 30s}}\n"
    SIMULATE(max, PATIENT "abort: web.max > 200ms\n" LONG_FAULT, .sick = {.latency = HOUR});
    assert_verdict(max, VERDICT_ABORTED, "unanswered");
    assert_at(max, "end", 1200 * MILLISECOND);
    SIMULATE(mean, PATIENT "abort: web.mean > 200ms\n" LONG_FAULT, .sick = {.latency = HOUR},
             .sick_from = 12 * SECOND, .sick_until = HOUR);
    assert_in_range(outcome_time(&mean, "end"), 13 * SECOND, 14 * SECOND);
    SIMULATE(inflight, PATIENT "abort: web.inflight > 3\n" LONG_FAULT, .sick = {.latency = HOUR});
    assert_at(inflight, "end", 4 * SECOND);
}

static void a_slow_request_is_counted_once(void **state G_GNUC_UNUSED)
{
    const char *yaml = WEB "abort: web.p95 > 100ms\n" LONG_FAULT;
    SIMULATE(four_percent, yaml, .sick = {.latency = 900 * MILLISECOND}, .every = 25);
    assert_verdict(four_percent, VERDICT_PASSED, "");
    SIMULATE(ten_percent, yaml, .sick = {.latency = 900 * MILLISECOND}, .every = 10);
    assert_verdict(ten_percent, VERDICT_ABORTED, "p95");
}

static void no_data_trips_a_rule(void **state G_GNUC_UNUSED)
{
    const char *yaml = WEB "abort: web.success < 1%\n" LONG_FAULT;
    SIMULATE(missing, yaml, .sick = {.outcome = SAMPLE_MISSING});
    assert_verdict(missing, VERDICT_ABORTED, "no data: out of descriptors");
    SIMULATE(silent, yaml, .sick = {.lost = true});
    assert_verdict(silent, VERDICT_ABORTED, "no data: the probe fell silent");
}

static void a_rule_that_trips_before_the_first_step_refuses(void **state G_GNUC_UNUSED)
{
    SIMULATE(baseline, STEADY "abort: web.errors > 10%\n" LONG_FAULT ROLLBACK, .sick = failing,
             .sick_from = SECOND, .sick_until = HOUR);
    assert_verdict(baseline, VERDICT_REFUSED, "before the first step");
    assert_never(baseline, "start sleep");
    SIMULATE(bare, WEB "abort: web.success < 50%\n" LONG_FAULT, .sick = failing,
             .sick_until = HOUR);
    assert_verdict(bare, VERDICT_REFUSED, "before the first step");
    assert_never(bare, "prepare 1");
}

static void the_first_requests_do_not_pass_for_a_whole_window(void **state G_GNUC_UNUSED)
{
    SIMULATE(flaky, WEB "abort: web.success < 50%\n" LONG_FAULT, .sick = failing, .every = 4,
             .sick_until = HOUR);
    assert_verdict(flaky, VERDICT_PASSED, "");
    SIMULATE(rate, WEB "abort: [web.rate < 90/s, web.count < 400 over 5s]\n" LONG_FAULT);
    assert_verdict(rate, VERDICT_PASSED, "");
    assert_at(rate, "apply 1", 0);
}

static void a_long_window_trips_before_it_is_full(void **state G_GNUC_UNUSED)
{
    SIMULATE(run, WEB "abort: web.success < 50% over 10m\n" LONG_FAULT, .sick = failing);
    assert_verdict(run, VERDICT_ABORTED, "over 10m");
    assert_true(outcome_require_time(&run, "end") < SECOND);
}

static void rules_are_watched_for_a_window_after_the_last_fault(void **state G_GNUC_UNUSED)
{
    const char *yaml = WEB "abort: web.failures > 0 over 3s\nsteps: {" DELAY ", for: 1s}";
    SIMULATE(quiet, yaml);
    assert_near(quiet.result->elapsed, 4 * SECOND, SLACK);
    SIMULATE(late, yaml, .sick = failing, .sick_from = 3 * SECOND, .sick_until = HOUR);
    assert_verdict(late, VERDICT_ABORTED, "failures");
}

static void a_relative_rule_starts_after_the_baseline(void **state G_GNUC_UNUSED)
{
    SIMULATE(run, WEB "abort: web.p50 > 10x baseline\n" LONG_FAULT,
             .sick = {.latency = 50 * MILLISECOND});
    assert_verdict(run, VERDICT_ABORTED, "the limit is 10");
    assert_at(run, "apply 1", 5 * SECOND);
}

static void a_signal_before_the_steps_touches_nothing(void **state G_GNUC_UNUSED)
{
    static const Duration times[] = {HOP / 2, SECOND};
    for (size_t i = 0; i < G_N_ELEMENTS(times); i++) {
        SIMULATE(run, EVERY_PHASE, .cues = {{CUE_SIGNAL, .at = times[i]}});
        assert_verdict(run, VERDICT_ABORTED, "SIGINT");
        assert_int_equal(run.result->elapsed, times[i]);
        assert_never(run, "prepare 1");
        assert_never(run, "start sleep");
    }
}

static void a_signal_in_mid_set_up_keeps_the_fault_from_starting(void **state G_GNUC_UNUSED)
{
    SIMULATE(run, LONG_FAULT ROLLBACK, .cues = {{CUE_SIGNAL, .at = PREPARATION / 2}});
    assert_verdict(run, VERDICT_ABORTED, "SIGINT");
    assert_never(run, "apply 1");
    assert_never(run, "start sleep");
    assert_false(run.owed);
}

static void the_rollback_follows_an_abort_or_a_halt(void **state G_GNUC_UNUSED)
{
    static const CueKind kinds[] = {CUE_SIGNAL, CUE_HALT};
    for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++) {
        SIMULATE(run, EVERY_PHASE, .cues = {{kinds[i], .at = 3 * SECOND}});
        assert_verdict(run, VERDICT_ABORTED, i ? "halted" : "SIGINT");
        assert_true(outcome_require_time(&run, "owe") < outcome_time(&run, "prepare 1"));
        assert_in_range(outcome_time(&run, "start sleep"), 3 * SECOND + PREPARATION, 4 * SECOND);
        assert_at(run, "settle", 5 * SECOND);
        assert_int_equal(run.result->recovery_time, 0);
    }
}

static void an_abort_stops_a_program(void **state G_GNUC_UNUSED)
{
    SIMULATE(run, "steps: [{run: [sleep, 9s]}, {run: 'true'}]",
             .cues = {{CUE_SIGNAL, .at = SECOND}});
    assert_verdict(run, VERDICT_ABORTED, "SIGINT");
    assert_at(run, "stop sleep", SECOND);
    assert_never(run, "start true");
}

static void only_a_second_signal_cuts_the_rollback_short(void **state G_GNUC_UNUSED)
{
    SIMULATE(once, EVERY_PHASE, .cues = {{CUE_SIGNAL, .at = 6 * SECOND}});
    assert_verdict(once, VERDICT_ABORTED, "SIGINT");
    assert_never(once, "stop sleep");
    SIMULATE(
        echo, EVERY_PHASE,
        .cues = {{CUE_SIGNAL, .at = 6 * SECOND}, {CUE_SIGNAL, .at = 6 * SECOND + MILLISECOND}});
    assert_never(echo, "stop sleep");
    SIMULATE(twice, EVERY_PHASE,
             .cues = {{CUE_SIGNAL, .at = 3 * SECOND}, {CUE_SIGNAL, .at = 4 * SECOND}});
    assert_verdict(twice, VERDICT_ERROR, "rollback 1: interrupted");
    assert_near(twice.result->elapsed, 4 * SECOND, SLACK);
    assert_true(twice.owed);
}

static void a_signal_ends_the_wait_for_recovery(void **state G_GNUC_UNUSED)
{
    SIMULATE(first, EVERY_PHASE, .cues = {{CUE_SIGNAL, .at = 8 * SECOND}});
    assert_verdict(first, VERDICT_ABORTED, "SIGINT");
    assert_near(first.result->elapsed, 8 * SECOND, SLACK);
    SIMULATE(second, EVERY_PHASE, .sick = failing, .aftermath = HOUR,
             .cues = {{CUE_SIGNAL, .at = 3 * SECOND}, {CUE_SIGNAL, .at = 9 * SECOND}});
    assert_verdict(second, VERDICT_ABORTED, "SIGINT");
    assert_near(second.result->elapsed, 9 * SECOND, SLACK);
}

static void a_failed_rollback_is_an_error_and_stays_owed(void **state G_GNUC_UNUSED)
{
    SIMULATE(run, "steps: {wait: 1s}\nrollback: [{run: 'false'}, {run: 'true'}]");
    assert_verdict(run, VERDICT_ERROR, "rollback 1: false exited with status 7");
    assert_at(run, "start true", SECOND);
    assert_int_equal(run.result->left->len, 1);
    assert_true(run.owed);
    SIMULATE(told, "steps: {wait: 1s}\nrollback: [{run: 'false', on_fail: stop}, {run: 'true'}]");
    assert_never(told, "start true");
}

static void a_lost_agent_aborts_and_its_successor_settles(void **state G_GNUC_UNUSED)
{
    SIMULATE(dead, LONG_FAULT ROLLBACK, .cues = {{CUE_AGENT_DIES, .at = SECOND}});
    assert_verdict(dead, VERDICT_ABORTED, "the agent was lost");
    assert_at(dead, "recover", SECOND);
    assert_at(dead, "settle", 3 * SECOND);
    assert_false(dead.owed);
    SIMULATE(frozen, LONG_FAULT, .cues = {{CUE_AGENT_FREEZES, .at = 1100 * MILLISECOND}});
    assert_verdict(frozen, VERDICT_ABORTED, "silent for 3s");
    assert_near(outcome_time(&frozen, "recover"), 4 * SECOND, HEARTBEAT_INTERVAL);
}

static void what_a_lost_agent_left_is_an_error(void **state G_GNUC_UNUSED)
{
    SIMULATE(left, LONG_FAULT, .cues = {{CUE_AGENT_DIES, .at = SECOND}},
             .left = "a filter on eth0");
    assert_verdict(left, VERDICT_ERROR, "still in place: a filter on eth0");
    SIMULATE(unknown, LONG_FAULT ROLLBACK, .cues = {{CUE_AGENT_DIES, .at = SECOND}}, .agents = 1);
    assert_verdict(unknown, VERDICT_ERROR, "squall recover");
    assert_at(unknown, "start sleep", SECOND);
}

static void an_agent_that_fails_or_hangs_ends_the_run(void **state G_GNUC_UNUSED)
{
    SIMULATE(fails, LONG_FAULT, .cues = {{CUE_AGENT_FAILS, .at = SECOND}});
    assert_verdict(fails, VERDICT_ERROR, "the warden died");
    SIMULATE(hangs, LONG_FAULT, .ignores = "prepare");
    assert_verdict(hangs, VERDICT_ABORTED, "answered no request for 1m");
}

static void a_suspended_controller_never_passes(void **state G_GNUC_UNUSED)
{
    const char *yaml = "steps: {" DELAY ", for: 2s}";
    SIMULATE(long_stop, yaml, .cues = {{CUE_SUSPEND, SECOND, 10 * SECOND}});
    assert_verdict(long_stop, VERDICT_ABORTED, "did not run for");
    SIMULATE(short_stop, yaml, .cues = {{CUE_SUSPEND, SECOND, 2 * SECOND}});
    assert_verdict(short_stop, VERDICT_PASSED, "");
}

/* Whenever and however a run is disturbed, it ends, and a fault is followed by the rollback. */
static void any_disturbance_ends_in_order(void **state G_GNUC_UNUSED)
{
    g_autoptr(GRand) dice = g_rand_new_with_seed(2);
    for (int round = 0; round < 400; round++) {
        Scenario scenario = {.yaml = "steps: [{parallel: [{" DELAY ", for: 30ms}, {" KILL
                                     ", after: 5ms}]},"
                                     "        {run: [sleep, 5ms]}, {" DELAY ", for: 10ms}]\n"
                                     "rollback: {run: 'true'}"};
        for (int i = 0; i <= round % 3; i++)
            scenario.cues[i] = (Cue){g_rand_int_range(dice, CUE_SIGNAL, CUE_AGENT_FREEZES + 1),
                                     .at = 3 * HOP + HOP / 2 * g_rand_int_range(dice, 0, 2400)};
        g_auto(Outcome) run = simulate(&scenario);
        if (run.result->verdict == VERDICT_PASSED)
            assert_int_equal(outcome_step(&run, 4)->affected, 7);
        else
            assert_verdict(run, VERDICT_ABORTED, "");
        if (outcome_step(&run, 1)->status != STEP_PENDING)
            assert_true(outcome_time(&run, "start true") > outcome_time(&run, "apply 2"));
        assert_false(run.owed);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_rule_ends_the_faults_at_the_reply_that_trips_it),
        cmocka_unit_test(the_window_slides),
        cmocka_unit_test(outstanding_requests_count_at_their_age),
        cmocka_unit_test(a_slow_request_is_counted_once),
        cmocka_unit_test(no_data_trips_a_rule),
        cmocka_unit_test(a_rule_that_trips_before_the_first_step_refuses),
        cmocka_unit_test(the_first_requests_do_not_pass_for_a_whole_window),
        cmocka_unit_test(a_long_window_trips_before_it_is_full),
        cmocka_unit_test(rules_are_watched_for_a_window_after_the_last_fault),
        cmocka_unit_test(a_relative_rule_starts_after_the_baseline),
        cmocka_unit_test(a_signal_before_the_steps_touches_nothing),
        cmocka_unit_test(a_signal_in_mid_set_up_keeps_the_fault_from_starting),
        cmocka_unit_test(the_rollback_follows_an_abort_or_a_halt),
        cmocka_unit_test(an_abort_stops_a_program),
        cmocka_unit_test(only_a_second_signal_cuts_the_rollback_short),
        cmocka_unit_test(a_signal_ends_the_wait_for_recovery),
        cmocka_unit_test(a_failed_rollback_is_an_error_and_stays_owed),
        cmocka_unit_test(a_lost_agent_aborts_and_its_successor_settles),
        cmocka_unit_test(what_a_lost_agent_left_is_an_error),
        cmocka_unit_test(an_agent_that_fails_or_hangs_ends_the_run),
        cmocka_unit_test(a_suspended_controller_never_passes),
        cmocka_unit_test(any_disturbance_ends_in_order),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
