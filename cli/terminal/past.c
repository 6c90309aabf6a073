#include "cli/terminal/past.h"

#include <inttypes.h>
#include <math.h>

#include "cli/terminal/lists.h"
#include "cli/terminal/table.h"
#include "common/members.h"
#include "common/protocol.h"
#include "common/text.h"
#include "common/units.h"

#define GAP 2
#define CELL_MAX 40
#define TIMELINE_COLUMN 12
#define FAULTS_MAX 3

#define NO_RUNS "The history has no such runs."

static const struct Look {
    const char *verdict;
    Tone tone;
    const char *symbol, *letter;
} looks[] = {
    {"passed", TONE_GOOD, "\u2713", "+"},
    {"failed", TONE_BAD, "\u2717", "x"},
    {"aborted", TONE_BAD, "!", "!"},
    {"error", TONE_BAD, "E", "E"},
    {"running", TONE_ACCENT, "\u25b8", ">"},
    {"missed", TONE_FAINT, "\u00b7", "."},
    {NULL, TONE_WARN, "?", "?"},
};

static const struct Look *run_look(const json_t *run)
{
    const struct Look *look = looks;
    while (look->verdict && !g_str_equal(look->verdict, message_text(run, "verdict")))
        look++;
    return look;
}

static UnitText seconds_format(const json_t *object, const char *key)
{
    double seconds = member_number(object, key);
    return isnan(seconds) ? (UnitText){"-"} : units_format(UNIT_DURATION, seconds * SECOND);
}

static char *started_format(const json_t *run)
{
    double started = member_number(run, "started");
    g_autoptr(GDateTime) time = fabs(started) < (double)G_MAXINT64 / 2
                                    ? g_date_time_new_from_unix_local((int64_t)started)
                                    : NULL;
    return time ? g_date_time_format(time, "%F %T") : g_strdup("-");
}

static char *cell_of(const json_t *object, const char *key)
{
    return text_abridge(message_text(object, key), CELL_MAX);
}

static char **run_cells(const json_t *run)
{
    char *cells[] = {cell_of(run, "id"),
                     started_format(run),
                     cell_of(run, "verdict"),
                     cell_of(run, "name"),
                     g_strdup(seconds_format(run, "elapsed").text),
                     cell_of(run, "user"),
                     names_join(json_object_get(run, "faults"), FAULTS_MAX, 0),
                     NULL};
    return g_memdup2(cells, sizeof cells);
}

void past_runs_draw(const json_t *summaries, Page *page)
{
    enum { VERDICT = 2 };
    if (json_array_size(summaries) == 0) {
        page_paragraph(page, TONE_PLAIN, NO_RUNS);
        return;
    }
    g_autoptr(GPtrArray) rows = table_new(
        (const char *[]){"RUN", "STARTED", "VERDICT", "NAME", "TOOK", "BY", "FAULTS", NULL});
    for (size_t i = 0; i < json_array_size(summaries); i++)
        g_ptr_array_add(rows, run_cells(json_array_get(summaries, i)));
    g_autofree int *starts = table_measure(rows, G_MAXINT, page);
    page->clip = true;
    table_draw_row(rows->pdata[0], starts, TONE_FAINT, page);
    for (unsigned i = 1; i < rows->len; i++) {
        char **cells = rows->pdata[i];
        Tone tone = run_look(json_array_get(summaries, i - 1))->tone;
        for (unsigned j = 0; cells[j] && (cells[j + 1] || *cells[j]); j++) {
            table_move(starts, j, page);
            page_add(page, j == VERDICT ? tone : TONE_PLAIN, "%s", cells[j]);
        }
        page_end_line(page);
    }
}

/* A bar for each run, from 0 to the slowest, and then the latest time that was measured. */
static char *recovery_sparkline(const json_t *runs, bool unicode)
{
    static const char *const bars[] = {"\u2581", "\u2582", "\u2583", "\u2584",
                                       "\u2585", "\u2586", "\u2587", "\u2588"};
    static const char *const digits[] = {"0", "1", "2", "3", "4", "5", "6", "7"};
    double slowest = G_MINDOUBLE;
    for (size_t i = 0; i < json_array_size(runs); i++)
        slowest = fmax(slowest, member_number(json_array_get(runs, i), "recovery_time"));
    GString *line = g_string_new(NULL);
    const json_t *measured = NULL;
    for (size_t i = 0; i < json_array_size(runs); i++) {
        double share = member_number(json_array_get(runs, i), "recovery_time") / slowest;
        bool known = share >= 0;
        long height = known ? lround(share * (G_N_ELEMENTS(bars) - 1)) : 0;
        g_string_append(line, known ? (unicode ? bars : digits)[height] : " ");
        measured = known ? json_array_get(runs, i) : measured;
    }
    if (measured)
        g_string_append_printf(line, " %s", seconds_format(measured, "recovery_time").text);
    else
        g_string_assign(line, "-");
    return g_string_free(line, false);
}

/* The verdicts have many tones, so their cell only keeps their place. */
static char **trend_cells(const json_t *trend, bool unicode)
{
    const json_t *latest = json_object_get(trend, "latest");
    char *cells[] = {cell_of(trend, "name"),
                     g_strdup_printf("%" PRId64 " of %" PRId64,
                                     message_integer(json_object_get(trend, "verdicts"), "passed"),
                                     message_integer(trend, "runs")),
                     g_strnfill(json_array_size(latest), ' '), recovery_sparkline(latest, unicode),
                     NULL};
    return g_memdup2(cells, sizeof cells);
}

