/* The runs of the past, and those under way, in SQLite. All of this blocks, and one History is for
 * one thread at a time. docs/history.md describes a run's summary and its dossier. */
#pragma once

#include "common/cleanup.h"
#include "common/clock.h"
#include "common/error.h"

typedef struct History History;

/* In controller_directory(). One that only reads creates nothing, and is empty if there is none. */
History *history_open(bool writable, GError **error);
void history_close(History *history);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(History, history_close)

/* Seconds since 1970. */
static inline double history_now(void)
{
    return (double)g_get_real_time() / G_USEC_PER_SEC;
}

/* Reads how long ago, as `7d`, or a date, perhaps with a time and a zone. A bare date stands for
 * its start, or its end, in local time. Fails with ERROR_INVALID. */
bool history_parse_time(const char *text, bool end_of_day, double *seconds, GError **error);

/* Each member narrows, unless it is 0 or NULL. */
typedef struct {
    const char *name;
    const char *verdict; /* also "running", "interrupted" and "missed" */
    const char *host, *fault, *user;
    double since, until; /* seconds since 1970 */
    const char *before;  /* a run's id: for the next page */
    int64_t limit;
    bool hides_sets; /* narrows nothing: summaries are as sets_hide_in_run leaves them */
} HistoryFilter;

/* An array of summaries, the newest first. */
json_t *history_list(History *history, const HistoryFilter *filter, GError **error);

#define TREND_LENGTH 20

/* An array of {name, runs, verdicts: {VERDICT: count}, latest: [{id, started, verdict,
 * recovery_time}]}, with the experiment that ran last first. `latest` has up to TREND_LENGTH runs,
 * the oldest first. The filter's limit counts experiments. */
json_t *history_trends(History *history, const HistoryFilter *filter, GError **error);

/* `run` is an id, a prefix of only one, or "last". An unknown one is ERROR_REFUSED. Of the series
 * and the timeline it has only what lies after `after` seconds, unless that is negative. */
json_t *history_dossier(History *history, const char *run, double after, GError **error);

/* The dossier, without series, of the last run of the same name before this one that passed,
 * failed, was aborted or was inconclusive; else JSON null. */
json_t *history_previous(History *history, const json_t *dossier, GError **error);

/* Adds to the timeline of a run that is over, and returns its id. */
char *history_add_note(History *history, const char *run, const char *user, const char *text,
                       GError **error);

/* Records that a scheduled run did not take place. `due` is in seconds since 1970. */
bool history_add_missed(History *history, const char *name, const char *path, double due,
                        const char *reason, GError **error);
