/* Planning, and the order and outcome of steps, on simulated time. */
#include "common/protocol.h"
#include "tests/unit/controller/simulation.h"

static void passes_and_says_that_nothing_was_checked(void **state G_GNUC_UNUSED)
{
    SIMULATE(run, "steps: {" DELAY ", for: 3s}");
    assert_verdict(run, VERDICT_PASSED, "nothing was checked");
    assert_int_equal(outcome_time(&run, "plan 1"), 0);
    assert_near(run.result->elapsed, 3 * SECOND, SLACK);
    assert_int_equal(outcome_step(&run, 0)->affected, 7);
    assert_int_equal(run.activations, 1);
    assert_in_range(run.snapshots, 12, 15);
}

static void the_agent_learns_each_phase_as_it_begins(void **state G_GNUC_UNUSED)
{
    SIMULATE(run, "steps: {" DELAY ", for: 100ms}\nrollback: {wait: 1s}");
    assert_in_range(outcome_time(&run, "heartbeat steps"), 0, outcome_time(&run, "prepare 1"));
    assert_at(run, "heartbeat rollback", 100 * MILLISECOND);
}

static void a_fault_that_struck_nothing_is_inconclusive(void **state G_GNUC_UNUSED)
{
    SIMULATE(idle, "steps: {" DELAY ", for: 1s}", .matches_nothing = true);
    assert_verdict(idle, VERDICT_INCONCLUSIVE, "struck nothing: the link carried no packet");
    SIMULATE(lucky, "steps: {fault: net.loss, chance: 1%, target: {cgroup: a}, for: 1s}",
             .misses = true);
    assert_verdict(lucky, VERDICT_INCONCLUSIVE, "7 matched");
}

static void a_chance_of_zero_needs_only_a_match(void **state G_GNUC_UNUSED)
{
    const char *yaml = "steps: {fault: net.loss, chance: 0%, target: {cgroup: a}, for: 1s}";
    SIMULATE(matched, yaml, .misses = true);
    assert_verdict(matched, VERDICT_PASSED, "");
    SIMULATE(unmatched, yaml, .matches_nothing = true);
    assert_verdict(unmatched, VERDICT_INCONCLUSIVE, "struck nothing");
}

static void parallel_steps_start_after_their_own_delays(void **state G_GNUC_UNUSED)
{
    SIMULATE(run, "steps:\n"
                  "- {after: 1s, parallel: [{" DELAY ", for: 5s}, {" DELAY ", for: 1s, after: 2s},"
                  "                         {run: 'true', after: 7s}]}\n"
                  "- run: [sleep, 1s]");
    assert_verdict(run, VERDICT_PASSED, "every fault struck");
    assert_at(run, "apply 2", SECOND);
    assert_at(run, "apply 3", 3 * SECOND);
    assert_at(run, "start true", 8 * SECOND);
    assert_at(run, "start sleep", 8 * SECOND);
    assert_string_equal(outcome_step(&run, 2)->name, "step 1.2");
    assert_int_equal(run.activations, 1);
}

static void a_failure_skips_later_steps(void **state G_GNUC_UNUSED)
{
    SIMULATE(run, "steps: [{run: 'false'}, {run: 'true'}]");
    assert_verdict(run, VERDICT_FAILED, "false exited with status 7");
    assert_never(run, "start true");
    assert_int_equal(outcome_step(&run, 0)->status, STEP_FAILED);
    assert_int_equal(outcome_step(&run, 1)->status, STEP_PENDING);
}

static void on_fail_continue_goes_on_and_still_fails(void **state G_GNUC_UNUSED)
{
    SIMULATE(own, "steps: [{run: 'false', on_fail: continue}, {run: 'true'}]");
    assert_verdict(own, VERDICT_FAILED, "status 7");
    assert_at(own, "start true", 0);
    SIMULATE(outer, "steps: [{parallel: {run: 'false'}, on_fail: continue}, {run: 'true'}]");
    assert_at(outer, "start true", 0);
}

