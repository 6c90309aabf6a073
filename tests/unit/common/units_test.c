#include <math.h>

#include "common/units.h"
#include "tests/unit/common/support.h"

static double value_of(Unit unit, const char *text)
{
    g_autoptr(GError) error = NULL;
    double value = NAN;
    if (!units_parse(unit, text, &value, &error))
        fail_msg("%s", error->message);
    return value;
}

TEST(reads_what_people_type)
{
    static const struct {
        Unit unit;
        const char *text;
        double value;
    } cases[] = {
        {UNIT_DURATION, "300ms", 3e8},
        {UNIT_DURATION, " 300 ms ", 3e8},
        {UNIT_DURATION, "300\u00a0ms", 3e8},
        {UNIT_DURATION, "1m30s", 9e10},
        {UNIT_DURATION, "1 min 30 sec", 9e10},
        {UNIT_DURATION, ".5s", 5e8},
        {UNIT_DURATION, "5us", 5e3},
        {UNIT_DURATION, "5\u00b5s", 5e3},
        {UNIT_DURATION, "5\u03bcs", 5e3},
        {UNIT_DURATION, "1.1h", 3.96e12},
        {UNIT_SHARE, "25 %", 0.25},
        {UNIT_SHARE, "99.9%", 999.0 / 1000},
        {UNIT_SHARE, "100%", 1},
        {UNIT_SHARE, "57%", 57.0 / 100},
        {UNIT_RATE, "200/s", 200},
        {UNIT_RATE, "120 / min", 2},
        {UNIT_BANDWIDTH, "10Mbit/s", 1.25e6},
        {UNIT_BANDWIDTH, "10Mbps", 1.25e6},
        {UNIT_BANDWIDTH, "1MB/s", 1e6},
        {UNIT_SIZE, "512MiB", 0x1p29},
        {UNIT_SIZE, "1.5 GB", 1.5e9},
        {UNIT_NUMBER, "-2.5e3", -2500},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        if (value_of(cases[i].unit, cases[i].text) != cases[i].value)
            fail_msg("%s is not %g", cases[i].text, cases[i].value);
}

TEST(refuses_with_the_cause)
{
    static const struct {
        Unit unit;
        const char *text, *cause;
    } cases[] = {
        {UNIT_SHARE, "0.25", "write 25% or 0.25%"},
        {UNIT_SHARE, "25", "write 25%"},
        {UNIT_SHARE, "101%", "the most is 100%"},
        {UNIT_DURATION, "300", "write 300ms or 300s"},
        {UNIT_DURATION, "1m30", "needs a unit"},
        {UNIT_DURATION, "30s1m", "largest first"},
        {UNIT_DURATION, "1m-30s", "not a duration"},
        {UNIT_DURATION, "5M", "not a duration"},
        {UNIT_DURATION, "-1s", "negative"},
        {UNIT_DURATION, "1,5s", "comma"},
        {UNIT_DURATION, "0x10s", "hexadecimal"},
        {UNIT_DURATION, "1e999s", "too large"},
        {UNIT_DURATION, "9999999999999h", "too large"},
        {UNIT_DURATION, "1s..2s", "range"},
        {UNIT_DURATION, "", "expected a duration"},
        {UNIT_DURATION, "1\033[2Js", "\\x1b"},
        {UNIT_NUMBER, "NaN", "finite"},
        {UNIT_NUMBER, "inf", "finite"},
        {UNIT_NUMBER, "1 000", "not a bare number"},
        {UNIT_NUMBER, "5s", "not a bare number"},
        {UNIT_RATE, "200", "write 200/s"},
        {UNIT_BANDWIDTH, "10mbps", "disagree on what '10mbps' means: write 10Mbit/s for bits or"},
        {UNIT_SIZE, "512M", "512MiB or 512MB"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        GError *error = NULL;
        double value = 7;
        assert_false(units_parse(cases[i].unit, cases[i].text, &value, &error));
        assert_error(&error, ERROR_INVALID, cases[i].cause);
        assert_true(value == 7);
    }
}

TEST(formats_for_people)
{
    assert_string_equal(duration_format(0).text, "0s");
    assert_string_equal(duration_format(12345678).text, "12.3ms");
    assert_string_equal(duration_format(SECOND - 1).text, "1s");
    assert_string_equal(duration_format(90 * SECOND).text, "1m30s");
    assert_string_equal(duration_format(15 * MINUTE).text, "15m");
    assert_string_equal(units_format(UNIT_SHARE, 0.99996).text, "99.996%");
    assert_string_equal(units_format(UNIT_SHARE, 0).text, "0%");
    assert_string_equal(units_format(UNIT_RATE, 12345.6).text, "12346/s");
    assert_string_equal(units_format(UNIT_RATE, 0).text, "0/s");
    assert_string_equal(units_format(UNIT_BANDWIDTH, 1.25e6).text, "10Mbit/s");
    assert_string_equal(units_format(UNIT_SIZE, 0x1p29).text, "512MiB");
    assert_string_equal(units_format_exact(UNIT_DURATION, 900.001e9).text, "15m0.001s");
}

TEST(what_is_formatted_reads_back)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (int i = 0; i < 6000; i++) {
        Unit unit = (Unit)(i % (UNIT_SIZE + 1));
        double value = unit == UNIT_SHARE      ? g_rand_double(random)
                       : unit == UNIT_DURATION ? round(pow(10, g_rand_double_range(random, 0, 16)))
                                               : round(pow(10, g_rand_double_range(random, 0, 11)));
        assert_true(fabs(value_of(unit, units_format(unit, value).text) / value - 1) < 0.01);
        assert_true(fabs(value_of(unit, units_format_exact(unit, value).text) / value - 1) < 1e-13);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_what_people_type),
        cmocka_unit_test(refuses_with_the_cause),
        cmocka_unit_test(formats_for_people),
        cmocka_unit_test(what_is_formatted_reads_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
