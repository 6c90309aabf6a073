/* The `--set` flags of a run, as a JSON array of "NAME=VALUE", and how their values are kept from
 * those who get only news of it. A value that is long, or is named like a secret, is hidden: it
 * reads `${NAME}` instead. */
#pragma once

#include <jansson.h>

char *sets_hide(const json_t *sets, const char *text);

/* Changes the prose of a dossier, a summary or a result in place, so it must share no part with
 * another. Its own `name` stays, since runs are found by that. */
void sets_hide_in_run(const json_t *sets, json_t *run);