static void a_failure_in_parallel_lets_started_steps_finish(void **state G_GNUC_UNUSED)
{
    SIMULATE(run, "steps: {parallel: [{run: 'true', after: 9s}, {" DELAY ", for: 3s},"
                  "                   {run: 'false', after: 1s}]}");
    assert_verdict(run, VERDICT_FAILED, "step 1.3");
    assert_never(run, "start true");
    assert_int_equal(outcome_step(&run, 2)->status, STEP_DONE);
    assert_near(run.result->elapsed, 3 * SECOND, SLACK);
}

static void a_program_is_stopped_at_its_timeout(void **state G_GNUC_UNUSED)
{
    SIMULATE(run, "steps: {run: [sleep, 1h]}");
    assert_verdict(run, VERDICT_FAILED, "timeout of 5m");
    assert_at(run, "stop sleep", 5 * MINUTE);
    SIMULATE(stuck, "steps: {run: unkillable, timeout: 1s}");
    assert_verdict(stuck, VERDICT_ERROR, "does not die");
}

static void a_kill_is_watched(void **state G_GNUC_UNUSED)
{
    SIMULATE(bare, "steps: {" KILL "}");
    assert_near(bare.result->elapsed, 0, SLACK);
    SIMULATE(probed, WEB "steps: {" KILL "}");
    assert_near(probed.result->elapsed, 10 * SECOND, SLACK);
    SIMULATE(told, WEB "steps: {" KILL ", for: 2s}");
    assert_near(told.result->elapsed, 2 * SECOND, SLACK);
}

