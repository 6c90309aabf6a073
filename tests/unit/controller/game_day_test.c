/* Approvals, `until`, `repeat` and `use`, on simulated time. */
#include "tests/unit/controller/simulation.h"

#define GATED "steps: [{approve: 'go?'}, {run: 'true'}]\nrollback: {run: [sleep, 1s]}"
#define SLOW .sick = {.latency = 300 * MILLISECOND}
#define OTHER                                                                                      \
    "name: other\nvars: {length: 1s}\n" WEB "abort: web.max > 200ms\nlimits: {max_duration: 5s}\n" \
    "steps: [{" DELAY ", for: '${length}'}]\nrollback: {run: 'true'}"

static void a_gate_holds_the_run_until_it_is_approved(void **state G_GNUC_UNUSED)
{
    SIMULATE(run, GATED, .cues = {{CUE_APPROVE, 10 * MINUTE}});
    assert_verdict(run, VERDICT_PASSED, "");
    assert_at(run, "start true", 10 * MINUTE);

    SIMULATE(declined, GATED, .cues = {{CUE_DECLINE, MINUTE}});
    assert_verdict(declined, VERDICT_ABORTED, "declined by operator");
    assert_never(declined, "start true");
    assert_at(declined, "start sleep", MINUTE);

    SIMULATE(ignored, GATED);
    assert_verdict(ignored, VERDICT_ABORTED, "nobody approved within 15m");
    assert_never(ignored, "start true");
}

static void an_answer_that_comes_early_passes_no_gate(void **state G_GNUC_UNUSED)
{
    SIMULATE(run, "steps: [{wait: 5s}, {approve: 'go?', timeout: 1m}]",
             .cues = {{CUE_APPROVE, SECOND}});
    assert_verdict(run, VERDICT_ABORTED, "nobody approved");
}

static void approval_ends_the_faults_beside_it(void **state G_GNUC_UNUSED)
{
    SIMULATE(run,
             "steps: [{parallel: [{" DELAY
             ", for: 10m}, {wait: 9m}, {approve: 'seen?'}]}, {run: 'true'}]",
             .cues = {{CUE_APPROVE, MINUTE}});
    assert_verdict(run, VERDICT_PASSED, "struck");
    assert_at(run, "end 2", MINUTE);
    assert_at(run, "start true", MINUTE);

    SIMULATE(hasty, "steps: [{parallel: [{" DELAY ", for: 1m, after: 1m}, {approve: 'seen?'}]}]",
             .cues = {{CUE_APPROVE, SECOND}});
    assert_verdict(hasty, VERDICT_INCONCLUSIVE, "before it could start");
    assert_never(hasty, "prepare 2");
}

static void a_step_that_ends_early_skips_no_approval(void **state G_GNUC_UNUSED)
{
    SIMULATE(reached, WEB "steps: [{until: web.count > 9, steps: [{wait: 1m}, {approve: 'go?'}]}, "
                          "{run: 'true'}]");
    assert_verdict(reached, VERDICT_ABORTED, "nobody approved");
    assert_never(reached, "start true");

    SIMULATE(twice,
             "steps: [{parallel: [{approve: 'one?'}, {steps: [{wait: 1h}, {steps: {approve: "
             "'two?'}}]}]}, {run: 'true'}]",
             .cues = {{CUE_APPROVE, SECOND}, {CUE_APPROVE, MINUTE}});
    assert_verdict(twice, VERDICT_PASSED, "");
    assert_at(twice, "start true", MINUTE);
}

static void a_check_that_was_cut_off_is_no_pass(void **state G_GNUC_UNUSED)
{
    SIMULATE(program, "steps: {parallel: [{approve: 'go?'}, {run: 'false', after: 1m}]}",
             .cues = {{CUE_APPROVE, SECOND}});
    assert_verdict(program, VERDICT_INCONCLUSIVE, "before it could start");

    SIMULATE(expectation, WEB "steps: {until: web.count > 9, steps: [{wait: 1m}, "
                              "{wait: 5s, expect: web.max < 1us}]}");
    assert_verdict(expectation, VERDICT_INCONCLUSIVE, "before it could start");

    SIMULATE(unsettled,
             WEB "steps: {parallel: [{approve: 'go?'}, "
                 "{wait: 1m, settle: 30s, expect: web.failures == 0}]}",
             .cues = {{CUE_APPROVE, SECOND}});
    assert_verdict(unsettled, VERDICT_INCONCLUSIVE, "cannot judge");
}

static void a_tolerated_group_still_stops_at_its_own_failure(void **state G_GNUC_UNUSED)
{
    SIMULATE(run, "steps: [{use: other.yaml, on_fail: continue}, {run: 'true'}]",
             .other = "name: o\nsteps: [{run: 'false'}, {" DELAY ", for: 1s}, {approve: 'go?'}]",
             .cues = {{CUE_APPROVE, MINUTE}});
    assert_verdict(run, VERDICT_FAILED, "false");
    assert_never(run, "prepare 3");
    assert_at(run, "start true", MINUTE);
}

