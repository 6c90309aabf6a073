/* The files that `--report`, `--markdown` and `--junit` ask for. */
#pragma once

#include "cli/command.h"

/* Before a run: fails with ERROR_INVALID if one of them could not be written, or is asked of a dry
 * run. Changes nothing. */
bool reports_check(const Options *options, GError **error);

/* Whether it is to be written to, and not replaced. */
bool path_is_stream(const char *path);

/* Writes one file, whole or not at all, and frees the text. */
bool report_save(const char *path, GString *taken, GError **error);

/* Writes as many as it can. Looks up the previous run only if a report needs it. */
bool reports_write(const Options *options, const json_t *dossier, GError **error);

/* These two replace what an earlier run left, which would pass for this one's. They do what they
 * can, and nothing for a dry run. The first is for a run that could not begin, and the second for
 * one that is about to: its JUnit file is an error until it ends. */
void reports_write_error(const Options *options, const char *name, const GError *error);
void reports_forestall(const Options *options, const char *name);
