#include <math.h>
#include <stdlib.h>

#include "probes/histogram.h"
#include "tests/unit/probes/recorder.h"

enum { COUNT = 5000 };

static int compare(const void *left, const void *right)
{
    Duration a = *(const Duration *)left, b = *(const Duration *)right;
    return (a > b) - (a < b);
}

/* Spread evenly over the magnitudes from a nanosecond to a day. */
static void values_draw(Duration *values, guint32 seed)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(seed);
    for (int i = 0; i < COUNT; i++)
        values[i] = (Duration)pow(24.0 * HOUR, g_rand_double(random));
}

static void assert_holds(const Histogram *histogram, Duration *values, size_t count)
{
    qsort(values, count, sizeof *values, compare);
    assert_int_equal(histogram_at_rank(histogram, count + 1), 0);
    for (size_t i = 0; i < count; i++)
        assert_true(llabs(histogram_at_rank(histogram, i + 1) - values[i]) <= values[i] / 250);
}

static void test_every_rank_is_near(G_GNUC_UNUSED void **state)
{
    Duration values[COUNT];
    values_draw(values, 1);
    g_autoptr(Histogram) histogram = histogram_new();
    for (int i = 0; i < COUNT; i++)
        histogram_add(histogram, values[i]);
    assert_holds(histogram, values, COUNT);
}

static void test_removal_leaves_no_trace(G_GNUC_UNUSED void **state)
{
    Duration values[COUNT];
    values_draw(values, 2);
    g_autoptr(Histogram) histogram = histogram_new();
    for (int i = 0; i < COUNT; i++)
        histogram_add(histogram, values[i]);
    for (int i = 100; i < COUNT; i++)
        histogram_remove(histogram, values[i]);
    assert_holds(histogram, values, 100);
}

/* Half lie beside a power of two, where one row of the histogram meets the next. */
static Duration value_draw(GRand *random)
{
    if (g_rand_boolean(random))
        return (Duration)pow(24.0 * HOUR, g_rand_double(random));
    Duration power = INT64_C(1) << g_rand_int_range(random, 1, 47);
    return power + g_rand_int_range(random, -2, 3);
}

static void test_any_mix_of_changes_agrees_with_a_sorted_list(G_GNUC_UNUSED void **state)
{
    for (guint32 seed = 0; seed < 100; seed++) {
        g_autoptr(GRand) random = g_rand_new_with_seed(seed);
        g_autoptr(Histogram) histogram = histogram_new();
        Duration values[300];
        int count = 0;
        double growth = g_rand_double_range(random, 0.4, 0.9);
        for (size_t turn = 0; turn < G_N_ELEMENTS(values); turn++) {
            if (count == 0 || g_rand_double(random) < growth) {
                values[count] = value_draw(random);
                histogram_add(histogram, values[count++]);
            } else {
                int index = g_rand_int_range(random, 0, count);
                histogram_remove(histogram, values[index]);
                values[index] = values[--count];
            }
            if (turn % 10 == 0)
                assert_holds(histogram, values, (size_t)count);
        }
    }
}

static void test_extremes(G_GNUC_UNUSED void **state)
{
    g_autoptr(Histogram) histogram = histogram_new();
    assert_int_equal(histogram_at_rank(histogram, 1), 0);
    histogram_add(histogram, INT64_MIN);
    histogram_add(histogram, INT64_MAX);
    assert_int_equal(histogram_at_rank(histogram, 0), 0);
    assert_int_equal(histogram_at_rank(histogram, 1), 0);
    assert_true(histogram_at_rank(histogram, 2) > 24 * HOUR);
    assert_int_equal(histogram_at_rank(histogram, 3), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_every_rank_is_near),
        cmocka_unit_test(test_removal_leaves_no_trace),
        cmocka_unit_test(test_any_mix_of_changes_agrees_with_a_sorted_list),
        cmocka_unit_test(test_extremes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
