/* The scheduler, over a kind whose requests end only when the test says so. */
#include "probes/methods.h"
#include "tests/unit/probes/recorder.h"

static void *silent_open(G_GNUC_UNUSED Loop *loop, const ProbeSpec *spec,
                         G_GNUC_UNUSED GError **error)
{
    return spec->settings;
}

static void *silent_begin(void *state, Request *request, G_GNUC_UNUSED const char **obstacle)
{
    g_queue_push_tail(state, request);
    return request;
}

static void silent_cancel(void *state, void *work)
{
    assert_true(g_queue_remove(state, work));
}

static void silent_close(void *state)
{
    assert_true(g_queue_is_empty(state));
}

static const ProbeMethods silent_methods = {
    .open = silent_open, .begin = silent_begin, .cancel = silent_cancel, .close = silent_close};
static const ProbeKind silent = {.methods = &silent_methods};

static void test_starts_do_not_wait_for_answers(G_GNUC_UNUSED void **state)
{
    GQueue pending = G_QUEUE_INIT;
    const ProbeSpec spec = {&silent, 100, SECOND, .settings = &pending};
    g_autoptr(Loop) loop = loop_new();
    g_autoptr(Recorder) recorder = recorder_new(loop, &spec);

    Sample sample = recorder_await(recorder, 0);
    assert_int_equal(sample.outcome, SAMPLE_FAILED);
    assert_string_equal(sample.detail, "timeout");
    assert_true(sample.end - sample.start >= SECOND);
    assert_true(recorder->starts->len > 50);
    for (unsigned i = 0; i < recorder->starts->len; i++)
        assert_int_equal(g_array_index(recorder->starts, Instant, i),
                         recorder->first + 10 * MILLISECOND * i);
}

static void test_time_counts_from_the_planned_start(G_GNUC_UNUSED void **state)
{
    GQueue pending = G_QUEUE_INIT;
    const ProbeSpec spec = {&silent, 1, 10 * SECOND, .settings = &pending};
    g_autoptr(Loop) loop = loop_new();
    g_autoptr(Recorder) recorder = recorder_new(loop, &spec);
    g_usleep(50000);
    event_base_loop(loop, EVLOOP_ONCE);
    request_finish(g_queue_pop_head(&pending), SAMPLE_OK, NULL);

    Sample sample = recorder_await(recorder, 0);
    assert_int_equal(sample.outcome, SAMPLE_OK);
    assert_int_equal(sample.start, recorder->first);
    assert_in_range(sample.lag, 50 * MILLISECOND, sample.end - sample.start);
}

static void test_a_stall_is_never_blamed_on_the_service(G_GNUC_UNUSED void **state)
{
    GQueue pending = G_QUEUE_INIT;
    const ProbeSpec spec = {&silent, 100, 400 * MILLISECOND, .settings = &pending};
    g_autoptr(Loop) loop = loop_new();
    g_autoptr(Recorder) recorder = recorder_new(loop, &spec);
    while (pending.length < 2)
        event_base_loop(loop, EVLOOP_ONCE);
    unsigned before = pending.length;

    g_usleep(600000);
    Instant resumed = clock_now();
    request_finish(g_queue_pop_head(&pending), SAMPLE_OK, NULL); /* it came, but when? */
    for (unsigned i = 0; i <= before; i++) {
        Sample sample = recorder_await(recorder, i);
        assert_int_equal(sample.outcome, SAMPLE_MISSING);
        assert_non_null(strstr(sample.detail, "schedule"));
    }
    /* What was due meanwhile is not sent in a burst. */
    assert_true(recorder_await(recorder, before + 1).start >= resumed);
}

static void test_outstanding_requests_are_bounded(G_GNUC_UNUSED void **state)
{
    GQueue pending = G_QUEUE_INIT;
    const ProbeSpec spec = {&silent, 100000, MINUTE, .settings = &pending};
    g_autoptr(Loop) loop = loop_new();
    g_autoptr(Recorder) recorder = recorder_new(loop, &spec);

    Sample sample = recorder_await(recorder, 0);
    assert_int_equal(sample.outcome, SAMPLE_MISSING);
    assert_int_equal(sample.serial, PROBE_MAX_OUTSTANDING);
    assert_int_equal(pending.length, PROBE_MAX_OUTSTANDING);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_starts_do_not_wait_for_answers),
        cmocka_unit_test(test_time_counts_from_the_planned_start),
        cmocka_unit_test(test_a_stall_is_never_blamed_on_the_service),
        cmocka_unit_test(test_outstanding_requests_are_bounded),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