static void the_controller_refuses_before_it_asks_the_agent(void **state G_GNUC_UNUSED)
{
    static const struct {
        const char *yaml, *policy, *words;
    } cases[] = {
        {"steps: {" DELAY ", for: 16m}", NULL, "max_duration is 15m"},
        {"limits: {max_duration: 1h}\nsteps: {" DELAY ", for: 16m}", NULL, "max_duration is 15m"},
        {"limits: {max_duration: 1s}\nsteps: {" DELAY ", for: 2s}", NULL, "experiment's limits"},
        {"steps: {" KILL "}", "faults: net.*", "not among"},
        {"steps: {" KILL "}", "protect: redis", "protected"},
        {"steps: {fault: net.partition, target: everything, for: 1s}", NULL, "--yes"},
        {"steps: {" KILL "}\nrollback: {run: missing}", NULL, "no program"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        SIMULATE(run, cases[i].yaml, .policy = cases[i].policy);
        assert_verdict(run, VERDICT_REFUSED, cases[i].words);
        assert_never(run, "connect");
    }
}

static void the_whole_host_needs_an_abort_rule_or_consent(void **state G_GNUC_UNUSED)
{
#define SWEEP "steps: {fault: net.partition, target: everything, for: 1s}"
    SIMULATE(consent, SWEEP, .yes = true);
    assert_verdict(consent, VERDICT_PASSED, "");
    SIMULATE(guarded, WEB "abort: web.success < 50%\n" SWEEP);
    assert_verdict(guarded, VERDICT_PASSED, "no abort rule tripped");
}

static void limits_go_to_the_agent_and_bind_its_plan(void **state G_GNUC_UNUSED)
{
    SIMULATE(run, "limits: {max_processes: 2}\nsteps: {" KILL "}", .victims = 3);
    assert_verdict(run, VERDICT_REFUSED, "max_processes is 2");
    assert_int_equal(json_array_size(json_object_get(run.opening, "policies")), 2);
    assert_never(run, "prepare 1");
}

static void a_refused_plan_touches_nothing(void **state G_GNUC_UNUSED)
{
    SIMULATE(run, "steps: [{run: 'true'}, {" KILL "}]\nrollback: {run: 'false'}", .refuses = "plan",
             .refusal = ERROR_REFUSED);
    assert_verdict(run, VERDICT_REFUSED, "step 2: no plan today");
    assert_never(run, "start true");
    assert_never(run, "start false");
    assert_never(run, "owe");
}

static void a_dry_run_only_plans(void **state G_GNUC_UNUSED)
{
    SIMULATE(run, WEB "steps: [{run: 'true'}, {" KILL "}]", .dry_run = true);
    assert_verdict(run, VERDICT_PASSED, "a dry run");
    assert_non_null(g_array_index(outcome_step(&run, 1)->hosts, StepHost, 0).plan);
    assert_string_equal(message_text(run.result->limits, "max_duration"), "2m");
    assert_int_equal(run.trace->len, 3);
}

static void a_vanished_target_refuses_only_an_untouched_run(void **state G_GNUC_UNUSED)
{
    static const char *const stages[] = {"prepare", "apply"};
    for (size_t i = 0; i < G_N_ELEMENTS(stages); i++) {
        SIMULATE(first, "steps: {" KILL "}\nrollback: {run: 'true'}", .refuses = stages[i],
                 .refusal = ERROR_REFUSED);
        assert_verdict(first, VERDICT_REFUSED, stages[i]);
        assert_never(first, "start true");
        assert_false(first.owed);
        SIMULATE(second, "steps: [{" KILL "}, {" KILL "}, {run: 'true'}]", .refuses = stages[i],
                 .refusal = ERROR_REFUSED, .refuses_from = 2);
        assert_verdict(second, VERDICT_INCONCLUSIVE, "step 2: the fault could not start");
        assert_never(second, "start true");
    }
}

static void squalls_own_failures_are_errors(void **state G_GNUC_UNUSED)
{
    SIMULATE(prepare, "steps: {" KILL "}", .refuses = "prepare", .refusal = ERROR_FAILED);
    assert_verdict(prepare, VERDICT_ERROR, "no prepare today");
    SIMULATE(absent, "steps: {" KILL "}", .refuses = "hello");
    assert_verdict(absent, VERDICT_ERROR, "the line is dead");
    SIMULATE(undo, "steps: [{" DELAY ", for: 1s}, {wait: 9s}]", .left = "a filter on eth0");
    assert_verdict(undo, VERDICT_ERROR, "a filter on eth0");
    assert_int_equal(undo.result->left->len, 1);
    assert_true(undo.result->elapsed < 2 * SECOND);
}

static void a_command_holds_the_fault_while_it_runs(void **state G_GNUC_UNUSED)
{
    SIMULATE(run, "steps: {fault: net.delay, delay: 1s}",
             .command = (const char *[]){"sleep", "3s", NULL});
    assert_verdict(run, VERDICT_PASSED, "the command succeeded");
    assert_true(outcome_time(&run, "start sleep") > outcome_require_time(&run, "apply 1"));
    assert_at(run, "end 1", 3 * SECOND);
    assert_string_equal(message_text(run.last_spec, "for"), "2m");
    assert_contains(outcome_step(&run, 0)->summary, "cgroup held/here");
    assert_contains(outcome_step(&run, 0)->summary, "for at most 2m");
}

static void a_command_gives_its_exit_status(void **state G_GNUC_UNUSED)
{
    SIMULATE(run, "steps: {" DELAY "}", .command = (const char *[]){"false", NULL});
    assert_verdict(run, VERDICT_FAILED, "status 7");
    assert_int_equal(result_exit_status(run.result), 7);
    SIMULATE(aborted, "steps: {" DELAY "}", .command = (const char *[]){"sleep", "9s", NULL},
             .cues = {{CUE_HALT, .at = SECOND}});
    assert_at(aborted, "stop sleep", SECOND);
    assert_int_equal(result_exit_status(aborted.result), VERDICT_ABORTED);
}

static void a_command_that_outlasts_its_fault_proves_nothing(void **state G_GNUC_UNUSED)
{
    SIMULATE(run, "steps: {" DELAY "}", .command = (const char *[]){"sleep", "3m", NULL});
    assert_verdict(run, VERDICT_INCONCLUSIVE, "ran out after 2m (max_duration)");
    assert_near(run.result->elapsed, 3 * MINUTE, SLACK);
    SIMULATE(kill, "steps: {" KILL "}", .command = (const char *[]){"sleep", "3s", NULL});
    assert_verdict(kill, VERDICT_PASSED, "");
}

static void json_has_the_documented_members(void **state G_GNUC_UNUSED)
{
    SIMULATE(run, WEB "steps: {" DELAY ", for: 1s, name: slow, expect: web.max < 50ms}",
             .sick = {.latency = 300 * MILLISECOND});
    g_autoptr(json_t) json = result_to_json(run.result);
    const char *verdict = NULL;
    const char *host = NULL;
    const char *step = NULL;
    int seed = 0;
    int affected = 0;
    int ok = true;
    double value = 0;
    assert_int_equal(json_unpack(json, "{ss si s[{s[s] si}] s[{ss sb sf}]}", "verdict", &verdict,
                                 "seed", &seed, "steps", "hosts", &host, "affected", &affected,
                                 "checks", "step", &step, "ok", &ok, "value", &value),
                     0);
    assert_string_equal(verdict, "failed");
    assert_string_equal(host, "testbed");
    assert_string_equal(step, "slow");
    assert_int_equal(seed, 42);
    assert_int_equal(affected, 7);
    assert_false(ok);
    assert_near(value, 0.3, 0.003);
}

static void the_higher_verdict_wins_in_either_order(void **state G_GNUC_UNUSED)
{
    static const Verdict rising[] = {VERDICT_PASSED,  VERDICT_INCONCLUSIVE, VERDICT_FAILED,
                                     VERDICT_ABORTED, VERDICT_REFUSED,      VERDICT_INVALID,
                                     VERDICT_ERROR};
    for (size_t i = 0; i < G_N_ELEMENTS(rising); i++) {
        for (size_t j = 0; j < G_N_ELEMENTS(rising); j++) {
            g_autoptr(Result) result = result_new(NULL, NULL);
            result_add_finding(result, rising[i], "first");
            result_add_finding(result, rising[j], "second");
            assert_int_equal(result->verdict, rising[MAX(i, j)]);
            assert_string_equal(result->reason, i == j  ? "first; second"
                                                : i > j ? "first"
                                                        : "second");
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(passes_and_says_that_nothing_was_checked),
        cmocka_unit_test(the_agent_learns_each_phase_as_it_begins),
        cmocka_unit_test(a_fault_that_struck_nothing_is_inconclusive),
        cmocka_unit_test(a_chance_of_zero_needs_only_a_match),
        cmocka_unit_test(parallel_steps_start_after_their_own_delays),
        cmocka_unit_test(a_failure_skips_later_steps),
        cmocka_unit_test(on_fail_continue_goes_on_and_still_fails),
        cmocka_unit_test(a_failure_in_parallel_lets_started_steps_finish),
        cmocka_unit_test(a_program_is_stopped_at_its_timeout),
        cmocka_unit_test(a_kill_is_watched),
        cmocka_unit_test(the_controller_refuses_before_it_asks_the_agent),
        cmocka_unit_test(the_whole_host_needs_an_abort_rule_or_consent),
        cmocka_unit_test(limits_go_to_the_agent_and_bind_its_plan),
        cmocka_unit_test(a_refused_plan_touches_nothing),
        cmocka_unit_test(a_dry_run_only_plans),
        cmocka_unit_test(a_vanished_target_refuses_only_an_untouched_run),
        cmocka_unit_test(squalls_own_failures_are_errors),
        cmocka_unit_test(a_command_holds_the_fault_while_it_runs),
        cmocka_unit_test(a_command_gives_its_exit_status),
        cmocka_unit_test(a_command_that_outlasts_its_fault_proves_nothing),
        cmocka_unit_test(json_has_the_documented_members),
        cmocka_unit_test(the_higher_verdict_wins_in_either_order),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
