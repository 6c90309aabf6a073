#include <math.h>

#include "probes/output.h"
#include "tests/unit/probes/recorder.h"

static double number_of(const char *text)
{
    g_autoptr(GString) output = g_string_new(text);
    return output_last_number(output);
}

static void test_the_last_number_is_taken(G_GNUC_UNUSED void **state)
{
    static const struct {
        const char *text;
        double number;
    } cases[] = {{"7", 7},         {" 7\r\n\n", 7},    {"1 2\n-3.5\n", -3.5},
                 {"lag=1e3", 1e3}, {"clients:12", 12}, {"(integer) 0", 0}};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        assert_true(number_of(cases[i].text) == cases[i].number);
}

static void test_a_part_of_something_else_is_no_number(G_GNUC_UNUSED void **state)
{
    const char *const texts[] = {"",    "\n",    "none", "1,500",      "v2",   "12:30", "10.0.0.1",
                                 "5ms", "1e999", "nan",  "2024-01-02", "0x10", "-",     "3 jobs"};
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
        assert_true(isnan(number_of(texts[i])));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_last_number_is_taken),
        cmocka_unit_test(test_a_part_of_something_else_is_no_number),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
