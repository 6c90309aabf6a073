/* The distributions of jitter, as tables that the classifier draws from. */
#pragma once

#include "kernel/shared.h"

/* In parts of QUANTILE_SCALE, each with a mean of 0. The uniform one spans -1 to 1, and the others
 * have a standard deviation of 1. */
void jitter_tabulate(__s16 quantiles[DISTRIBUTIONS][QUANTILES]);
