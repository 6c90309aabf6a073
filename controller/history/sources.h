/* The runs of one experiment file. A name does not tell files apart, and nor does a path as it was
 * typed, so each run is also stored under its file's real path. */
#pragma once

#include "controller/history/history.h"
#include "controller/history/trace.h"

/* Both are compared as text. `sets` is an array of "NAME=VALUE": their order does not matter, but
 * that the last of a name wins. `files` is from experiment_files: only the texts matter. */
char *source_sets_key(const json_t *sets);
char *source_digest(const json_t *files);

/* Sees the history as it is at one moment, for any number of files. */
typedef struct SourceReader SourceReader;

SourceReader *source_reader_new(History *history);

/* Frees it, and hands over the first failure. */
bool source_reader_finish(SourceReader *reader, GError **error);

/* The newest run that `accept` takes, of those of the file at `real_path` that had just these
 * `sets` and this `reach`; or NULL. A run is {number, id, started, verdict, reason, digest,
 * thresholds, probes, result}. The verdict of one that was killed may still be `running`. */
json_t *source_reader_find(SourceReader *reader, const char *real_path, const json_t *sets,
                           const char *reach, bool (*accept)(const json_t *run));

/* That run's Point, in order of time. */
GArray *source_reader_points(SourceReader *reader, const json_t *run);
