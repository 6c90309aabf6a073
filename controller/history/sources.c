#include "controller/history/sources.h"

#include "common/protocol.h"
#include "controller/history/database.h"

struct SourceReader {
    History *history;
    sqlite3_stmt *runs;
    sqlite3_stmt *points;
};

char *source_sets_key(const json_t *sets)
{
    g_autoptr(json_t) values = json_object();
    for (size_t i = 0; i < json_array_size(sets); i++) {
        const char *set = json_string_value(json_array_get(sets, i)) ?: "";
        json_object_setn(values, set, strcspn(set, "="), json_array_get(sets, i));
    }
    return json_dumps(values, JSON_COMPACT | JSON_SORT_KEYS);
}

char *source_digest(const json_t *files)
{
    g_autoptr(GChecksum) checksum = g_checksum_new(G_CHECKSUM_SHA256);
    const char *path = NULL;
    const json_t *text = NULL;
    json_object_foreach ((json_t *)files, path, text)
        g_checksum_update(checksum, (const guchar *)(json_string_value(text) ?: ""),
                          (gssize)json_string_length(text) + 1);
    return g_strdup(g_checksum_get_string(checksum));
}

void source_store(History *history, const json_t *record)
{
    g_autofree char *file = realpath(message_text(record, "path"), NULL);
    if (!file)
        return;
    g_autofree char *sets = source_sets_key(json_object_get(record, "sets"));
    g_autofree char *digest = source_digest(json_object_get(record, "files"));
    g_autoptr(json_t) values =
        json_pack("{sO? ss ss ss}", "number", json_object_get(record, "number"), "sets", sets,
                  "reach", message_text(record, "reach"), "digest", digest);
    g_autoptr(sqlite3_stmt) insert =
        database_prepare(history,
                         "INSERT INTO sources (file, run, sets, reach, digest)"
                         " VALUES (:file, :number, :sets, :reach, :digest)",
                         values);
    if (insert) /* as it is: JSON would make two names that are not UTF-8 the same */
        sqlite3_bind_text(insert, 1, file, -1, SQLITE_TRANSIENT);
    database_step(history, insert);
}

SourceReader *source_reader_new(History *history)
{
    SourceReader *reader = g_new0(SourceReader, 1);
    reader->history = history;
    database_begin(history, false);
    reader->runs = database_prepare(
        history,
        "SELECT number, id, started, verdict, reason, digest, thresholds, probes, result"
        " FROM sources CROSS JOIN runs ON number = sources.run"
        " CROSS JOIN setups ON number = setups.run CROSS JOIN results ON number = results.run"
        " WHERE file = ? AND sources.sets = ? AND reach = ? ORDER BY sources.run DESC",
        NULL);
    reader->points = database_prepare(history, SQL_POINTS " WHERE run = ? ORDER BY at", NULL);
    return reader;
}

bool source_reader_finish(SourceReader *reader, GError **error)
{
    History *history = reader->history;
    sqlite3_finalize(reader->runs);
    sqlite3_finalize(reader->points);
    g_free(reader);
    return database_end(history, error);
}

json_t *source_reader_find(SourceReader *reader, const char *real_path, const json_t *sets,
                           const char *reach, bool (*accept)(const json_t *run))
{
    if (!reader->runs)
        return NULL;
    sqlite3_reset(reader->runs);
    sqlite3_bind_text(reader->runs, 1, real_path, -1, SQLITE_TRANSIENT);
    sqlite3_bind_text(reader->runs, 2, source_sets_key(sets), -1, free);
    sqlite3_bind_text(reader->runs, 3, reach, -1, SQLITE_TRANSIENT);
    while (database_step(reader->history, reader->runs)) {
        g_autoptr(json_t) run = database_current_row(reader->runs);
        if (run_check_whole(reader->history, run) && accept(run))
            return g_steal_pointer(&run);
    }
    return NULL;
}

GArray *source_reader_points(SourceReader *reader, const json_t *run)
{
    sqlite3_bind_int64(reader->points, 1, message_integer(run, "number"));
    return points_collect(reader->history, reader->points);
}
