/* Reads all that is stored of one run. */
#include <math.h>

#include "common/protocol.h"
#include "controller/history/database.h"
#include "controller/history/writing.h"

#define JUDGED "verdict IN ('passed', 'failed', 'aborted', 'inconclusive')"

GArray *points_collect(History *history, sqlite3_stmt *rows)
{
    GArray *points = g_array_new(false, false, sizeof(Point));
    while (database_step(history, rows)) {
        Point point = {(unsigned)sqlite3_column_int(rows, FIGURE_COUNT),
                       .at = sqlite3_column_double(rows, FIGURE_COUNT + 1)};
        for (int i = 0; i < FIGURE_COUNT; i++)
            point.figures[i] =
                sqlite3_column_type(rows, i) == SQLITE_NULL ? NAN : sqlite3_column_double(rows, i);
        g_array_append_val(points, point);
    }
    return points;
}

static GArray *points_read(History *history, const json_t *values)
{
    g_autoptr(sqlite3_stmt) rows = database_prepare(
        history, SQL_POINTS " WHERE run = :number AND at > :after ORDER BY at", values);
    return points_collect(history, rows);
}

static json_t *timeline_read(History *history, const json_t *values)
{
    json_t *timeline = database_rows(history,
                                     "SELECT at, kind, text, user FROM timeline"
                                     " WHERE run = :number AND at > :after ORDER BY at, rowid",
                                     values);
    for (size_t i = 0; i < json_array_size(timeline); i++)
        if (json_is_null(json_object_get(json_array_get(timeline, i), "user")))
            json_object_del(json_array_get(timeline, i), "user");
    return timeline;
}

void dossier_complete(json_t *dossier, json_t *timeline, const GArray *points)
{
    json_object_set_new(dossier, "version", json_integer(DOSSIER_VERSION));
    json_object_set_new(dossier, "timeline", timeline);
    if (points)
        json_object_set_new(dossier, "series",
                            series_from_points(json_object_get(dossier, "probes"), points));
    json_object_del(dossier, "probes");
    json_object_del(dossier, "reach");
}

bool run_check_whole(History *history, const json_t *run)
{
    if (!history->failure && !json_is_object(json_object_get(run, "result")))
        g_set_error(&history->failure, SQUALL_ERROR, ERROR_FAILED,
                    "what the history %s has of run %s is damaged; restore the file from a copy",
                    history->path, message_text(run, "id"));
    return !history->failure;
}

/* `run` has its `number`. */
static json_t *dossier_read(History *history, json_t *run, double after, bool with_series)
{
    json_object_set_new(run, "after", json_real(after < 0 ? -G_MAXDOUBLE : after));
    json_t *dossier = summary_read(history, run);
    g_autoptr(json_t) rest =
        database_row(history,
                     "SELECT description, controller, path, seed, sets, files, thresholds, probes,"
                     " result FROM setups JOIN results USING (run) WHERE run = :number",
                     run);
    json_object_update(dossier, rest);
    run_check_whole(history, dossier);
    g_autoptr(GArray) points = with_series ? points_read(history, run) : NULL;
    dossier_complete(dossier, timeline_read(history, run), points);
    return dossier;
}

json_t *history_dossier(History *history, const char *run, double after, GError **error)
{
    database_begin(history, false);
    g_autoptr(json_t) found = run_resolve(history, run);
    return database_end_with(history, found ? dossier_read(history, found, after, true) : NULL,
                             error);
}

json_t *history_previous(History *history, const json_t *dossier, GError **error)
{
    g_autoptr(json_t) values =
        json_pack("{so sf}", "name", json_text(message_text(dossier, "name")), "before",
                  json_number_value(json_object_get(dossier, "started")));
    database_begin(history, false);
    g_autoptr(json_t) found =
        database_row(history,
                     "SELECT number FROM runs INDEXED BY runs_by_name WHERE name = :name"
                     " AND started < :before AND " JUDGED " ORDER BY started DESC LIMIT 1",
                     values);
    return database_end_with(history, found ? dossier_read(history, found, -1, false) : json_null(),
                             error);
}
