/* What a `metrics` probe asks of a page: `sum(rate(name{label="text"}))`, or a part of that. */
#pragma once

#include "common/params.h"
#include "probes/metrics/labels.h"

typedef struct {
    char *name;
    GArray *matchers;    /* Label */
    GPtrArray *patterns; /* for each matcher: a Search, or NULL */
    bool sum, rate;
} Query;

extern const ParamType param_query; /* Query */

/* Whether a series of the query's name is wanted. Sets `unjudged` as search_matches does. */
bool query_selects(const Query *query, const GArray *labels, bool *unjudged);
