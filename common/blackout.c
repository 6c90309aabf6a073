#include "common/blackout.h"

#include "common/text.h"

#define EVERY_DAY 0x7fU
#define THURSDAY 3 /* on which 1970 began */
#define JULIAN_1970 719163
#define MAX_TOKENS 32

/* A window's text, with a letter in `shape` for each token: D is a day of the week, T a time, Y a
 * date, and - joins the ends of a range. */
typedef struct {
    char shape[MAX_TOKENS + 1];
    int64_t values[MAX_TOKENS]; /* the day from Monday; seconds from midnight, or from 1970 */
    size_t count;
    char *zone;
} Phrase;

static const char token_pattern[] =
    "(?<date>(?<year>\\d{4})-(?<month>\\d\\d)-(?<day>\\d\\d))(?:T(?=\\d))?"
    "|(?<time>(?<hour>\\d\\d?)(?=:|\\s*[ap]m\\b)(?::(?<minute>\\d\\d)(?::00)?)?"
    "(?:\\s*(?<half>[ap])m\\b)?)"
    "|(?<weekday>mon|tue|wed|thu|fri|sat|sun)(?:s|r|rs|(?:s|nes|rs|ur)?days?)?\\b"
    "|(?<range>-|\xe2\x80\x93|\xe2\x80\x94|\\.\\.|(?:to|until|through)\\b)"
    "|(?:from|and|in|daily)\\b|[,()]"
    "|(?<zone>[a-z][\\w/+-]*)(?=[\\s)]*$)"
    "|(?<stray>\\S+)";

static bool match_has(const GMatchInfo *match, const char *group)
{
    int start = -1;
    return g_match_info_fetch_named_pos(match, group, &start, NULL) && start >= 0;
}

static int match_number(const GMatchInfo *match, const char *group)
{
    g_autofree char *digits = g_match_info_fetch_named(match, group);
    return digits ? (int)g_ascii_strtoll(digits, NULL, 10) : 0;
}

static bool date_read(const GMatchInfo *match, int64_t *seconds)
{
    GDateYear year = (GDateYear)match_number(match, "year");
    GDateMonth month = (GDateMonth)match_number(match, "month");
    GDateDay day = (GDateDay)match_number(match, "day");
    if (!g_date_valid_dmy(day, month, year) || year < 1970 || year > 9000)
        return false;
    g_autoptr(GDate) date = g_date_new_dmy(day, month, year);
    *seconds = ((int64_t)g_date_get_julian(date) - JULIAN_1970) * DAY_SECONDS;
    return true;
}

static bool time_read(const GMatchInfo *match, int64_t *seconds)
{
    int64_t hour = match_number(match, "hour");
    int64_t minute = match_number(match, "minute");
    if (match_has(match, "half")) {
        g_autofree char *half = g_match_info_fetch_named(match, "half");
        if (hour < 1 || hour > 12)
            return false;
        hour = hour % 12 + (g_ascii_tolower(*half) == 'p' ? 12 : 0);
    }
    *seconds = hour * HOUR_SECONDS + minute * 60;
    return minute < 60 && *seconds <= DAY_SECONDS;
}

static bool weekday_read(const GMatchInfo *match, int64_t *day)
{
    static const char *const names[] = {"mon", "tue", "wed", "thu", "fri", "sat", "sun"};
    g_autofree char *name = g_match_info_fetch_named(match, "weekday");
    for (*day = 0; *day < 7; ++*day)
        if (g_ascii_strcasecmp(name, names[*day]) == 0)
            return true;
    return false;
}

static bool phrase_add(Phrase *phrase, const GMatchInfo *match)
{
    static const struct {
        const char *group;
        char letter;
        bool (*read)(const GMatchInfo *match, int64_t *value);
    } tokens[] = {{"date", 'Y', date_read},
                  {"time", 'T', time_read},
                  {"weekday", 'D', weekday_read},
                  {"range", '-', NULL}};
    if (phrase->count == MAX_TOKENS)
        return false;
    for (size_t i = 0; i < G_N_ELEMENTS(tokens); i++)
        if (match_has(match, tokens[i].group)) {
            size_t at = phrase->count++;
            phrase->shape[at] = tokens[i].letter;
            return !tokens[i].read || tokens[i].read(match, &phrase->values[at]);
        }
    if (match_has(match, "zone"))
        phrase->zone = g_match_info_fetch_named(match, "zone");
    return !match_has(match, "stray");
}

