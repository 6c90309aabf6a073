#include "injector/net/jitter.h"

#include <math.h>

/* The lowest whole shape with a finite variance, so the longest tail. */
#define PARETO_SHAPE 3.0

/* Within 0.001 of the normal quantile, by Newton's method from a logistic guess. */
static double normal_quantile(double share)
{
    double value = log(share / (1 - share)) / 2.4;
    for (int step = 0; step < 3; step++)
        value -= (erfc(-value / M_SQRT2) / 2 - share) * sqrt(2 * M_PI) * exp(value * value / 2);
    return value;
}

static double pareto_quantile(double share)
{
    return pow(1 - share, -1 / PARETO_SHAPE);
}

/* Scales by the table's own moments, since a table has less of a tail than the formula. */
static void table_fill(__s16 table[QUANTILES], double (*quantile)(double share))
{
    double values[QUANTILES];
    double mean = 0;
    double square = 0;
    for (int index = 0; index < QUANTILES; index++) {
        values[index] = quantile((index + 0.5) / QUANTILES);
        mean += values[index] / QUANTILES;
        square += values[index] * values[index] / QUANTILES;
    }
    double deviation = sqrt(square - mean * mean);
    for (int index = 0; index < QUANTILES; index++)
        table[index] = (__s16)lround((values[index] - mean) / deviation * QUANTILE_SCALE);
}

void jitter_tabulate(__s16 quantiles[DISTRIBUTIONS][QUANTILES])
{
    for (int index = 0; index < QUANTILES; index++)
        quantiles[DISTRIBUTION_UNIFORM][index] =
            (__s16)((2 * index + 1 - QUANTILES) * QUANTILE_SCALE / QUANTILES);
    table_fill(quantiles[DISTRIBUTION_NORMAL], normal_quantile);
    table_fill(quantiles[DISTRIBUTION_PARETO], pareto_quantile);
}
