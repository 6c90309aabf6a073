/* The files that `squall fmea` writes: `--csv` and `--report`. */
#pragma once

#include "cli/command.h"
#include "controller/fmea/ranking.h"

/* `--csv -` */
static inline bool options_print_csv(const Options *options)
{
    return g_strcmp0(options->fmea.csv, "-") == 0;
}

/* Fails with ERROR_INVALID if one could not be written, or is a file that the ranking was read
 * from. Changes nothing. */
bool ranking_files_check(const Ranking *ranking, const Options *options, GError **error);
bool ranking_files_write(const Ranking *ranking, const Options *options, GError **error);
