/* Windows against a plain recount, and the `value` metric. */
#include <malloc.h>
#include <math.h>

#include "controller/measure/monitor.h"
#include "controller/measure/span.h"
#include "controller/measure/watch.h"
#include "probes/methods.h"
#include "tests/unit/controller/support.h"

static const ProbeSpec spec = {.kind = &probe_command, .rate = 10, .timeout = SECOND};
static const NamedProbe probe = {.name = "gauge", .spec = (ProbeSpec *)&spec};

static int duration_compare(const void *first, const void *second)
{
    Duration a = *(const Duration *)first;
    Duration b = *(const Duration *)second;
    return (a > b) - (a < b);
}

static void a_sliding_percentile_agrees_with_sorting(void **state G_GNUC_UNUSED)
{
    enum { TOTAL = 400, KEPT = 40 };
    g_autoptr(GRand) dice = g_rand_new_with_seed(7);
    for (int round = 0; round < 100; round++) {
        int percent = g_rand_int_range(dice, 1, 101);
        Condition condition = {.probe = &probe,
                               .metric = METRIC_PERCENTILE,
                               .quantile = percent / 100.0,
                               .accepts = g_rand_int_range(dice, 1, 7)};
        double limit = (double)(percent * MILLISECOND);
        Window *window = window_new(&condition, limit, true);
        Duration latencies[TOTAL];
        for (int i = 0; i < TOTAL; i++) {
            latencies[i] = g_rand_int_range(dice, 1, 101) * MILLISECOND;
            window_add(window, &(Observation){.latency = latencies[i]}, i);
            window_slide(window, i - KEPT + 1);

            int count = MIN(i + 1, KEPT);
            Duration sorted[KEPT];
            memcpy(sorted, latencies + i + 1 - count, count * sizeof *sorted);
            qsort(sorted, count, sizeof *sorted, duration_compare);
            int rank = (percent * count + 99) / 100;
            double truth = (double)sorted[rank - 1];
            assert_int_equal(window_test(window, (View){0}),
                             condition_accepts(&condition, truth, limit));
            assert_near(window_read(window, 0).value, truth, truth / 100);
        }
        window_free(window);
    }
}

static Reading judge_values(Duration over, const double *values, int count)
{
    Condition condition = {
        .probe = &probe, .metric = METRIC_VALUE, .accepts = ORDER_LESS, .window = over};
    Span *span = span_new(&condition, 5, 0, count * SECOND / 10, false);
    for (int i = 0; i < count; i++)
        span_add(span, &(Observation){.start = i * SECOND / 10, .value = values[i]});
    Reading reading = span_judge(span);
    span_free(span);
    return reading;
}

static void a_value_must_hold_at_each_sample_or_on_average_over_a_window(void **state G_GNUC_UNUSED)
{
    const double spike[] = {1, 1, 7, 1, 1};
    assert_int_equal(judge_values(0, spike, 5).outcome, CHECK_BROKEN);
    assert_near(judge_values(0, spike, 5).value, 7, 0);
    assert_int_equal(judge_values(200 * MILLISECOND, spike, 5).outcome, CHECK_HELD);
    assert_near(judge_values(200 * MILLISECOND, spike, 5).value, 4, 0);
    assert_int_equal(judge_values(0, (const double[]){1, NAN, 1}, 3).outcome, CHECK_UNKNOWN);
}

static void an_abort_rule_takes_the_latest_value_and_trips_on_none(void **state G_GNUC_UNUSED)
{
    Condition rule = {.probe = &probe, .metric = METRIC_VALUE, .accepts = ORDER_GREATER};
    const Observation bad[] = {
        {.value = 6}, {.value = NAN}, {.outcome = SAMPLE_FAILED, .value = NAN}};
    Series *series = series_new(&probe, 0, 0);
    g_autoptr(GByteArray) sides =
        g_byte_array_append(g_byte_array_new(), &(uint8_t){SIDE_NEITHER}, 1);
    for (size_t i = 0; i < G_N_ELEMENTS(bad); i++) {
        Watch *watch = watch_new(&rule, 5, sides);
        watch_add(watch, 0, &(Observation){.value = -100}, SECOND);
        assert_false(watch_judge(watch, series, 9 * SECOND));
        assert_true(watch_is_calm(watch));
        watch_add(watch, 1, &bad[i], 10 * SECOND);
        assert_true(watch_judge(watch, series, 10 * SECOND));
        watch_free(watch);
    }
    series_free(series);
}

/* Large blocks are mapped, and counted apart from the heap. */
static size_t memory_in_use(void)
{
    struct mallinfo2 usage = mallinfo2();
    return usage.uordblks + usage.hblkhd;
}

static void memory_stays_flat(void **state G_GNUC_UNUSED)
{
    enum { SAMPLES = 300000 };
    g_autoptr(Experiment) experiment =
        experiment_require("name: a\nprobes: {web: {http: 'http://127.0.0.1/', rate: 1000/s}}\n"
                           "steady: web.p99 < 1s\nabort: web.p99 > 1s over 10s\n"
                           "steps: {wait: 1h, expect: [web.p99 < 1s, web.mean < 1s over 5s]}",
                           NULL);
    const Step *step = experiment->steps->pdata[0];
    Monitor *monitor = monitor_new(experiment, NULL, 0);
    monitor_open_trial(monitor, step->expect, 0, NEVER);
    monitor_restart_recovery(monitor, 0);
    size_t early = 0;
    for (int i = 0; i < SAMPLES; i++) {
        Sample sample = {.serial = i, .start = i * MILLISECOND, .end = i * MILLISECOND + 1000};
        monitor_begin(monitor, 0, i, sample.start, sample.start);
        assert_false(monitor_finish(monitor, 0, &sample, sample.end));
        if (i % 10 == 0)
            monitor_tick(monitor, sample.end);
        monitor_digest(monitor);
        if (i == SAMPLES / 10)
            early = memory_in_use();
    }
    assert_near(memory_in_use(), early, 64 * 1024);
    monitor_free(monitor);
}

static void no_calls_in_no_time_show_nothing(void **state G_GNUC_UNUSED)
{
    g_autoptr(Experiment) experiment = experiment_require(
        "name: a\nprobes: {out: {calls: {target: {cgroup: shop}, peer: '127.0.0.1:9'}}}\n"
        "steps: {run: 'true', settle: 5s, expect: out.count == 0}",
        NULL);
    for (Duration length = 0; length <= SECOND; length += SECOND) {
        Span *span = span_new(experiment->conditions->pdata[0], 0, HOUR, HOUR + length, false);
        assert_int_equal(span_judge(span).outcome, length ? CHECK_HELD : CHECK_UNKNOWN);
        span_free(span);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_sliding_percentile_agrees_with_sorting),
        cmocka_unit_test(a_value_must_hold_at_each_sample_or_on_average_over_a_window),
        cmocka_unit_test(an_abort_rule_takes_the_latest_value_and_trips_on_none),
        cmocka_unit_test(memory_stays_flat),
        cmocka_unit_test(no_calls_in_no_time_show_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
