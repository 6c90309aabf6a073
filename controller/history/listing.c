/* Finds runs, and sums them up. */
#include "common/protocol.h"
#include "common/suggest.h"
#include "common/units.h"
#include "controller/history/database.h"
#include "controller/sets.h"

#define INTERRUPTED_REASON "Its controller was killed, or could not store the end of the run."

static const char *const history_verdicts[] = {"passed",      "failed",       "aborted", "refused",
                                               "invalid",     "inconclusive", "error",   "running",
                                               "interrupted", "missed",       NULL};

json_t *summary_read(History *history, const json_t *values)
{
    json_t *summary =
        database_row(history,
                     "SELECT id, name, started, elapsed, " SQL_VERDICT " AS verdict, reason, user,"
                     " origin, phase, recovery_time, faults, hosts, waiting"
                     " FROM runs WHERE number = :number",
                     values);
    if (g_str_equal(message_text(summary, "verdict"), "interrupted")) {
        json_object_set_new(summary, "reason", json_string(INTERRUPTED_REASON));
        json_object_set_new(summary, "waiting", json_array());
    }
    return summary;
}

json_t *run_resolve(History *history, const char *run)
{
    g_autoptr(json_t) values = json_pack("{so}", "run", json_text(run));
    g_autoptr(json_t) found =
        database_rows(history,
                      g_str_equal(run, "last")
                          ? "SELECT number, id, started FROM runs WHERE verdict != 'missed'"
                            " ORDER BY started DESC, id DESC LIMIT 1"
                          : "SELECT number, id, started FROM runs WHERE :run != '' AND id >= :run"
                            " AND id < :run || char(0x10ffff) ORDER BY id, number DESC LIMIT 2",
                      values);
    json_t *first = json_array_get(found, 0);
    if (history->failure)
        return NULL;
    if (first && (json_array_size(found) == 1 || g_str_equal(message_text(first, "id"), run)))
        return json_incref(first);
    g_set_error(&history->failure, SQUALL_ERROR, ERROR_REFUSED,
                first ? "more than one run in the history begins with '%s'"
                      : "the history has no run '%s'; `squall history` lists them",
                run);
    return NULL;
}

static void filter_check(History *history, const HistoryFilter *filter)
{
    if (history->failure || !filter->verdict || g_strv_contains(history_verdicts, filter->verdict))
        return;
    g_autofree char *hint = suggest_name(filter->verdict, history_verdicts);
    g_set_error(&history->failure, SQUALL_ERROR, ERROR_INVALID, "unknown verdict '%s'%s",
                filter->verdict, hint);
}

sqlite3_stmt *runs_select(History *history, const char *columns, const HistoryFilter *filter)
{
    filter_check(history, filter);
    g_autoptr(json_t) values =
        filter->before ? run_resolve(history, filter->before) : json_object();
    const struct {
        const char *key;
        json_t *value;
        const char *test;
    } terms[] = {
        {"since", filter->since != 0 ? json_real(filter->since) : NULL, "started >= :since"},
        {"until", filter->until != 0 ? json_real(filter->until) : NULL, "started < :until"},
        {"before", filter->before ? json_true() : NULL, "(started, id) < (:started, :id)"},
        {"name", filter->name ? json_text(filter->name) : NULL, "name = :name"},
        {"user", filter->user ? json_text(filter->user) : NULL, "user = :user"},
        {"verdict", filter->verdict ? json_text(filter->verdict) : NULL, SQL_VERDICT " = :verdict"},
        {"fault", filter->fault ? json_sprintf("\"%s\"", filter->fault) ?: json_null() : NULL,
         "instr(faults, :fault)"},
        {"host", filter->host ? json_text(filter->host) : NULL,
         "+number IN (SELECT run FROM places WHERE host = :host)"},
    };
    g_autoptr(GString) sql = g_string_new(NULL);
    g_string_printf(sql, "SELECT %s FROM runs INDEXED BY runs_by_time WHERE true", columns);
    for (size_t i = 0; i < G_N_ELEMENTS(terms); i++)
        if (json_object_set_new(values, terms[i].key, terms[i].value) == 0)
            g_string_append_printf(sql, " AND %s", terms[i].test);
    g_string_append(sql, " ORDER BY started DESC, id DESC");
    return database_prepare(history, sql->str, values);
}

static json_t *summaries_read(History *history, const HistoryFilter *filter)
{
    g_autoptr(sqlite3_stmt) runs = runs_select(history, "number", filter);
    json_t *summaries = json_array();
    for (int64_t count = 0;
         (filter->limit <= 0 || count < filter->limit) && database_step(history, runs); count++) {
        g_autoptr(json_t) values = json_pack("{so}", "number", database_column(runs, 0));
        json_t *summary = summary_read(history, values);
        g_autoptr(json_t) setup =
            filter->hides_sets
                ? database_row(history, "SELECT sets FROM setups WHERE run = :number", values)
                : NULL;
        sets_hide_in_run(json_object_get(setup, "sets"), summary);
        json_array_append_new(summaries, summary);
    }
    return summaries;
}

json_t *history_list(History *history, const HistoryFilter *filter, GError **error)
{
    database_begin(history, false);
    return database_end_with(history, summaries_read(history, filter), error);
}

bool history_parse_time(const char *text, bool end_of_day, double *seconds, GError **error)
{
    double ago = 0;
    if (units_parse(UNIT_DURATION, text, &ago, NULL)) {
        *seconds = history_now() - ago / SECOND;
        return true;
    }
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    bool day = g_regex_match_simple("^\\d{4}-\\d\\d-\\d\\d$", valid, 0, 0);
    g_autoptr(GRegex) minute = g_regex_new("^[-\\d]{10}[T ]\\d\\d:\\d\\d(?!:)", 0, 0, NULL);
    g_autofree char *whole = day ? g_strconcat(text, "T00:00:00", NULL)
                                 : g_regex_replace(minute, valid, -1, 0, "\\0:00", 0, NULL);
    g_autoptr(GTimeZone) zone = g_time_zone_new_local();
    g_autoptr(GDateTime) start = g_date_time_new_from_iso8601(whole, zone);
    g_autoptr(GDateTime) time = start ? g_date_time_add_days(start, day && end_of_day) : NULL;
    if (!time)
        return raise_error(error, ERROR_INVALID,
                           "'%s' is not a time; write how long ago, as 7d, or a date, as "
                           "2026-03-31 or '2026-03-31 14:00'",
                           text);
    *seconds = (double)g_date_time_to_unix(time) ?: -1; /* 0 would be no bound */
    return true;
}
