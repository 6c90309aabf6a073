/* The part of a dossier that may be shared, at a size that suits a report. */
#pragma once

#include "common/cleanup.h"
#include "common/units.h"

/* A dossier with no files, variables, plans or series. The value of a variable that is long, or is
 * named like a secret, reads `${NAME}` wherever it was quoted. Each step has `host_count` and
 * `spared_count`, and only some of its hosts: those with the fewest hits. JSON null for no dossier.
 */
json_t *dossier_extract(const json_t *dossier);

/* An array of the dossier's result, or NULL. */
const json_t *dossier_list(const json_t *dossier, const char *key);

/* Whether its result has a check of that phase with that outcome. */
bool dossier_has_check(const json_t *run, const char *phase, const char *outcome);

/* Why the run came out as it did, or how far it has come. */
const char *dossier_reason(const json_t *dossier);

/* When it started, in UTC. */
char *dossier_date(const json_t *dossier, const char *format);

/* The step's name, or else the phase. */
const char *check_where(const json_t *check);

/* A member that holds seconds, for people; empty if it is no number. */
UnitText seconds_text(const json_t *object, const char *key);

/* `item` is each element of an array, which may be NULL. */
#define JSON_FOREACH(item, array)                                                                  \
    for (const json_t *item, *item##_all = (array), *item##_once = item##_all; item##_once;        \
         item##_once = NULL)                                                                       \
        for (size_t item##_at = 0; ((item) = json_array_get(item##_all, item##_at)); item##_at++)