static void until_ends_a_fault_or_fails_it(void **state G_GNUC_UNUSED)
{
    SIMULATE(run, WEB "steps: [{" DELAY ", for: 1m, until: web.p50 > 200ms}]", SLOW);
    assert_verdict(run, VERDICT_PASSED, "held");
    assert_in_range(outcome_time(&run, "end 1"), SECOND, 1500 * MILLISECOND);

    SIMULATE(never, WEB "steps: [{" DELAY ", for: 5s, until: web.p50 > 200ms}, {run: 'true'}]");
    assert_verdict(never, VERDICT_FAILED, "did not reach web.p50 > 200ms");
    assert_never(never, "start true");

    SIMULATE(blind, WEB "steps: [{until: web.success >= 99%, timeout: 5s}, {run: 'true'}]",
             .sick = {.outcome = SAMPLE_MISSING}, .sick_until = HOUR);
    assert_verdict(blind, VERDICT_INCONCLUSIVE, "did not reach");
    assert_never(blind, "start true");
}

static void until_alone_waits_for_a_whole_window_or_a_total(void **state G_GNUC_UNUSED)
{
    SIMULATE(run, WEB "steps: [{until: web.failures == 0 over 3s}, {run: 'true'}]",
             .sick = {.outcome = SAMPLE_FAILED}, .sick_until = 10 * SECOND);
    assert_at(run, "start true", 13 * SECOND);
    SIMULATE(total, WEB "steps: [{until: web.count >= 500}, {run: 'true'}]");
    assert_at(total, "start true", 5 * SECOND);
}

static void repeat_takes_turns_also_inside_a_parallel(void **state G_GNUC_UNUSED)
{
    SIMULATE(run, "steps: [{parallel: [{name: blip, " DELAY ", for: 2s, after: 1s, repeat: 3}]}]");
    assert_verdict(run, VERDICT_PASSED, "every fault struck");
    assert_string_equal(outcome_step(&run, 4)->name, "blip (3 of 3)");
    assert_at(run, "prepare 5", 7 * SECOND);

    SIMULATE(broke, "steps: [{repeat: 3, steps: [{wait: 1s}, {run: 'false'}]}]");
    assert_verdict(broke, VERDICT_FAILED, "false");
    assert_true(broke.result->elapsed < 2 * SECOND);
}

static void a_used_file_brings_its_guards(void **state G_GNUC_UNUSED)
{
    SIMULATE(run, "steps: [{use: other.yaml, vars: {length: 3s}}, {use: other.yaml}]",
             .other = OTHER);
    assert_verdict(run, VERDICT_PASSED, "no abort rule tripped");
    assert_string_equal(outcome_step(&run, 0)->name, "other");
    assert_at(run, "prepare 4", 3 * SECOND);
    assert_int_equal(json_object_size(experiment_files(run.experiment)), 2);

    SIMULATE(tripped, "steps: {use: other.yaml}", .other = OTHER, SLOW);
    assert_verdict(tripped, VERDICT_ABORTED, "web.max");
    assert_true(outcome_time(&tripped, "start true") > 0);

    SIMULATE(limited, "steps: {use: other.yaml, vars: {length: 6s}}", .other = OTHER);
    assert_verdict(limited, VERDICT_REFUSED, "max_duration is 5s");
}

#define WATCHED                                                                                    \
    "name: b\nprobes: {out: {calls: {target: {cgroup: shop}, peer: ':9'}}}\n"                      \
    "steps: {" DELAY ", for: 1s, expect: out.count > 0}\n"