void past_trends_draw(const json_t *trends, Page *page)
{
    enum { NAME, PASSED, VERDICTS, RECOVERY };
    if (json_array_size(trends) == 0) {
        page_paragraph(page, TONE_PLAIN, NO_RUNS);
        return;
    }
    bool unicode = page->style.unicode;
    g_autoptr(GPtrArray) rows =
        table_new((const char *[]){"NAME", "PASSED", "VERDICTS", "RECOVERY", NULL});
    for (size_t i = 0; i < json_array_size(trends); i++)
        g_ptr_array_add(rows, trend_cells(json_array_get(trends, i), unicode));
    g_autofree int *starts = table_measure(rows, G_MAXINT, page);
    page->clip = true;
    table_draw_row(rows->pdata[0], starts, TONE_FAINT, page);
    for (unsigned i = 1; i < rows->len; i++) {
        char **cells = rows->pdata[i];
        page_add(page, TONE_STRONG, "%s", cells[NAME]);
        table_move(starts, PASSED, page);
        page_add(page, TONE_PLAIN, "%s", cells[PASSED]);
        table_move(starts, VERDICTS, page);
        const json_t *latest = json_object_get(json_array_get(trends, i - 1), "latest");
        for (size_t j = 0; j < json_array_size(latest); j++) {
            const struct Look *look = run_look(json_array_get(latest, j));
            page_add(page, look->tone, "%s", unicode ? look->symbol : look->letter);
        }
        table_move(starts, RECOVERY, page);
        page_add(page, TONE_ACCENT, "%s", cells[RECOVERY]);
        page_end_line(page);
    }
}

static void facts_draw(const json_t *dossier, Page *page)
{
    g_autofree char *time = started_format(dossier);
    g_autofree char *started =
        g_strdup_printf("%s by %s on %s (%s)", time, message_text(dossier, "user"),
                        message_text(dossier, "controller"), message_text(dossier, "origin"));
    labelled_draw(page, GAP, "run", message_text(dossier, "id"));
    labelled_draw(page, GAP, "started", started);
    labelled_draw(page, GAP, "took", seconds_format(dossier, "elapsed").text);
    if (!isnan(member_number(dossier, "recovery_time")))
        labelled_draw(page, GAP, "recovered in", seconds_format(dossier, "recovery_time").text);
    labelled_draw(page, GAP, "file", message_text(dossier, "path"));
    names_draw(page, GAP, "set", json_object_get(dossier, "sets"));
    g_autofree char *seed = g_strdup_printf("%" PRId64, message_integer(dossier, "seed"));
    if (json_is_integer(json_object_get(dossier, "seed")))
        labelled_draw(page, GAP, "seed", seed);
    names_draw(page, GAP, "waits for", json_object_get(dossier, "waiting"));
}

static void checks_draw(const json_t *checks, Page *page)
{
    if (json_array_size(checks) > 0)
        page_heading(page, TONE_STRONG, "Checks");
    for (size_t i = 0; i < json_array_size(checks); i++) {
        const json_t *check = json_array_get(checks, i);
        const char *outcome = message_text(check, "outcome"), *value = message_text(check, "text");
        page_pad(page, GAP);
        page_mark(page, g_str_equal(outcome, "held")     ? MARK_GOOD
                        : g_str_equal(outcome, "broken") ? MARK_BAD
                                                         : MARK_UNSURE);
        page_paragraph(page, TONE_PLAIN, "%s: %s%s%s",
                       message_text(check, *message_text(check, "step") ? "step" : "phase"),
                       message_text(check, "check"), *value ? ", was " : "", value);
    }
}

static void timeline_draw(const json_t *timeline, Page *page)
{
    if (json_array_size(timeline) > 0)
        page_heading(page, TONE_STRONG, "Timeline");
    for (size_t i = 0; i < json_array_size(timeline); i++) {
        const json_t *entry = json_array_get(timeline, i);
        page_pad(page, GAP);
        page_add(page, TONE_FAINT, "%s ", seconds_format(entry, "at").text);
        page_pad(page, TIMELINE_COLUMN);
        if (g_str_equal(message_text(entry, "kind"), "note"))
            page_add(page, TONE_ACCENT, "note by %s: ", message_text(entry, "user"));
        page_paragraph(page, TONE_PLAIN, "%s", message_text(entry, "text"));
    }
}

void past_run_draw(const json_t *dossier, Page *page)
{
    const json_t *result = json_object_get(dossier, "result");
    const char *reason = message_text(dossier, "reason");
    page_add(page, TONE_STRONG, "%s ", message_text(dossier, "name"));
    page_add(page, run_look(dossier)->tone, "%s%s", message_text(dossier, "verdict"),
             *reason ? ": " : "");
    page_paragraph(page, TONE_PLAIN, "%s", reason);
    facts_draw(dossier, page);
    checks_draw(json_object_get(result, "checks"), page);
    timeline_draw(json_object_get(dossier, "timeline"), page);
    names_draw(page, 0, "Left in place at its end", json_object_get(result, "left"));
}
