/* The samples of several hosts as one probe, and conditions with a control. */
#include "controller/measure/monitor.h"
#include "tests/unit/controller/support.h"

#define PROBES                                                                                     \
    "name: a\nprobes: {web: {http: 'http://127.0.0.1/', value: depth, rate: 100/s, hosts: all}}\n"

enum { HOSTS = 3 };

/* Host 0 is struck. Each makes a request every 10 ms, whose report may take a while. */
typedef struct {
    Duration latency, lag, delay;
    Instant silent_from, fails_at;
    double value;
    bool fails;
} Manner;

typedef struct {
    Experiment *experiment;
    Monitor *monitor;
    Trial *trial;
    GArray *checks;
    Instant tripped_at;
    bool attained; /* at some time, if its first expectation were waited for */
} Play;

static void play_clear(Play *play)
{
    ARRAY_FOREACH (CheckResult, check, play->checks) {
        g_free(check->check);
        g_free(check->note);
    }
    g_array_unref(play->checks);
    monitor_free(play->monitor);
    experiment_free(play->experiment);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Play, play_clear)

static bool host_report(Confluence *confluence, unsigned host, const Manner *manner, Instant now)
{
    Instant at = now - manner->delay - host * MILLISECOND;
    if (at < 0 || (manner->silent_from && at >= manner->silent_from))
        return false;
    Duration interval = 10 * MILLISECOND;
    Instant start = at - manner->latency;
    bool fails = manner->fails || (manner->fails_at && start == manner->fails_at);
    if (at % interval == 0)
        confluence_begin(confluence, host, at / interval, at + host * MILLISECOND);
    if (start >= 0 && start % interval == 0)
        confluence_finish(confluence, host,
                          &(Sample){start / interval, .end = at + host * MILLISECOND,
                                    .lag = manner->lag, .value = manner->value,
                                    .outcome = fails ? SAMPLE_FAILED : SAMPLE_OK},
                          now);
    confluence_hear(confluence, host, at + host * MILLISECOND);
    return confluence_judge(confluence, now);
}

static Play play_open(const char *rest)
{
    g_autofree char *yaml = g_strconcat(PROBES, rest, NULL);
    Play play = {experiment_require(yaml, NULL),
                 .checks = g_array_new(false, false, sizeof(CheckResult)), .tripped_at = NEVER};
    g_autoptr(GByteArray) sides = g_byte_array_append(
        g_byte_array_new(), (uint8_t[]){SIDE_NEITHER, SIDE_CONTROL, SIDE_CONTROL}, HOSTS);
    g_autoptr(GPtrArray) all = g_ptr_array_new();
    g_ptr_array_add(all, sides);
    play.monitor = monitor_new(play.experiment, all, 0);
    const Step *step = play.experiment->steps->pdata[0];
    play.trial = monitor_open_trial(play.monitor, step->expect, SECOND, SECOND + step->length);
    g_autoptr(GByteArray) own = g_byte_array_append(g_byte_array_new(), sides->data, HOSTS);
    own->data[0] = SIDE_STRUCK;
    PTR_ARRAY_FOREACH (const Condition, condition, step->expect)
        if (condition->control)
            trial_set_sides(play.trial, condition, own);
    return play;
}

/* The step begins after a second. The checks are its expectations, and then the abort rules. */
static Play play_run(const char *rest, const Manner manners[HOSTS])
{
    Play play = play_open(rest);
    Confluence *confluence = monitor_probe_confluence(play.monitor, 0);
    const Step *first = play.experiment->steps->pdata[0];
    for (Instant now = 0; now < 6 * SECOND; now += MILLISECOND) {
        confluence_mark(confluence, 0, now >= SECOND, now);
        bool tripped = monitor_tick(play.monitor, now);
        for (unsigned host = 0; host < HOSTS; host++)
            tripped |= host_report(confluence, host, &manners[host], now);
        monitor_digest(play.monitor);
        play.tripped_at = MIN(play.tripped_at, tripped ? now : NEVER);
        play.attained |= play.trial && first->expect->len && trial_is_attained(play.trial);
        if (play.trial && monitor_trial_is_complete(play.monitor, play.trial))
            monitor_close_trial(play.monitor, g_steal_pointer(&play.trial), play.checks);
    }
    assert_null(play.trial);
    monitor_report_aborts(play.monitor, play.checks);
    return play;
}

