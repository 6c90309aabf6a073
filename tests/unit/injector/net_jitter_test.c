#include "lab.h"

#include <math.h>

#include "injector/net/jitter.h"

static double value_at(const __s16 table[QUANTILES], int index)
{
    return (double)table[index] / QUANTILE_SCALE;
}

static void each_table_rises_and_has_its_mean_and_spread(G_GNUC_UNUSED void **state)
{
    __s16 tables[DISTRIBUTIONS][QUANTILES];
    jitter_tabulate(tables);
    for (int shape = 0; shape < DISTRIBUTIONS; shape++) {
        double mean = 0, variance = 0;
        for (int index = 0; index < QUANTILES; index++) {
            assert_true(index == 0 || tables[shape][index - 1] <= tables[shape][index]);
            mean += value_at(tables[shape], index) / QUANTILES;
            variance += pow(value_at(tables[shape], index), 2) / QUANTILES;
        }
        assert_float_equal(mean, 0, 0.001);
        assert_float_equal(variance, shape == DISTRIBUTION_UNIFORM ? 1.0 / 3 : 1, 0.002);
    }
}

static void the_uniform_and_normal_tables_follow_their_laws(G_GNUC_UNUSED void **state)
{
    __s16 tables[DISTRIBUTIONS][QUANTILES];
    jitter_tabulate(tables);
    for (int index = 0; index < QUANTILES; index++) {
        double share = (index + 0.5) / QUANTILES;
        double normal = value_at(tables[DISTRIBUTION_NORMAL], index);
        assert_float_equal(value_at(tables[DISTRIBUTION_UNIFORM], index), 2 * share - 1, 0.001);
        assert_float_equal(erfc(-normal / M_SQRT2) / 2, share, 0.001);
    }
}

/* With a shape of 3, the excess over the least value is 1, 3 and 7 where 1/8, 1/64 and 1/512 are
 * left. */
static void the_pareto_table_has_a_floor_and_a_long_tail(G_GNUC_UNUSED void **state)
{
    __s16 tables[DISTRIBUTIONS][QUANTILES];
    jitter_tabulate(tables);
    const __s16 *table = tables[DISTRIBUTION_PARETO];
    double floor = value_at(table, 0);
    double unit = value_at(table, QUANTILES - QUANTILES / 8) - floor;
    assert_true(floor > -0.7);
    assert_float_equal((value_at(table, QUANTILES - QUANTILES / 64) - floor) / unit, 3, 0.1);
    assert_true((value_at(table, QUANTILES - QUANTILES / 512) - floor) / unit > 7);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_table_rises_and_has_its_mean_and_spread),
        cmocka_unit_test(the_uniform_and_normal_tables_follow_their_laws),
        cmocka_unit_test(the_pareto_table_has_a_floor_and_a_long_tail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
