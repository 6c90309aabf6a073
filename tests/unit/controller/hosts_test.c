/* Runs on several hosts: all or nothing. */
#include "tests/unit/controller/simulation.h"

#define LENIENT .policy = "{max_share: 100%, require_abort: false}"
#define ON_ALL "hosts: all\nsteps: [{" DELAY ", for: 10s}]\n"
#define WAVES                                                                                      \
    WEB "hosts: all\nsteps: [{" DELAY ", for: 2s, waves: [1, 50%, 100%], on_fail: continue, "      \
        "expect: web.p50 < 50ms}, {run: 'true'}]\n"

static void every_host_prepares_before_any_applies(void **state G_GNUC_UNUSED)
{
    SIMULATE(run, ON_ALL, .hosts = 3, LENIENT);
    assert_verdict(run, VERDICT_PASSED, "struck");
    assert_true(outcome_require_time(&run, "open@h3") < outcome_time(&run, "claimed"));
    assert_true(outcome_time(&run, "claimed") <= outcome_time(&run, "prepare@h1 1"));
    assert_true(outcome_time(&run, "apply@h1 1") >= 3 * PREPARATION);
    assert_int_equal(outcome_time(&run, "apply@h1 1"), outcome_time(&run, "apply@h3 1"));
    assert_int_equal(outcome_step(&run, 0)->affected, 3 * 7);
    assert_never(run, "open");
    g_autofree char *record = json_dumps(run.record, 0);
    assert_null(strstr(record, "abc123"));
}

static void one_that_cannot_start_stops_the_rest(void **state G_GNUC_UNUSED)
{
    static const char *const stages[] = {"hello", "open", "plan", "prepare"};
    for (size_t i = 0; i < G_N_ELEMENTS(stages); i++) {
        SIMULATE(run, ON_ALL, .hosts = 3, LENIENT, .refuses = stages[i], .refusal = ERROR_REFUSED);
        assert_verdict(run, VERDICT_REFUSED, "h2");
        assert_never(run, "apply@h1 1");
    }
    SIMULATE(late, ON_ALL, .hosts = 3, LENIENT, .refuses = "apply", .refusal = ERROR_REFUSED);
    assert_verdict(late, VERDICT_INCONCLUSIVE, "could not start: h2");
    assert_true(late.result->elapsed < SECOND);
}

static void one_that_is_lost_or_halted_stops_the_rest(void **state G_GNUC_UNUSED)
{
    SIMULATE(dead, ON_ALL, .hosts = 3, LENIENT, .cues = {{CUE_AGENT_DIES, 2 * SECOND}});
    assert_verdict(dead, VERDICT_ABORTED, "h2: the agent was lost");
    assert_at(dead, "end@h3", 2 * SECOND);
    assert_at(dead, "recover@h2", 2 * SECOND);
    assert_null(strstr(dead.result->reason, "confirm"));

    SIMULATE(halted, ON_ALL, .hosts = 3, LENIENT, .cues = {{CUE_HALT, 2 * SECOND}});
    assert_verdict(halted, VERDICT_ABORTED, "h2: halted");
    assert_at(halted, "end@h1", 2 * SECOND);
}

static void a_rollback_waits_until_faults_out_of_reach_have_expired(void **state G_GNUC_UNUSED)
{
    SIMULATE(run, ON_ALL "rollback: [{run: 'true'}]", .hosts = 3, LENIENT,
             .cues = {{CUE_NETWORK_CUT, 2 * SECOND}});
    assert_verdict(run, VERDICT_ABORTED, "h2 could not be reached to confirm");
    assert_in_range(outcome_time(&run, "end@h1"), 4 * SECOND, 5100 * MILLISECOND);
    assert_true(outcome_time(&run, "start true") >
                outcome_time(&run, "end@h1") + 4200 * MILLISECOND);
    assert_false(run.owed);
    g_autofree char *record = json_dumps(run.record, 0);
    assert_non_null(strstr(record, "h2"));
    assert_null(strstr(record, "h1"));
}

static void a_host_where_nothing_was_struck_is_no_pass(void **state G_GNUC_UNUSED)
{
    SIMULATE(run, ON_ALL, .hosts = 3, LENIENT, .misses = true);
    assert_verdict(run, VERDICT_INCONCLUSIVE, "struck nothing on h2");
}