static bool phrase_read(Phrase *phrase, const Node *node, GError **error)
{
    g_autoptr(GRegex) regex = g_regex_new(token_pattern, G_REGEX_CASELESS, 0, NULL);
    g_autofree char *text = g_utf8_make_valid(node->text, -1);
    g_autoptr(GMatchInfo) match = NULL;
    for (g_regex_match(regex, text, 0, &match); g_match_info_matches(match);
         g_match_info_next(match, NULL))
        if (!phrase_add(phrase, match)) {
            g_autofree char *token = g_match_info_fetch(match, 0);
            return node_fail(error, node,
                             "'%s' is not a day such as Fri, a time such as 16:00, or a date such "
                             "as 2031-12-24",
                             token);
        }
    return true;
}

/* "22:00-06:00", whose first token is `times`. */
static bool hours_set(Blackout *blackout, const int64_t *times)
{
    blackout->to = blackout->from + times[2] + (times[2] < times[0] ? DAY_SECONDS : 0);
    blackout->from += times[0];
    return blackout->to > blackout->from;
}

/* "Mon-Wed, Fri", "22:00-06:00", or both. */
static bool daily_read(Blackout *blackout, const Phrase *phrase)
{
    size_t at = 0;
    for (; phrase->shape[at] == 'D'; at++) {
        int64_t day = phrase->values[at];
        if (g_str_has_prefix(phrase->shape + at, "D-D"))
            at += 2;
        for (; day != phrase->values[at]; day = (day + 1) % 7)
            blackout->days |= 1U << day;
        blackout->days |= 1U << day;
    }
    blackout->days = blackout->days ?: EVERY_DAY;
    blackout->to = DAY_SECONDS;
    if (g_str_equal(phrase->shape + at, "T-T"))
        return hours_set(blackout, phrase->values + at);
    return at > 0 && at == phrase->count;
}

/* From one day or date to another. An end without a time takes in the whole of its day. */
static bool stretch_read(Blackout *blackout, const Phrase *phrase)
{
    bool weekly = phrase->shape[0] == 'D';
    size_t end = strcspn(phrase->shape, "-") + 1;
    const int64_t *values = phrase->values;
    blackout->from = phrase->shape[1] == 'T' ? values[1] : 0;
    blackout->to = phrase->shape[end + 1] == 'T' ? values[end + 1] : DAY_SECONDS;
    blackout->days = weekly ? 1U << values[0] : 0;
    blackout->from += weekly ? 0 : values[0];
    blackout->to += weekly ? (values[end] - values[0] + 7) % 7 * DAY_SECONDS : values[end];
    if (weekly && blackout->to < blackout->from)
        blackout->to += 7 * DAY_SECONDS;
    return blackout->to > blackout->from;
}

static bool window_read(Blackout *blackout, const Phrase *phrase, const Node *node, GError **error)
{
    bool understood;
    if (g_regex_match_simple("^(DT-DT?|YT?-YT?)$", phrase->shape, 0, 0)) {
        understood = stretch_read(blackout, phrase);
    } else if (g_str_equal(phrase->shape, "Y") || g_str_equal(phrase->shape, "YT-T")) {
        blackout->from = phrase->values[0];
        blackout->to = blackout->from + DAY_SECONDS;
        understood = phrase->count == 1 || hours_set(blackout, phrase->values + 1);
    } else {
        understood = daily_read(blackout, phrase);
    }
    if (!understood && blackout->to <= blackout->from)
        return node_fail(error, node, "this window does not end after it begins");
    return understood ||
           node_fail(error, node,
                     "expected a window such as 'Sat-Sun', 'Mon-Fri 22:00-06:00', 'Fri 16:00 to "
                     "Mon 08:00' or '2031-12-24 to 2031-12-26', and then its time zone");
}

/* GLib would also take a POSIX rule, in which UTC+2 is two hours behind. */
static GTimeZone *zone_find(const char *name)
{
    if (g_ascii_strcasecmp(name, "UTC") == 0 || g_str_equal(name, "Z"))
        return g_time_zone_new_utc();
    /* Or it could name any file, such as /dev/zero. */
    if (strstr(name, ".."))
        return NULL;
    g_autofree char *path =
        g_build_filename(g_getenv("TZDIR") ?: "/usr/share/zoneinfo", name, NULL);
    g_autofree char *content = NULL;
    bool known =
        g_file_get_contents(path, &content, NULL, NULL) && g_str_has_prefix(content, "TZif");
    return known ? g_time_zone_new_identifier(name) : NULL;
}

