/* Loading: what is accepted, what is refused and where, and what is warned of. */
#include "tests/unit/controller/support.h"

#define HEAD "name: a\nprobes: {web: {http: 'http://127.0.0.1/'}}\n"
#define STEP "steps: {wait: 1s}\n"
#define RULE(condition) HEAD STEP "abort: '" condition "'"
#define TIMES_4(text) text text text text
#define ZEROS_320 TIMES_4(TIMES_4(TIMES_4("00000")))

static void assert_refused(const char *yaml, const LoadOptions *options, const char *place,
                           const char *words)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(Experiment) experiment = experiment_parse(yaml, options, &error);
    assert_contains(error ? error->message : yaml, words);
    assert_null(experiment);
    assert_int_equal(error_code(error), ERROR_INVALID);
    assert_contains(error ? error->message : NULL, place);
}

static void mistakes_are_located_and_explained(void **state G_GNUC_UNUSED)
{
    static const char *const cases[][3] = {
        {"- a", ":1:1:", "is a map"},
        {"name: a", ":1:1:", "steps"},
        {"name: a\nsteps: []", ":2:8:", "empty"},
        {"name: a\n" STEP "stedy: x", ":3:1:", "'steady'"},
        {"name: a\n" STEP "host: {count: 1}", ":3:1:", "'hosts'"},
        {"name: a\nsteps: {name: b, fualt: x}", ":2:18:", "'fault'"},
        {"name: a\nsteps: [5s]", ":2:9:", "needs one of"},
        {"name: a\nsteps: {wait: 1s, run: x}", ":2:19:", "both"},
        {"name: a\nsteps: {wait: 1s, timeout: 1s}", ":2:19:", "unknown"},
        {"name: a\nsteps: {wait: 5}", ":2:15:", "5s"},
        {"name: a\nsteps: {run: echo hi}", ":2:14:", "no shell"},
        {"name: a\nsteps: {run: ['']}", ":2:14:", "needs a program"},
        {"name: a\nsteps: {wait: 1s, settle: 1s}", ":2:27:", "nothing to judge"},
        {"name: a\n" STEP "rollback: {parallel: {wait: 1s}}", ":3:11:", "only 'run' and 'wait'"},
        {"name: a\n" STEP "limits: {faults: proces.*}", ":3:18:", "matches no fault"},
        {"name: a\n" STEP "probes: {a.b: {http: 'http://a/'}}", ":3:10:", "only letters"},
        {"name: a\n" STEP "vars: {a: [1]}", ":3:11:", "one value"},
        {RULE("web.p95"), ":4:8:", "PROBE.METRIC OP VALUE"},
        {RULE("wev.p95 < 1s"), ":4:8:", "'web'"},
        {RULE("web.sucess < 5%"), ":4:8:", "'success'"},
        {RULE("web.p999 < 1s"), ":4:8:", "p99.9"},
        {RULE("web.p0." ZEROS_320 "005 < 1s"), ":4:8:", "not a percentile"},
        {RULE("web.p95 > 1" ZEROS_320 "x baseline"), ":4:8:", "too long for a number"},
        {RULE("web.value < 1"), ":4:8:", "do not measure"},
        {RULE("web.p95 = 1s"), ":4:8:", "=="},
        {RULE("web.p95 < 300"), ":4:8:", "300ms"},
        {RULE("web.success < 0.5"), ":4:8:", "50%"},
        {RULE("web.p95 < twice baseline"), ":4:8:", "2x baseline"},
        {RULE("web.p95 < 1s over 0s"), ":4:8:", "at least"},
        {RULE("web.p95 < 1s over 200h"), ":4:8:", "samples"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        assert_refused(cases[i][0], NULL, cases[i][1], cases[i][2]);
}

static void conditions_are_read_however_they_are_spaced(void **state G_GNUC_UNUSED)
{
    static const char *const spellings[] = {RULE("web.p99.9 <= 1.5x baseline over 2s"),
                                            RULE("web.p99.9<=1.5xbaseline over 2 s"),
                                            RULE("  web.p99.9 \t<=  1.5 x baseline  over  2s ")};
    for (size_t i = 0; i < G_N_ELEMENTS(spellings); i++) {
        g_autoptr(Experiment) experiment = experiment_require(spellings[i], NULL);
        const Condition *condition = experiment->abort->pdata[0];
        assert_near(condition->quantile, 0.999, 1e-12);
        assert_int_equal(condition->accepts, ORDER_LESS | ORDER_EQUAL);
        assert_true(condition->relative);
        assert_near(condition->value, 1.5, 0);
        assert_int_equal(condition->window, 2 * SECOND);
    }
}

static void variables_expand_within_one_value(void **state G_GNUC_UNUSED)
{
    const char *yaml = "name: a\nvars: {word: x, time: 1s}\n"
                       "steps: [{run: [echo, '<${word}>']}, {wait: '${time}'}]";
    const char *overrides[] = {"word=a=b, c: ${time}", NULL};
    g_autoptr(Experiment) experiment =
        experiment_require(yaml, &(LoadOptions){.overrides = overrides});
    const Step *run = experiment->steps->pdata[0];
    assert_string_equal(run->argv[1], "<a=b, c: ${time}>");
    assert_null(run->argv[2]);

    assert_refused(yaml, &(LoadOptions){.overrides = (const char *[]){"wrod=1", NULL}}, "--set",
                   "'word'");
    assert_refused(yaml, &(LoadOptions){.overrides = (const char *[]){"word", NULL}}, "--set",
                   "NAME=");
    assert_refused(yaml, &(LoadOptions){.overrides = (const char *[]){"time=5", NULL}},
                   ":3:", "5s");
    assert_refused(HEAD STEP, &(LoadOptions){.overrides = overrides}, "--set", "no 'vars'");
}

static void the_default_baseline_collects_enough_samples(void **state G_GNUC_UNUSED)
{
    g_autoptr(Experiment) none = experiment_require(HEAD STEP, NULL);
    assert_int_equal(none->baseline, 0);
    g_autoptr(Experiment) plain = experiment_require(HEAD STEP "steady: web.p95 < 1s", NULL);
    assert_int_equal(plain->baseline, 5 * SECOND);
    assert_int_equal(plain->warnings->len, 0);
    g_autoptr(Experiment) strict = experiment_require(HEAD STEP "steady: web.errors < 0.1%", NULL);
    assert_int_equal(strict->baseline, 100 * SECOND);
}

#define WAVES                                                                                      \
    "steps: {fault: net.partition, target: {cgroup: a}, for: 5s, hosts: all, waves: [1, 2, 3], "

static void what_cannot_be_judged_is_warned_of(void **state G_GNUC_UNUSED)
{
    static const char *const cases[][2] = {
        {HEAD "steps: {wait: 5s, expect: web.p99 < 1s}",
         "test.yaml:3:27: 'web.p99 < 1s' needs 100"},
        {HEAD "steps: {wait: 5s, expect: web.p95 < 1s, settle: 4s}", "step of 1s holds 10"},
        {HEAD "steps: {wait: 5s, expect: web.max < 1s over 9s}", "longer than the step"},
        {HEAD "steps: {wait: 5s, expect: web.max < 2s}", "timeout"},
        {HEAD WAVES "expect: web.p99 < 1s}", "needs 100"},
        {HEAD WAVES "expect: web.max < 2s}", "timeout"},
        {HEAD STEP "steady: web.p99 < 1s\nbaseline: 1s", "allow 10s"},
        {HEAD STEP "steady: web.p99 < 1s", "lengthened to 10s"},
        {HEAD STEP "baseline: 1s", "no effect"},
        {RULE("web.p99 > 1s"), "one request can trip it"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(Experiment) experiment = experiment_require(cases[i][0], NULL);
        assert_int_equal(experiment->warnings->len, 1);
        assert_contains(experiment->warnings->pdata[0], cases[i][1]);
    }
}

static void the_number_of_steps_is_capped(void **state G_GNUC_UNUSED)
{
    g_autoptr(GString) yaml = g_string_new("name: a\nsteps:\n");
    for (int i = 0; i <= EXPERIMENT_MAX_STEPS; i++)
        g_string_append(yaml, "- wait: 1s\n");
    assert_refused(yaml->str, NULL, ":1003:", "at most 1000 steps");
}

static void a_kill_cannot_take_the_command_as_its_target(void **state G_GNUC_UNUSED)
{
    const LoadOptions options = {.command = (const char *[]){"true", NULL}};
    assert_refused("name: a\nsteps: {fault: process.kill}", &options, "", "another target");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(mistakes_are_located_and_explained),
        cmocka_unit_test(conditions_are_read_however_they_are_spaced),
        cmocka_unit_test(variables_expand_within_one_value),
        cmocka_unit_test(the_default_baseline_collects_enough_samples),
        cmocka_unit_test(what_cannot_be_judged_is_warned_of),
        cmocka_unit_test(the_number_of_steps_is_capped),
        cmocka_unit_test(a_kill_cannot_take_the_command_as_its_target),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
