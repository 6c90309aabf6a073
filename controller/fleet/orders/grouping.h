/* Which hosts said the same thing. */
#pragma once

#include "common/cleanup.h"

typedef struct Grouping Grouping;

Grouping *grouping_new(void);
void grouping_free(Grouping *grouping);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Grouping, grouping_free)

/* Borrows its arguments. */
void grouping_add(Grouping *grouping, const json_t *value, const char *host);

/* [{value, hosts}], in the order in which each value first came. */
json_t *grouping_list(const Grouping *grouping);
