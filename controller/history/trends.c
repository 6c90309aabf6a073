/* The course of each experiment, from one pass over the index. */
#include "common/protocol.h"
#include "controller/history/database.h"

enum { COLUMN_NAME, COLUMN_VERDICT, COLUMN_ID, COLUMN_STARTED, COLUMN_RECOVERY };

static void count_raise(json_t *object, const char *key)
{
    json_t *count = json_object_get(object, key);
    if (count)
        json_integer_set(count, json_integer_value(count) + 1);
    else
        json_object_set_new(object, key, json_integer(1));
}

static void trend_add(json_t *trend, sqlite3_stmt *run)
{
    count_raise(json_object_get(trend, "verdicts"),
                (const char *)sqlite3_column_text(run, COLUMN_VERDICT) ?: "");
    json_t *latest = json_object_get(trend, "latest");
    if (json_array_size(latest) < TREND_LENGTH)
        json_array_insert_new(latest, 0,
                              json_pack("{so so so so}", "id", database_column(run, COLUMN_ID),
                                        "started", database_column(run, COLUMN_STARTED), "verdict",
                                        database_column(run, COLUMN_VERDICT), "recovery_time",
                                        database_column(run, COLUMN_RECOVERY)));
}

static void trend_total(json_t *trend)
{
    json_int_t total = 0;
    const char *verdict = NULL;
    const json_t *count = NULL;
    json_object_foreach (json_object_get(trend, "verdicts"), verdict, count)
        total += json_integer_value(count);
    json_object_set_new(trend, "runs", json_integer(total));
}

static json_t *trends_read(History *history, const HistoryFilter *filter)
{
    g_autoptr(sqlite3_stmt) runs =
        runs_select(history, "name, " SQL_VERDICT ", id, started, recovery_time", filter);
    g_autoptr(GHashTable) by_name = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    json_t *trends = json_array();
    while (database_step(history, runs)) {
        const char *name = (const char *)sqlite3_column_text(runs, COLUMN_NAME) ?: "";
        json_t *trend = g_hash_table_lookup(by_name, name);
        if (!trend && (filter->limit <= 0 || (int64_t)json_array_size(trends) < filter->limit)) {
            trend = json_pack("{so s{} s[]}", "name", json_text(name), "verdicts", "latest");
            json_array_append_new(trends, trend);
            g_hash_table_insert(by_name, g_strdup(name), trend);
        }
        if (trend)
            trend_add(trend, runs);
    }
    for (size_t i = 0; i < json_array_size(trends); i++)
        trend_total(json_array_get(trends, i));
    return trends;
}

json_t *history_trends(History *history, const HistoryFilter *filter, GError **error)
{
    database_begin(history, false);
    return database_end_with(history, trends_read(history, filter), error);
}
