#include "tests/unit/controller/support.h"

static Experiment *scheduled(const char *schedule, GError **error)
{
    g_autofree char *yaml =
        g_strdup_printf("name: drill\nschedule: %s\nsteps: [{wait: 1s}]\n", schedule);
    return error ? experiment_parse(yaml, NULL, error) : experiment_require(yaml, NULL);
}

static int64_t time_of(const char *text)
{
    g_autoptr(GDateTime) time = g_date_time_new_from_iso8601(text, NULL);
    return g_date_time_to_unix(time);
}

static void assert_times(const char *schedule, const char *from, const char *expected)
{
    g_autoptr(Experiment) experiment = scheduled(schedule, NULL);
    g_autoptr(GString) times = g_string_new(NULL);
    for (int64_t at = time_of(from); times->len < strlen(expected);) {
        at = timetable_next(experiment->schedule, "drill", at);
        g_autofree char *text = zone_format_time(timetable_zone(experiment->schedule), at);
        g_string_append_printf(times, "%s%s", times->len ? ", " : "", text);
    }
    assert_string_equal(times->str, expected);
}

static void cron_lines_are_read_as_usual(void **state G_GNUC_UNUSED)
{
    static const char *const cases[][2] = {
        {"'*/25 0 * * *'", "Wed 2031-01-01 00:25 UTC, Wed 2031-01-01 00:50 UTC, "
                           "Thu 2031-01-02 00:00 UTC"},
        {"' 05\t9-17/8  * * Thursday,FRI '", "Thu 2031-01-02 09:05 UTC, Thu 2031-01-02 17:05 UTC, "
                                             "Fri 2031-01-03 09:05 UTC"},
        {"0 0 * * 7", "Sun 2031-01-05 00:00 UTC, Sun 2031-01-12 00:00 UTC"},
        {"0 0 * * sat-mon", "Sat 2031-01-04 00:00 UTC, Sun 2031-01-05 00:00 UTC, "
                            "Mon 2031-01-06 00:00 UTC, Sat 2031-01-11 00:00 UTC"},
        {"0 0 13 * fri", "Fri 2031-01-03 00:00 UTC, Fri 2031-01-10 00:00 UTC, "
                         "Mon 2031-01-13 00:00 UTC"},
        {"0 0 */2 * fri", "Fri 2031-01-03 00:00 UTC, Fri 2031-01-17 00:00 UTC"},
        {"0 0 31 feb-apr *", "Mon 2031-03-31 00:00 UTC, Wed 2032-03-31 00:00 UTC"},
        {"0 0 29 2 *", "Sun 2032-02-29 00:00 UTC, Fri 2036-02-29 00:00 UTC"},
        {"{cron: '@daily', zone: Asia/Kathmandu}", "Thu 2031-01-02 00:00 +0545"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        assert_times(cases[i][0], "2031-01-01T00:00:00Z", cases[i][1]);
}

static void mistakes_are_named(void **state G_GNUC_UNUSED)
{
    static const char *const cases[][2] = {
        {"0 0 30 2 *", "would never run"},
        {"0 0 0 * * *", "expected five fields"},
        {"'@reboot'", "expected five fields"},
        {"''", "expected five fields"},
        {"60 * * * *", "the minute is from 0 to 59"},
        {"0 1,,2 * * *", "the hour is from"},
        {"'*/0 * * * *'", "a step of the minute"},
        {"'*/90 * * * *'", "a step of the minute"},
        {"0 0 * * ma", "or a name, and not 'ma'"},
        {"{cron: '@daily', zone: UTC+2}", "unknown time zone"},
        {"{cron: '@daily', zone: Europe/../Europe/Berlin}", "unknown time zone"},
        {"{cron: '@daily', random: Mon}", "exactly one of"},
        {"@daily", "quotes around a value that starts with @"},
        {"{cron: 0 9,17 * * *}", "quote a value that has a comma"},
        {"{zone: UTC}", "exactly one of"},
        {"{random: Mon, jitter: 1m}", "random already"},
        {"{random: Mon UTC, zone: UTC}", "has a time zone already"},
        {"{random: 2031-01-01}", "give days of the week"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GError) error = NULL;
        assert_null(scheduled(cases[i][0], &error));
        assert_contains(error->message, "test.yaml:2:");
        assert_contains(error->message, cases[i][1]);
    }
}

static void skipped_and_repeated_times_come_once(void **state G_GNUC_UNUSED)
{
    const char *nightly = "{cron: '30 2 * * *', zone: Europe/Berlin}";
    assert_times(nightly, "2031-03-29T12:00:00Z",
                 "Sun 2031-03-30 03:00 CEST, Mon 2031-03-31 02:30 CEST");
    assert_times(nightly, "2031-10-25T12:00:00Z",
                 "Sun 2031-10-26 02:30 CEST, Mon 2031-10-27 02:30 CET");
    assert_times(nightly, "2031-10-26T02:10:00+01:00", "Mon 2031-10-27 02:30 CET");
    assert_times("{cron: '0,30 2,3 * * *', zone: Europe/Berlin}", "2031-03-29T12:00:00Z",
                 "Sun 2031-03-30 03:00 CEST, Sun 2031-03-30 03:30 CEST, Mon 2031-03-31 02:00 CEST");
    assert_times("{cron: '15 2 * * *', zone: Australia/Lord_Howe}", "2031-10-04T00:00:00Z",
                 "Sun 2031-10-05 02:30 +11, Mon 2031-10-06 02:15 +11");
}

/* Also checks that each time is the same from wherever it is asked for. */
static GArray *times_list(const char *schedule, const char *name, int64_t from, int64_t days)
{
    g_autoptr(Experiment) experiment = scheduled(schedule, NULL);
    GArray *times = g_array_new(FALSE, FALSE, sizeof(int64_t));
    int64_t at = from, next;
    while ((next = timetable_next(experiment->schedule, name, at)) < from + days * DAY_SECONDS) {
        assert_int_equal(timetable_next(experiment->schedule, name, next - 1), next);
        assert_int_equal(timetable_next(experiment->schedule, name, (at + next) / 2), next);
        g_array_append_val(times, next);
        at = next;
    }
    return times;
}

static void a_random_time_comes_once_in_each_window(void **state G_GNUC_UNUSED)
{
    const char *schedule = "{random: Mon-Fri 09:00-17:00, zone: America/New_York}";
    int64_t monday = time_of("2031-01-06T00:00:00-05:00");
    g_autoptr(GArray) times = times_list(schedule, "one", monday, 364);
    g_autoptr(GArray) others = times_list(schedule, "other", monday, 364);
    g_autoptr(GTimeZone) zone = g_time_zone_new_identifier("America/New_York");
    assert_int_equal(times->len, 5 * 52);
    assert_memory_not_equal(times->data, others->data, sizeof(int64_t));
    unsigned hours = 0;
    for (unsigned i = 0; i < times->len; i++) {
        int64_t at = g_array_index(times, int64_t, i), reading = at + zone_offset(zone, at);
        assert_int_equal(reading / DAY_SECONDS - monday / DAY_SECONDS, i / 5 * 7 + i % 5);
        hours |= 1U << reading % DAY_SECONDS / HOUR_SECONDS;
    }
    assert_int_equal(hours, 0xffU << 9);
}

static void jitter_keeps_one_run_for_each_slot(void **state G_GNUC_UNUSED)
{
    static const struct {
        const char *schedule;
        int64_t spread;
    } cases[] = {{"{cron: '@hourly', jitter: 10m}", 600}, {"{cron: '@hourly', jitter: 9h}", 3600}};
    int64_t start = time_of("2031-01-06T00:00:00Z");
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GArray) times = times_list(cases[i].schedule, "drill", start, 5);
        assert_int_equal(times->len, 5 * 24);
        int64_t longest = 0;
        for (unsigned hour = 0; hour < times->len; hour++) {
            int64_t delay = g_array_index(times, int64_t, hour) - start - hour * HOUR_SECONDS;
            assert_in_range(delay, 0, cases[i].spread - 1);
            longest = MAX(longest, delay);
        }
        assert_true(longest > cases[i].spread * 9 / 10);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(cron_lines_are_read_as_usual),
        cmocka_unit_test(mistakes_are_named),
        cmocka_unit_test(skipped_and_repeated_times_come_once),
        cmocka_unit_test(a_random_time_comes_once_in_each_window),
        cmocka_unit_test(jitter_keeps_one_run_for_each_slot),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