static const CheckResult *assert_outcome(const Play *play, unsigned index, CheckOutcome outcome)
{
    const CheckResult *check = &g_array_index(play->checks, CheckResult, index);
    assert_int_equal(check->outcome, outcome);
    return check;
}

static void hosts_add_up_however_late_their_reports_are(void **state G_GNUC_UNUSED)
{
    g_auto(Play) play =
        play_run("abort: [web.max > 20ms, web.rate > 310/s]\n"
                 "steps: {wait: 2s, expect: [web.count == 600, web.rate == 300/s, "
                 "web.count == 150 over 500ms, web.success >= 99.8%]}",
                 (Manner[]){{.latency = 15 * MILLISECOND},
                            {.latency = 15 * MILLISECOND, .delay = 700 * MILLISECOND},
                            {.latency = MILLISECOND}});
    for (unsigned i = 0; i < 6; i++)
        assert_outcome(&play, i, CHECK_HELD);
}

static void an_abort_does_not_wait_for_a_slow_host(void **state G_GNUC_UNUSED)
{
    g_auto(Play) play = play_run("abort: web.failures > 3\nsteps: {wait: 1s}",
                                 (Manner[]){{.fails = true}, {.delay = 1500 * MILLISECOND}, {0}});
    assert_int_equal(play.tripped_at, 30 * MILLISECOND);
}

static void a_silent_host_is_missing_data(void **state G_GNUC_UNUSED)
{
    g_auto(Play) play =
        play_run("abort: web.errors > 50%\n"
                 "steps: {wait: 2s, expect: [web.failures == 0, web.errors <= control]}",
                 (Manner[]){{0}, {0}, {.latency = 50 * MILLISECOND, .silent_from = 2 * SECOND}});
    for (unsigned i = 0; i < 2; i++)
        assert_contains(assert_outcome(&play, i, CHECK_UNKNOWN)->note, "fell silent");
    assert_near(play.tripped_at, 4 * SECOND, 10 * MILLISECOND);
}

static void the_worst_host_gives_the_value(void **state G_GNUC_UNUSED)
{
    g_auto(Play) play = play_run("abort: [web.value > 8 over 1s, web.value < 2 over 1s]\n"
                                 "steps: {wait: 2s, expect: [web.value < 8, web.value < 8 over 1s, "
                                 "web.value > 2 over 1s, web.value == 5 over 1s]}",
                                 (Manner[]){{.value = 5}, {.value = 9}, {.value = 1}});
    static const double values[] = {9, 9, 1, 9, 9, 1};
    for (unsigned i = 0; i < G_N_ELEMENTS(values); i++)
        assert_near(assert_outcome(&play, i, CHECK_BROKEN)->value, values[i], 0);
}

#define COMPARISONS                                                                                \
    "abort: [web.p95 > 1.5x control, web.rate < 0.9x control]\n"                                   \
    "steps: {wait: 2s, expect: [web.p95 < 1.5x control, web.mean < 1.5x control over 500ms, "      \
    "web.count == control, web.p99.9 < 1.5x control]}"

static void a_struck_host_that_is_slower_breaks_and_trips(void **state G_GNUC_UNUSED)
{
    const Manner usual = {.latency = 100 * MILLISECOND};
    g_auto(Play) play =
        play_run(COMPARISONS, (Manner[]){{.latency = 160 * MILLISECOND}, usual, usual});
    const char *note = assert_outcome(&play, 0, CHECK_BROKEN)->note;
    assert_contains(note, "struck hosts 160");
    assert_contains(note, "in 200 samples, control ");
    assert_outcome(&play, 1, CHECK_BROKEN);
    assert_outcome(&play, 2, CHECK_HELD);
    assert_contains(assert_outcome(&play, 3, CHECK_UNKNOWN)->note, "each side needs 1000");
    assert_near(play.tripped_at, 1200 * MILLISECOND, 20 * MILLISECOND);
}

