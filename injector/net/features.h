/* What this kernel can do, found by trying it in a namespace that nothing else uses. */
#pragma once

#include "common/error.h"

typedef enum {
    FEATURE_FILTERS = 1 << 0,
    FEATURE_TAP = 1 << 1,
    FEATURE_VETH = 1 << 2,
    FEATURE_TBF = 1 << 3,
    FEATURE_NETEM = 1 << 4,
    FEATURE_TCX = 1 << 5,
} Feature;

typedef unsigned Features;

/* `stub` is any tc program. */
bool features_probe(Features *features, int stub, GError **error);

/* ERROR_REFUSED, with the remedy, for the first that is needed and missing. */
bool features_require(Features present, Features needed, GError **error);