static void a_run_over_budget_opens_nowhere(void **state G_GNUC_UNUSED)
{
    SIMULATE(unguarded, ON_ALL, .hosts = 3);
    assert_verdict(unguarded, VERDICT_REFUSED, "abort");
    SIMULATE(wide, WEB "abort: web.success < 50%\n" ON_ALL, .hosts = 3);
    assert_verdict(wide, VERDICT_REFUSED, "max_share");
    assert_never(wide, "open@h1");
    SIMULATE(halted, ON_ALL, .hosts = 3, LENIENT, .halted = true);
    assert_verdict(halted, VERDICT_REFUSED, "halted");
    SIMULATE(blind, ON_ALL, .hosts = 3, LENIENT, .store_fails = true);
    assert_verdict(blind, VERDICT_ERROR, "the store is down");
    assert_never(blind, "open@h1");
    SIMULATE(dry, ON_ALL, .hosts = 3, LENIENT, .dry_run = true);
    assert_int_equal(outcome_step(&dry, 0)->hosts->len, 3);
    assert_never(dry, "claimed");
}

static void the_wait_for_a_login_is_not_held_against_a_host(void **state G_GNUC_UNUSED)
{
    SIMULATE(slow, ON_ALL, .hosts = 3, LENIENT, .queued = 3 * MINUTE);
    assert_verdict(slow, VERDICT_PASSED, "struck");
    SIMULATE(mute, ON_ALL, .hosts = 3, LENIENT, .queued = 3 * MINUTE, .ignores = "status");
    assert_verdict(mute, VERDICT_REFUSED, "answered no request for 1m");
    assert_near(mute.result->elapsed, 4 * MINUTE, SLACK);
}

static void waves_widen_only_while_the_kpis_hold(void **state G_GNUC_UNUSED)
{
    SIMULATE(held, WAVES, .hosts = 6, LENIENT);
    assert_verdict(held, VERDICT_PASSED, "held");
    assert_int_equal(outcome_step(&held, 1)->hosts->len, 3);
    assert_int_equal(outcome_step(&held, 2)->affected, 6 * 7);

    SIMULATE(broke, WAVES, .hosts = 6, LENIENT, .sick = {.latency = 300 * MILLISECOND});
    assert_verdict(broke, VERDICT_FAILED, "wave 1");
    assert_int_equal(outcome_step(&broke, 1)->status, STEP_PENDING);
    assert_int_equal(outcome_step(&broke, 2)->status, STEP_PENDING);
    assert_int_equal(outcome_step(&broke, 3)->status, STEP_DONE);

    SIMULATE(unknown, WAVES, .hosts = 6, LENIENT, .sick = {.outcome = SAMPLE_MISSING});
    assert_verdict(unknown, VERDICT_INCONCLUSIVE, "wave 1");
    assert_int_equal(outcome_step(&unknown, 1)->status, STEP_PENDING);

    SIMULATE(late, WAVES, .hosts = 6, LENIENT, .counts_late = true);
    assert_verdict(late, VERDICT_PASSED, "held");
    assert_int_equal(outcome_step(&late, 2)->status, STEP_DONE);

    SIMULATE(missed, WAVES, .hosts = 6, LENIENT, .matches_nothing = true);
    assert_verdict(missed, VERDICT_INCONCLUSIVE, "wave");
    assert_int_equal(outcome_step(&missed, 1)->status, STEP_PENDING);
}

static void an_undo_that_never_ends_is_an_error(void **state G_GNUC_UNUSED)
{
    SIMULATE(run, ON_ALL "rollback: [{run: 'true'}]", .hosts = 3, LENIENT, .withholds = "reverted");
    assert_verdict(run, VERDICT_ERROR, "h2: it had not undone step 1 after 5m");
    assert_true(outcome_time(&run, "start true") > 5 * MINUTE);
    SIMULATE(alone, "steps: [{" DELAY ", for: 1s}]", .withholds = "reverted");
    assert_verdict(alone, VERDICT_ERROR, "had not undone");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_host_prepares_before_any_applies),
        cmocka_unit_test(one_that_cannot_start_stops_the_rest),
        cmocka_unit_test(one_that_is_lost_or_halted_stops_the_rest),
        cmocka_unit_test(a_rollback_waits_until_faults_out_of_reach_have_expired),
        cmocka_unit_test(a_host_where_nothing_was_struck_is_no_pass),
        cmocka_unit_test(an_undo_that_never_ends_is_an_error),
        cmocka_unit_test(a_run_over_budget_opens_nowhere),
        cmocka_unit_test(the_wait_for_a_login_is_not_held_against_a_host),
        cmocka_unit_test(waves_widen_only_while_the_kpis_hold),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