static void the_calls_probe_of_a_used_file_follows_its_faults(void **state G_GNUC_UNUSED)
{
    /* The main file, a.yaml, b.yaml, and the hosts of the probe. */
    static const char *const cases[][4] = {
        {"steps: {hosts: h1, parallel: [{use: b.yaml}]}", "", WATCHED, "h1"},
        {"hosts: h2\nsteps: {hosts: h1, steps: {steps: {use: b.yaml}}}", "", WATCHED, "h1"},
        {"steps: {hosts: h1, steps: {use: b.yaml}}", "", WATCHED "hosts: h2", "h2"},
        {"steps: {hosts: h1, steps: {use: b.yaml, hosts: h3}}", "", WATCHED "hosts: h2", "h3"},
        {"hosts: h2\nsteps: [{hosts: h1, steps: {run: 'true'}}, {use: b.yaml}]", "", WATCHED, "h2"},
        {"steps: {use: a.yaml}", "name: a\nhosts: h1\nsteps: {use: b.yaml}", WATCHED, "h1"},
        {"steps: {use: a.yaml, hosts: h2}", "name: a\nsteps: {use: b.yaml}", WATCHED, "h2"},
        {"steps: {use: b.yaml}", "", WATCHED "hosts: {names: h1, per: zone, waves: [1, 2]}", "h1"},
        {"steps: {use: b.yaml}", "", WATCHED "hosts: {waves: [1, 2]}", "all"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *yaml = g_strconcat("name: test\n", cases[i][0], NULL);
        g_autoptr(json_t) files = json_pack("{ss ss ss}", "main.yaml", yaml, "a.yaml", cases[i][1],
                                            "b.yaml", cases[i][2]);
        g_autoptr(GError) error = NULL;
        g_autoptr(Experiment) experiment =
            experiment_load_file(&(LoadOptions){.path = "main.yaml", .files = files}, &error);
        assert_string_equal(error ? error->message : "", "");
        const NamedProbe *probe = experiment->probes->pdata[0];
        g_autofree char *hosts = probe->hosts ? selector_describe(probe->hosts) : NULL;
        assert_contains(hosts ? hosts : "none", cases[i][3]);
    }
}

static void mistakes_are_named(void **state G_GNUC_UNUSED)
{
    static const char *const cases[][3] = {
        {"steps: {use: other.yaml, vars: {lenght: 1s}}", OTHER, "length"},
        {"probes: {web: {tcp: 'db:1'}}\nsteps: {use: other.yaml}", OTHER, "differs"},
        {"steps: {use: other.yaml}", "name: o\nsteps: {use: other.yaml}", "use itself"},
        {"steps: {use: other.yaml}", "name: o\nabrot: x\nsteps: {wait: 1s}", "other.yaml:2:1"},
        {"steps: {use: absent.yaml}", OTHER, "absent.yaml"},
        {"steps: {repeat: 999, steps: {repeat: 999, wait: 1s}}", OTHER, "at most 1000 steps"},
        {"steps: {repeat: 0, wait: 1s}", OTHER, "zero"},
        {WEB "steps: {repeat: 2, wait: 1s, until: web.count > 1}", OTHER, "each turn"},
        {WEB "steps: {run: 'true', until: web.count > 1}", OTHER, "cannot end a program"},
        {"steps: {wait: 1s}\nrollback: {wait: 1s, repeat: 2}", OTHER, "cannot repeat"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *yaml = g_strconcat("name: test\n", cases[i][0], NULL);
        g_autoptr(json_t) files =
            json_pack("{ss ss}", "main.yaml", yaml, "other.yaml", cases[i][1]);
        g_autoptr(GError) error = NULL;
        assert_null(
            experiment_load_file(&(LoadOptions){.path = "main.yaml", .files = files}, &error));
        assert_contains(error->message, cases[i][2]);
    }
}

static void a_rollback_that_waits_in_vain_is_owed_after_an_abort_too(void **state G_GNUC_UNUSED)
{
    SIMULATE(run, WEB "steps: {wait: 1m}\nrollback: {until: web.max < 1us, timeout: 5s}",
             .cues = {{CUE_SIGNAL, SECOND}});
    assert_verdict(run, VERDICT_ERROR, "did not reach");
    assert_true(run.owed);

    SIMULATE(met, WEB "steps: {wait: 1m}\nrollback: {until: web.max < 1s, timeout: 5s}",
             .cues = {{CUE_SIGNAL, SECOND}});
    assert_verdict(met, VERDICT_ABORTED, "");
    assert_false(met.owed);
}

static void a_program_does_not_hide_the_length_of_other_steps(void **state G_GNUC_UNUSED)
{
    SIMULATE(run,
             "steps: [{run: 'true', after: 1s}, {parallel: [{approve: 'go?'}, {wait: 5s}, "
             "{repeat: 2, " DELAY ", for: 1m}]}]",
             .dry_run = true);
    assert_int_equal(json_integer_value(json_object_get(run.opening, "length_ms")), 121000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_gate_holds_the_run_until_it_is_approved),
        cmocka_unit_test(an_answer_that_comes_early_passes_no_gate),
        cmocka_unit_test(approval_ends_the_faults_beside_it),
        cmocka_unit_test(a_step_that_ends_early_skips_no_approval),
        cmocka_unit_test(a_check_that_was_cut_off_is_no_pass),
        cmocka_unit_test(a_tolerated_group_still_stops_at_its_own_failure),
        cmocka_unit_test(until_ends_a_fault_or_fails_it),
        cmocka_unit_test(until_alone_waits_for_a_whole_window_or_a_total),
        cmocka_unit_test(repeat_takes_turns_also_inside_a_parallel),
        cmocka_unit_test(a_used_file_brings_its_guards),
        cmocka_unit_test(the_calls_probe_of_a_used_file_follows_its_faults),
        cmocka_unit_test(mistakes_are_named),
        cmocka_unit_test(a_rollback_that_waits_in_vain_is_owed_after_an_abort_too),
        cmocka_unit_test(a_program_does_not_hide_the_length_of_other_steps),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