GTimeZone *zone_load(const char *name, const Node *place, GError **error)
{
    GTimeZone *zone = zone_find(name);
    if (!zone)
        node_set_error(error, place,
                       "unknown time zone '%s'; give UTC, or a name from the tzdata package such "
                       "as Europe/Berlin",
                       name);
    return zone;
}

bool blackout_read(Blackout *blackout, const Node *node, GError **error)
{
    Phrase phrase = {0};
    bool read = node_scalar(node, error) && phrase_read(&phrase, node, error) &&
                window_read(blackout, &phrase, node, error);
    g_autofree char *zone = phrase.zone;
    if (!read)
        return false;
    blackout->text = text_abridge(node->text, 200);
    blackout->zone = zone ? zone_load(zone, node, error) : NULL;
    return blackout->zone || !zone;
}

static bool blackout_parse(const Param *param G_GNUC_UNUSED, const Node *node, void *value,
                           GError **error)
{
    Blackout *blackout = value;
    if (!blackout_read(blackout, node, error))
        return false;
    return blackout->zone ||
           node_fail(error, node,
                     "end the window with its time zone, such as UTC or Europe/Berlin, so that it "
                     "means the same on every host");
}

static char *blackout_format(const Param *param G_GNUC_UNUSED, const void *value)
{
    return g_strdup(((const Blackout *)value)->text);
}

static void blackout_clear(const Param *param G_GNUC_UNUSED, void *value)
{
    Blackout *blackout = value;
    g_free(blackout->text);
    g_clear_pointer(&blackout->zone, g_time_zone_unref);
}

const ParamType param_blackout = {"WINDOW", sizeof(Blackout), blackout_parse, blackout_format,
                                  blackout_clear};

int64_t zone_offset(GTimeZone *zone, int64_t time)
{
    return g_time_zone_get_offset(zone,
                                  g_time_zone_find_interval(zone, G_TIME_TYPE_UNIVERSAL, time));
}

Period zone_resolve(GTimeZone *zone, int64_t reading)
{
    int64_t before = reading - zone_offset(zone, reading - DAY_SECONDS);
    int64_t after = reading - zone_offset(zone, reading + DAY_SECONDS);
    bool before_fits = before + zone_offset(zone, before) == reading;
    bool after_fits = after + zone_offset(zone, after) == reading;
    if (before_fits != after_fits)
        before = after = before_fits ? before : after;
    return (Period){MIN(before, after), MAX(before, after)};
}

static bool occurrence_meets(const Blackout *blackout, int64_t day, Period run, Period *met)
{
    Period window = {zone_resolve(blackout->zone, day * DAY_SECONDS + blackout->from).from,
                     zone_resolve(blackout->zone, day * DAY_SECONDS + blackout->to).to};
    if (window.from >= run.to || run.from >= window.to)
        return false;
    *met = window;
    return true;
}

bool blackout_begins_on(const Blackout *blackout, int64_t day)
{
    return blackout->days & 1U << (day + THURSDAY) % 7;
}

bool blackout_meets(const Blackout *blackout, int64_t start, Duration length, Period *met)
{
    Period run = {start, start + MAX(1, length / SECOND + (length % SECOND > 0))};
    if (!blackout->days)
        return occurrence_meets(blackout, 0, run, met);
    /* It lasts a week at most and comes back within one, and a zone is up to a day off. */
    int64_t today = start / DAY_SECONDS;
    for (int64_t day = MAX(0, today - 9); day <= today + 9; day++)
        if (blackout_begins_on(blackout, day) && occurrence_meets(blackout, day, run, met))
            return true;
    return false;
}

char *zone_format_time(GTimeZone *zone, int64_t time)
{
    g_autoptr(GDateTime) universal = g_date_time_new_from_unix_utc(time);
    g_autoptr(GDateTime) local = g_date_time_to_timezone(universal, zone);
    return g_date_time_format(local, "%a %F %R %Z");
}
