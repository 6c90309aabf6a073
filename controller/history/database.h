/* The connection behind a History, for this folder's own use. Work is done between database_begin
 * and database_end. The first failure is kept, and turns every later call into nothing. */
#pragma once

#include <sqlite3.h>

#include "controller/history/history.h"

#define SCHEMA_VERSION 1
#define SCHEMA_APPLICATION 0x5351554c

/* A run's verdict in SQL, also if its death has not been written down yet. */
#define SQL_VERDICT "iif(verdict = 'running' AND is_dead(number), 'interrupted', verdict)"

/* The columns of `points`, in the order of Figure. */
#define SQL_FIGURES "rate, success, p50, p95, max, value, inflight"

struct History {
    char *path, *lock_path;
    bool writable;
    sqlite3 *connection;
    bool absent; /* there is no file yet, and the connection is to an empty one in memory */
    GError *failure;
    GHashTable *dead; /* the numbers of runs that are stored as running, and are not */
    int claim;        /* see liveness_claim; or -1 */
};

G_DEFINE_AUTOPTR_CLEANUP_FUNC(sqlite3_stmt, sqlite3_finalize)

extern const char schema_text[];

char *database_path(void);
History *history_open_at(const char *path, bool writable, GError **error);

void database_begin(History *history, bool writing);

/* Commits, or rolls back and hands over the failure. */
bool database_end(History *history, GError **error);

/* The same for one that has read `found`, which it takes. */
json_t *database_end_with(History *history, json_t *found, GError **error);

/* Binds each `:name` to that member of `values`: an array or object as its text, and one that is
 * missing as NULL. */
sqlite3_stmt *database_prepare(History *history, const char *sql, const json_t *values);

/* Whether there is another row. If not, the statement is ready to be used again. */
bool database_step(History *history, sqlite3_stmt *statement);

/* A column of the current row. One that is declared `JSON TEXT` is parsed. */
json_t *database_column(sqlite3_stmt *statement, int column);

/* That row as an object. */
json_t *database_current_row(sqlite3_stmt *statement);

/* An array with an object for each row; the first of those, or NULL; and neither. */
json_t *database_rows(History *history, const char *sql, const json_t *values);
json_t *database_row(History *history, const char *sql, const json_t *values);
void database_run(History *history, const char *sql, const json_t *values);

/* liveness.c */

/* Marks the run as alive, until the history is closed or the process ends. */
void liveness_claim(History *history, const char *id);

/* Fills `dead`. It must come before the transaction: a run that ends well in between has stored its
 * verdict by then, and so is never taken for interrupted. */
void liveness_survey(History *history);

/* dossier.c */

#define SQL_POINTS "SELECT " SQL_FIGURES ", probe, at FROM points"

/* The rows of such a statement: Point. */
GArray *points_collect(History *history, sqlite3_stmt *rows);

/* Whether the `result` of a run could be read. If not, that is a failure. */
bool run_check_whole(History *history, const json_t *run);

/* sources.c */

/* Notes the file of a run that has just been inserted, if it has one. */
void source_store(History *history, const json_t *record);

/* listing.c */

/* The summary of the run that has `number` in `values`. */
json_t *summary_read(History *history, const json_t *values);

/* {number, id, started} of the run that a user has named; or NULL, and a failure. */
json_t *run_resolve(History *history, const char *run);

/* The `columns` of the runs that pass the filter, the newest first, whatever its limit. */
sqlite3_stmt *runs_select(History *history, const char *columns, const HistoryFilter *filter);
