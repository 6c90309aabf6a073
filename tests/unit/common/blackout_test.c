#include "common/policy.h"
#include "tests/unit/common/support.h"

static GPtrArray *policies_with(const char *window, GError **error)
{
    g_autofree char *text = g_strdup_printf("blackout: \"%s\"", window);
    g_autoptr(Node) node = yaml_parse(text);
    Policy *policy = policy_from_node(node, "f.yaml", error);
    if (!policy)
        return NULL;
    GPtrArray *policies = policies_new();
    g_ptr_array_add(policies, policy);
    return policies;
}

static int64_t moment(const char *text)
{
    g_autofree char *whole = g_strconcat(text, ":00Z", NULL);
    g_autoptr(GDateTime) time = g_date_time_new_from_iso8601(whole, NULL);
    return g_date_time_to_unix(time);
}

/* 2031-01-03 is a Friday. Berlin's clocks skip an hour on 2031-03-30 and repeat one on 2031-10-26.
 */
TEST(each_window_begins_and_ends_to_the_second)
{
    static const struct {
        const char *window, *from, *to;
    } cases[] = {
        {"Fri 16:00 to Mon 08:00 UTC", "2031-01-03T16:00", "2031-01-06T08:00"},
        {"from friday 4pm until MONDAY 8:00 am (utc)", "2031-01-03T16:00", "2031-01-06T08:00"},
        {"Fri 16:00 \xe2\x80\x93 Sun Europe/Berlin", "2031-01-03T15:00", "2031-01-05T23:00"},
        {"Mon 10:00 to Mon 08:00 UTC", "2031-01-06T10:00", "2031-01-13T08:00"},
        {"Fri 22:00-06:00 in America/Los_Angeles", "2031-01-04T06:00", "2031-01-04T14:00"},
        {"Tues, Thursdays 12am-12pm UTC", "2031-01-02T00:00", "2031-01-02T12:00"},
        {"Sat-Sun UTC", "2031-01-04T00:00", "2031-01-06T00:00"},
        {"Sat and Sun Asia/Tokyo", "2031-01-03T15:00", "2031-01-05T15:00"},
        {"Sun-Tue Pacific/Kiritimati", "2031-01-04T10:00", "2031-01-07T10:00"},
        {"22:00-06:00 Europe/Berlin", "2031-07-01T20:00", "2031-07-02T04:00"},
        {"22:00-06:00 Europe/Berlin", "2031-03-29T21:00", "2031-03-30T04:00"},
        {"02:15-02:45 Europe/Berlin", "2031-03-30T00:15", "2031-03-30T01:45"},
        {"02:15-02:45 Europe/Berlin", "2031-10-26T00:15", "2031-10-26T01:45"},
        {"18:00-24:00 UTC", "2061-01-03T18:00", "2061-01-04T00:00"},
        {"2031-12-24 UTC", "2031-12-24T00:00", "2031-12-25T00:00"},
        {"2031-12-24 to 2031-12-26 Europe/Berlin", "2031-12-23T23:00", "2031-12-26T23:00"},
        {"2031-12-24T18:00:00..2032-01-02T08:00Z", "2031-12-24T18:00", "2032-01-02T08:00"},
        {"2031-12-31 22:00-02:00 UTC", "2031-12-31T22:00", "2032-01-01T02:00"},
    };
    g_setenv("TZ", "America/Lima", TRUE);
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GPtrArray) policies = policies_with(cases[i].window, NULL);
        int64_t from = moment(cases[i].from), to = moment(cases[i].to);
        if (!policies || !policies_admit_time(policies, from - 60, MINUTE, NULL) ||
            policies_admit_time(policies, from - 60, MINUTE + 1, NULL) ||
            policies_admit_time(policies, from, 0, NULL) ||
            policies_admit_time(policies, to - 1, 0, NULL) ||
            policies_admit_time(policies, from - 60, NEVER, NULL) ||
            !policies_admit_time(policies, to, 0, NULL))
            fail_msg("%s is not %s to %s", cases[i].window, cases[i].from, cases[i].to);
    }
}

TEST(a_refusal_says_when_the_window_ends)
{
    GError *error = NULL;
    g_autoptr(GPtrArray) policies = policies_with("Fri 16:00 to Mon 08:00 Europe/Berlin", NULL);
    assert_false(policies_admit_time(policies, moment("2031-01-04T12:00"), 0, &error));
    assert_error(&error, ERROR_REFUSED, "in f.yaml lasts until Mon 2031-01-06 08:00 CET");
    assert_false(policies_admit_time(policies, moment("2031-01-03T14:55"), HOUR, &error));
    assert_error(&error, ERROR_REFUSED, "begins in 5m");
}

TEST(a_window_that_is_unclear_is_an_error)
{
    static const Case cases[] = {
        {"Sat Europe/Berln", "unknown time zone 'Europe/Berln'"},
        {"Fri 16:00 to Mon 08:00", "end the window with its time zone"},
        {"Sat UTC+2", "unknown time zone"},
        {"Sat Europe", "unknown time zone"},
        {"Sat CEST", "unknown time zone"},
        {"Sat +02:00", "'+02:00' is not"},
        {"Fry 16:00 to Mon 08:00", "'Fry' is not"},
        {"25:00-06:00", "'25:00' is not"},
        {"9-17", "is not"},
        {"2031-02-30", "'2031-02-30' is not"},
        {"01/02/2031", "is not"},
        {"2031-12-26 to 2031-12-24", "does not end after"},
        {"09:00-09:00", "does not end after"},
        {"Mon-Fri 09:00", "expected a window"},
        {"Fri 16:00", "expected a window"},
        {"UTC", "expected a window"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        GError *error = NULL;
        assert_null(policies_with(cases[i].input, &error));
        assert_error(&error, ERROR_INVALID, cases[i].expected);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_window_begins_and_ends_to_the_second),
        cmocka_unit_test(a_refusal_says_when_the_window_ends),
        cmocka_unit_test(a_window_that_is_unclear_is_an_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
