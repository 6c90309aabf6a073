/* Which hosts said the same thing. */
#pragma once

#include "common/cleanup.h"

typedef struct Tally Tally;

Tally *tally_new(void);
void tally_free(Tally *tally);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Tally, tally_free)

/* Borrows its arguments. */
void tally_add(Tally *tally, const json_t *value, const char *host);

/* [{value, hosts}], in the order in which each value first came. */
json_t *tally_groups(const Tally *tally);
