/* All that `squall discover --out` writes: the experiments, and a worksheet that lists them. */
#pragma once

#include "controller/discover/vantage.h"

#define DRAFTS_WORKSHEET "fmea.csv"

/* An object that maps each file's name to its text, with the worksheet last. It is empty if the
 * findings have no dependency. */
json_t *drafts_make(const json_t *findings, const Vantage *vantage);

/* Fails with ERROR_REFUSED if it is already plain that drafts_write would. Changes nothing. */
bool drafts_check_folder(const char *folder, GError **error);

/* Makes the folder if need be, and writes every file or none. It replaces nothing. What it makes
 * belongs to the user who called sudo. */
bool drafts_write(json_t *drafts, const char *folder, GError **error);
