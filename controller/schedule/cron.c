#include "controller/schedule/cron.h"

#include "common/blackout.h"

#define DAY_MINUTES (DAY_SECONDS / 60)

/* The 29th of February can take 40 years to fall on the same day of the week again. */
#define SEARCH_DAYS (41 * INT64_C(366))

typedef struct {
    const char *title;
    int lowest, highest;
    int cycle;                /* how many different values there are */
    const char *const *names; /* from `lowest` on */
} Scale;

static const char *const month_names[] = {"january",   "february", "march",    "april",
                                          "may",       "june",     "july",     "august",
                                          "september", "october",  "november", "december"};
static const char *const day_names[] = {"sunday",   "monday", "tuesday", "wednesday",
                                        "thursday", "friday", "saturday"};
static const Scale scales[CRON_FIELDS] = {
    {"minute", 0, 59, 60, NULL},
    {"hour", 0, 23, 24, NULL},
    {"day of the month", 1, 31, 31, NULL},
    {"month", 1, 12, 12, month_names},
    {"day of the week", 0, 7, 7, day_names},
};

static bool value_read(const Scale *scale, const char *text, int *value, GError **error)
{
    for (int i = 0; scale->names && strlen(text) >= 3 && i < scale->cycle; i++)
        if (g_str_has_prefix(scale->names[i], text)) {
            *value = scale->lowest + i;
            return true;
        }
    guint64 number = 0;
    if (!g_ascii_string_to_unsigned(text, 10, scale->lowest, scale->highest, &number, NULL))
        return raise_error(error, ERROR_INVALID, "the %s is from %d to %d%s, and not '%.20s'",
                           scale->title, scale->lowest, scale->highest,
                           scale->names ? " or a name" : "", text);
    *value = (int)number;
    return true;
}

/* Ends `text` at the first `mark`, and returns what follows; or NULL. */
static char *text_cut(char *text, char mark)
{
    char *at = strchr(text, mark);
    if (at)
        *at++ = '\0';
    return at;
}

/* A star, a value or a range, perhaps with a step. A range may wrap around, as fri-mon does. */
static bool item_read(const Scale *scale, char *item, uint64_t *allowed, GError **error)
{
    const char *step_text = text_cut(item, '/'), *end = text_cut(item, '-');
    int from = scale->lowest, to = scale->highest;
    guint64 step = 1;
    if (step_text && !g_ascii_string_to_unsigned(step_text, 10, 1, scale->cycle, &step, NULL))
        return raise_error(error, ERROR_INVALID, "a step of the %s is from 1 to %d, not '%.20s'",
                           scale->title, scale->cycle, step_text);
    if (end || !g_str_equal(item, "*")) {
        if (!value_read(scale, item, &from, error) || (end && !value_read(scale, end, &to, error)))
            return false;
        to = end || step_text ? to : from;
    }
    to += to < from ? scale->cycle : 0;
    for (int value = from; value <= to; value += (int)step)
        *allowed |= UINT64_C(1) << (scale->lowest + (value - scale->lowest) % scale->cycle);
    return true;
}

static bool field_read(const Scale *scale, const char *text, uint64_t *allowed, GError **error)
{
    g_auto(GStrv) items = g_strsplit(text, ",", -1);
    for (char **item = items; *item; item++)
        if (!item_read(scale, *item, allowed, error))
            return false;
    return true;
}

static const char *nickname_expand(const char *line)
{
    static const char *const nicknames[][2] = {
        {"@hourly", "0 * * * *"},   {"@daily", "0 0 * * *"},   {"@midnight", "0 0 * * *"},
        {"@weekly", "0 0 * * 0"},   {"@monthly", "0 0 1 * *"}, {"@yearly", "0 0 1 1 *"},
        {"@annually", "0 0 1 1 *"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(nicknames); i++)
        if (g_str_equal(line, nicknames[i][0]))
            return nicknames[i][1];
    return line;
}

bool cron_parse(Cron *cron, const Node *node, GError **error)
{
    if (!node_scalar(node, error))
        return false;
    g_autofree char *line = g_ascii_strdown(node->text, -1);
    g_auto(GStrv) fields = g_regex_split_simple("\\s+", nickname_expand(g_strstrip(line)), 0, 0);
    if (g_strv_length(fields) != CRON_FIELDS)
        return node_fail(error, node,
                         "expected five fields (minute, hour, day of the month, month and day of "
                         "the week), or @hourly, @daily, @weekly, @monthly or @yearly");
    *cron = (Cron){.either_day = *fields[CRON_DAY] != '*' && *fields[CRON_WEEKDAY] != '*'};
    for (int i = 0; i < CRON_FIELDS; i++)
        if (!field_read(&scales[i], fields[i], &cron->allowed[i], error))
            return node_locate(error, node);
    return cron_next(cron, 0) != NEVER ||
           node_fail(error, node, "this would never run: none of its months has such a day");
}

static bool cron_allows(const Cron *cron, CronField field, int64_t value)
{
    return cron->allowed[field] >> value & 1;
}

static bool cron_allows_day(const Cron *cron, int64_t day)
{
    struct tm date;
    if (!gmtime_r(&(time_t){day * DAY_SECONDS}, &date))
        return false;
    bool by_date = cron_allows(cron, CRON_DAY, date.tm_mday);
    bool by_week = cron_allows(cron, CRON_WEEKDAY, date.tm_wday);
    return cron_allows(cron, CRON_MONTH, date.tm_mon + 1) &&
           (cron->either_day ? by_date || by_week : by_date && by_week);
}

int64_t cron_next(const Cron *cron, int64_t after)
{
    int64_t start = MAX(after, 0) / 60 + 1, today = start / DAY_MINUTES;
    for (int64_t day = today; day < today + SEARCH_DAYS; day++) {
        if (!cron_allows_day(cron, day))
            continue;
        for (int64_t minute = day == today ? start % DAY_MINUTES : 0; minute < DAY_MINUTES;) {
            bool in_hour = cron_allows(cron, CRON_HOUR, minute / 60);
            if (in_hour && cron_allows(cron, CRON_MINUTE, minute % 60))
                return day * DAY_SECONDS + minute * 60;
            minute += in_hour ? 1 : 60 - minute % 60;
        }
    }
    return NEVER;
}
