#include "controller/history/writing.h"

#include "common/protocol.h"
#include "controller/history/database.h"
#include "controller/run.h"

#define PRUNE_TIME (300 * MILLISECOND)
#define PRUNE_BATCH 20

/* The names of the hosts on which its steps were planned, as the keys of an object. */
static json_t *record_hosts(const json_t *record)
{
    const json_t *steps = json_object_get(json_object_get(record, "result"), "steps");
    json_t *hosts = json_object();
    for (size_t i = 0; i < json_array_size(steps); i++) {
        const json_t *names = json_object_get(json_array_get(steps, i), "hosts");
        for (size_t j = 0; j < json_array_size(names); j++)
            json_object_set(hosts, json_string_value(json_array_get(names, j)), json_true());
    }
    return hosts;
}

json_t *record_make(json_t *setup, json_t *state)
{
    json_t *record = json_copy(setup);
    json_object_update(record, state);
    g_autoptr(json_t) hosts = record_hosts(record);
    json_object_set_new(record, "hosts", json_integer((json_int_t)json_object_size(hosts)));
    return record;
}

static int64_t run_insert(History *history, json_t *record)
{
    g_autoptr(json_t) row =
        database_row(history,
                     "INSERT INTO runs (id, name, started, verdict, user, origin, faults) VALUES"
                     " (:id, :name, :started, :verdict, :user, :origin, :faults) RETURNING number",
                     record);
    json_object_update(record, row);
    database_run(history,
                 "INSERT INTO setups VALUES (:number, :description, :controller, :path, :sets,"
                 " :files, :thresholds, :probes)",
                 record);
    source_store(history, record);
    return message_integer(row, "number");
}

static void run_store_state(History *history, const json_t *record)
{
    database_run(history,
                 "UPDATE runs SET elapsed = :elapsed, verdict = :verdict, reason = :reason,"
                 " phase = :phase, recovery_time = :recovery_time, hosts = :hosts,"
                 " waiting = :waiting WHERE number = :number",
                 record);
    database_run(history,
                 "INSERT INTO results VALUES (:number, :seed, :result) ON CONFLICT DO UPDATE"
                 " SET seed = :seed, result = :result WHERE result != :result OR seed IS NOT :seed",
                 record);
    g_autoptr(json_t) places = json_pack("{sO? so}", "number", json_object_get(record, "number"),
                                         "hosts", record_hosts(record));
    database_run(history, "INSERT OR IGNORE INTO places SELECT :number, key FROM json_each(:hosts)",
                 places);
}

static void entries_insert(History *history, int64_t number, json_t *entries)
{
    g_autoptr(json_t) values =
        json_pack("{sI sO?}", "number", (json_int_t)number, "entries", entries);
    database_run(history,
                 "INSERT INTO timeline SELECT :number, json_extract(value, '$.at'),"
                 " json_extract(value, '$.kind'), json_extract(value, '$.text'),"
                 " json_extract(value, '$.user') FROM json_each(:entries)",
                 values);
}

/* SQLite stores NAN as NULL. */
static void points_insert(History *history, int64_t number, const GArray *points)
{
    g_autoptr(sqlite3_stmt) insert = database_prepare(
        history,
        "INSERT INTO points (" SQL_FIGURES ", run, probe, at) VALUES (?,?,?,?,?,?,?,?,?,?)", NULL);
    if (!insert)
        return;
    ARRAY_FOREACH (const Point, point, points) {
        for (int i = 0; i < FIGURE_COUNT; i++)
            sqlite3_bind_double(insert, i + 1, point->figures[i]);
        sqlite3_bind_int64(insert, FIGURE_COUNT + 1, number);
        sqlite3_bind_int64(insert, FIGURE_COUNT + 2, point->probe);
        sqlite3_bind_double(insert, FIGURE_COUNT + 3, point->at);
        database_step(history, insert);
    }
}

/* A file that has taken the place of its own may have another run of that number. */
static bool run_check_present(History *history, const json_t *record)
{
    g_autoptr(json_t) row =
        database_row(history, "SELECT id FROM runs WHERE number = :number AND id = :id", record);
    if (row || history->failure)
        return true;
    return raise_error(&history->failure, ERROR_FAILED, "the history %s was replaced",
                       history->path);
}

bool history_update(History *history, const Update *update, int64_t *number, GError **error)
{
    g_autoptr(json_t) record = json_copy(update->record);
    json_object_set_new(record, "number", json_integer(*number));
    database_begin(history, true);
    if (g_str_equal(message_text(record, "verdict"), "running"))
        liveness_claim(history, message_text(record, "id"));
    if (*number && !run_check_present(history, record))
        *number = 0;
    int64_t stored = *number ?: run_insert(history, record);
    run_store_state(history, record);
    entries_insert(history, stored, update->entries);
    if (update->thinned)
        database_run(history, "DELETE FROM points WHERE run = :number", record);
    points_insert(history, stored, update->points);
    if (!database_end(history, error))
        return false;
    *number = stored;
    return true;
}

bool history_prune(History *history, Duration keep_for, int64_t keep_runs, int64_t spared,
                   GError **error)
{
    if (keep_for == 0 && keep_runs == 0)
        return true;
    g_autoptr(json_t) values = json_pack("{sI sI si}", "spared", (json_int_t)spared, "kept",
                                         (json_int_t)keep_runs, "batch", PRUNE_BATCH);
    database_begin(history, true);
    g_autoptr(json_t) oldest_kept = database_row(
        history,
        "SELECT started FROM runs WHERE :kept > 0 ORDER BY started DESC LIMIT 1 OFFSET :kept - 1",
        values);
    double by_age = keep_for ? history_now() - (double)keep_for / SECOND : 0;
    double by_count = json_number_value(json_object_get(oldest_kept, "started"));
    json_object_set_new(values, "before", json_real(MAX(by_age, by_count)));
    Instant deadline = clock_now() + PRUNE_TIME;
    do
        database_run(history,
                     "DELETE FROM runs WHERE number IN (SELECT number FROM runs"
                     " WHERE started < :before AND verdict != 'running' AND number != :spared"
                     " ORDER BY started LIMIT :batch)",
                     values);
    while (!history->failure && sqlite3_changes(history->connection) > 0 && clock_now() < deadline);
    return database_end(history, error);
}

char *history_add_note(History *history, const char *run, const char *user, const char *text,
                       GError **error)
{
    database_begin(history, true);
    g_autoptr(json_t) found = run_resolve(history, run);
    double at = history_now() - json_number_value(json_object_get(found, "started"));
    g_autoptr(json_t) entries = json_pack("[{sf ss so so}]", "at", MAX(at, 0), "kind", "note",
                                          "text", json_text(text), "user", json_text(user));
    entries_insert(history, message_integer(found, "number"), entries);
    return database_end(history, error) ? g_strdup(message_text(found, "id")) : NULL;
}

bool history_add_missed(History *history, const char *name, const char *path, double due,
                        const char *reason, GError **error)
{
    g_autofree char *id = run_id_new();
    g_autoptr(json_t) record = json_pack(
        "{ss so sf sf ss so ss ss ss s[] si s[] so so? s[] s{} s[] s[] s{s[]}}", "id", id, "name",
        json_text(name), "started", due, "elapsed", 0.0, "verdict", "missed", "reason",
        json_text(reason), "user", "schedule", "origin", "schedule", "phase", "done", "faults",
        "hosts", 0, "waiting", "controller", json_text(g_get_host_name()), "path",
        path ? json_text(path) : NULL, "sets", "files", "thresholds", "probes", "result", "steps");
    return history_update(history, &(Update){.record = record}, &(int64_t){0}, error);
}