static void hosts_that_are_equally_slow_pass(void **state G_GNUC_UNUSED)
{
    const Manner slow = {.latency = 800 * MILLISECOND};
    g_auto(Play) play = play_run(COMPARISONS, (Manner[]){slow, slow, slow});
    for (unsigned i = 0; i < 6; i++)
        assert_outcome(&play, i, i == 3 ? CHECK_UNKNOWN : CHECK_HELD);
}

static void a_control_that_squall_slowed_excuses_nothing(void **state G_GNUC_UNUSED)
{
    const Manner late = {.latency = 100 * MILLISECOND, .lag = 90 * MILLISECOND};
    g_auto(Play) play =
        play_run(COMPARISONS, (Manner[]){{.latency = 100 * MILLISECOND}, late, late});
    assert_outcome(&play, 0, CHECK_UNKNOWN);
}

static void a_control_needs_hosts_and_a_fault(void **state G_GNUC_UNUSED)
{
    static const char *const cases[][2] = {
        {PROBES "steady: web.p50 < control\nsteps: {wait: 1s}", "belongs in 'expect' or 'abort'"},
        {PROBES "abort: web.p50 > twice control\nsteps: {wait: 1s}", "such as '2x control'"},
        {"name: a\nprobes: {web: {tcp: '127.0.0.1:1'}}\nabort: web.p50 > control\nsteps: {wait: "
         "1s}",
         "'web' has no 'hosts'"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GError) error = NULL;
        assert_null(experiment_parse(cases[i][0], NULL, &error));
        assert_contains(error->message, cases[i][1]);
    }
}

static void the_first_request_of_a_step_lies_in_a_window(void **state G_GNUC_UNUSED)
{
    g_auto(Play) play = play_run("steps: {wait: 2s, expect: web.failures == 0 over 1s}",
                                 (Manner[]){{.fails_at = SECOND}, {0}, {0}});
    assert_outcome(&play, 0, CHECK_BROKEN);
}

static void a_wait_for_a_value_is_a_wait_for_every_host(void **state G_GNUC_UNUSED)
{
    const char *yaml = "steps: {wait: 2s, expect: web.value < 8}";
    g_auto(Play) most = play_run(yaml, (Manner[]){{.value = 1}, {.value = 9}, {.value = 1}});
    assert_false(most.attained);
    g_auto(Play) all = play_run(yaml, (Manner[]){{.value = 1}, {.value = 7}, {.value = 1}});
    assert_true(all.attained);

    /* It needs one sample of each, and no second. */
    g_auto(Play) once = play_run("steps: {wait: 10ms, expect: web.value < 8}",
                                 (Manner[]){{.value = 1}, {.value = 7}, {.value = 1}});
    assert_true(once.attained);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(hosts_add_up_however_late_their_reports_are),
        cmocka_unit_test(an_abort_does_not_wait_for_a_slow_host),
        cmocka_unit_test(a_silent_host_is_missing_data),
        cmocka_unit_test(the_worst_host_gives_the_value),
        cmocka_unit_test(a_struck_host_that_is_slower_breaks_and_trips),
        cmocka_unit_test(hosts_that_are_equally_slow_pass),
        cmocka_unit_test(a_control_that_squall_slowed_excuses_nothing),
        cmocka_unit_test(a_control_needs_hosts_and_a_fault),
        cmocka_unit_test(the_first_request_of_a_step_lies_in_a_window),
        cmocka_unit_test(a_wait_for_a_value_is_a_wait_for_every_host),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
