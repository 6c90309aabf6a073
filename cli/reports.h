/* The files that `--report`, `--markdown` and `--junit` ask for. */
#pragma once

#include "cli/command.h"

/* Before a run: fails with ERROR_INVALID if one of them could not be written, or is asked of a dry
 * run. Changes nothing. */
bool reports_check(const Options *options, GError **error);

/* Writes as many as it can. Looks up the previous run only if a report needs it. */
bool reports_write(const Options *options, const json_t *dossier, GError **error);
