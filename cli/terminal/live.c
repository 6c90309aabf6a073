#include "cli/terminal/live.h"

#include <math.h>

#include "cli/terminal/verdict.h"

#define MARGIN 2
#define NAME_MAX_COLUMNS 20
#define BAR_MAX_COLUMNS 60
#define SPARK_MAX_COLUMNS 60
#define SPARK_MIN_COLUMNS 8
#define FIGURE_COLUMNS 12
#define PAST_FAULTS 5

typedef struct {
    double level, success; /* NAN without data */
} Point;

struct Live {
    GPtrArray *histories; /* for each probe, a GArray of its latest Point values */
    Duration next_point;
};

Live *live_new(void)
{
    Live *live = g_new0(Live, 1);
    live->histories = g_ptr_array_new_with_free_func((GDestroyNotify)g_array_unref);
    return live;
}

void live_free(Live *live)
{
    g_ptr_array_unref(live->histories);
    g_free(live);
}

static const GArray *live_record(Live *live, unsigned probe, const ProbeFigures *figures, bool due)
{
    if (probe == live->histories->len)
        g_ptr_array_add(live->histories, g_array_new(false, false, sizeof(Point)));
    GArray *history = live->histories->pdata[probe];
    if (!due)
        return history;
    if (history->len == SPARK_MAX_COLUMNS)
        g_array_remove_index(history, 0);
    Point point = {isnan(figures->value) ? figures->p95 : figures->value, figures->success};
    return g_array_append_val(history, point);
}

static void clock_draw(Page *page, Tone tone, Duration time)
{
    page_add(page, tone, "%d:%02d", (int)(time / MINUTE), (int)(time % MINUTE / SECOND));
}

/* Of a phase with no known end, a short stretch travels along the bar. */
static void bar_draw(Page *page, const Snapshot *snapshot, int width)
{
    int from = 0, to = 0;
    if (snapshot->phase_length > 0) {
        double done = (double)snapshot->phase_elapsed / (double)snapshot->phase_length;
        to = (int)lround(MIN(done, 1) * width);
    } else {
        from = (int)(snapshot->phase_elapsed / SNAPSHOT_INTERVAL % width);
        to = from + 3;
    }
    Tone tone = snapshot->phase == PHASE_STEPS ? TONE_WARN : TONE_ACCENT;
    for (int i = 0; i < width; i++) {
        if (i >= from && i < to)
            page_add(page, tone, "%s", page->style.unicode ? "━" : "#");
        else
            page_add(page, TONE_FAINT, "%s", page->style.unicode ? "─" : "-");
    }
}

static void phase_draw(Page *page, const Snapshot *snapshot, int column)
{
    page_pad(page, MARGIN);
    page_add(page, TONE_STRONG, "%s", phase_name(snapshot->phase));
    page_pad(page, column);
    int width = MIN(page_room(page) - (int)strlen("  00:00 / 00:00"), BAR_MAX_COLUMNS);
    if (width >= 4) {
        bar_draw(page, snapshot, width);
        page_pad(page, page->column + 2);
    }
    clock_draw(page, TONE_PLAIN, snapshot->phase_elapsed);
    if (snapshot->phase_length > 0) {
        page_add(page, TONE_FAINT, " / ");
        clock_draw(page, TONE_FAINT, snapshot->phase_length + SECOND / 2);
    }
    page_end_line(page);
}

static Tone success_tone(double success, Tone healthy)
{
    if (success < 0.5)
        return TONE_BAD;
    return success < 1 ? TONE_WARN : healthy;
}

/* A refusal is quick, so mostly failing must not look like a low latency. */
static void point_draw(Page *page, Point point, double top)
{
    static const char *const blocks[] = {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    static const char *const letters[] = {"_", ".", "-", "~", "=", "+", "*", "#"};
    const char *symbol = " ";
    if (point.success < 0.5) {
        symbol = page->style.unicode ? "×" : "x";
    } else if (isfinite(point.level)) {
        long height = top > 0 ? lround(MAX(point.level, 0) / top * 7) : 0;
        symbol = (page->style.unicode ? blocks : letters)[height];
    }
    page_add(page, success_tone(point.success, TONE_ACCENT), "%s", symbol);
}

static void sparkline_draw(Page *page, const GArray *history, int width)
{
    int count = (int)history->len, first = MAX(count - width, 0), end = page->column + width;
    double top = 0;
    for (int i = 0; i < count; i++)
        top = fmax(top, g_array_index(history, Point, i).level);
    for (int i = first; i < count; i++)
        point_draw(page, g_array_index(history, Point, i), top);
    page_pad(page, end + 2);
}

void figures_draw(const ProbeFigures *figures, Page *page)
{
    const struct {
        const char *label;
        double value;
        Unit unit;
        Tone tone;
    } cells[] = {
        {"value ", figures->value, UNIT_NUMBER, TONE_PLAIN},
        {"p95 ", figures->p95, UNIT_DURATION, TONE_PLAIN},
        {"ok ", figures->success, UNIT_SHARE, success_tone(figures->success, TONE_GOOD)},
        {"p50 ", figures->p50, UNIT_DURATION, TONE_PLAIN},
        {"", figures->rate, UNIT_RATE, TONE_FAINT},
    };
    int first = page->column, next = first;
    for (size_t i = 0; i < G_N_ELEMENTS(cells); i++) {
        if (isnan(cells[i].value))
            continue;
        UnitText value = units_format(cells[i].unit, cells[i].value);
        int width = page_measure(page, cells[i].label) + page_measure(page, value.text);
        if (next > first && next - page->column + width > page_room(page))
            break;
        page_pad(page, next);
        page_add(page, TONE_FAINT, "%s", cells[i].label);
        page_add(page, cells[i].tone, "%s", value.text);
        next = MAX(next + FIGURE_COLUMNS, page->column + 1);
    }
    if (next == first)
        page_add(page, TONE_FAINT, "no data");
}

/* Cuts a long name short, so that the figures after it stay in view. */
static void name_draw(Page *page, const char *name, int column)
{
    int columns = page->style.columns;
    page->style.columns = MIN(columns, column - 1);
    page_add(page, TONE_PLAIN, "%s", name);
    page->style.columns = columns;
    page_pad(page, column);
}

static void probe_draw(Page *page, const ProbeFigures *figures, const GArray *history, int column)
{
    page_pad(page, MARGIN);
    name_draw(page, figures->name, column);
    int room = page_room(page);
    if (room >= SPARK_MIN_COLUMNS + 2 * FIGURE_COLUMNS) {
        int spare = room - 4 * FIGURE_COLUMNS + 2;
        sparkline_draw(page, history, CLAMP(spare, SPARK_MIN_COLUMNS, SPARK_MAX_COLUMNS));
    }
    figures_draw(figures, page);
    page_end_line(page);
}

static void step_draw(Page *page, const StepResult *step, int column)
{
    page_pad(page, MARGIN);
    page_mark(page, step_mark(step));
    name_draw(page, step->name, column);
    if (step->fault)
        page_add(page, step->affected ? TONE_STRONG : TONE_WARN, "%-10s  ",
                 hits_format(step->affected).text);
    page_add(page, TONE_FAINT, "%s", step->summary);
    page_end_line(page);
}

/* The running steps, then the latest faults that are over: a short terminal loses the last lines.
 */
static void steps_draw(Page *page, const GArray *steps, int column)
{
    g_autoptr(GPtrArray) over = g_ptr_array_new();
    ARRAY_FOREACH (StepResult, step, steps) {
        if (step->status == STEP_RUNNING)
            step_draw(page, step, column);
        else if (step->fault && step->status != STEP_PENDING)
            g_ptr_array_add(over, step);
    }
    for (unsigned i = 1; i <= MIN(over->len, PAST_FAULTS); i++)
        step_draw(page, over->pdata[over->len - i], column);
}

/* The same from the first snapshot to the last, so that nothing jumps. */
static int names_measure(const Page *page, const Snapshot *snapshot)
{
    int width = (int)strlen("baseline");
    ARRAY_FOREACH (const ProbeFigures, figures, snapshot->probes)
        width = MAX(width, page_measure(page, figures->name));
    ARRAY_FOREACH (const StepResult, step, snapshot->steps)
        width = MAX(width, 2 + page_measure(page, step->name));
    return MIN(width, CLAMP(page->style.columns / 4, 8, NAME_MAX_COLUMNS));
}

void live_draw(Live *live, const Snapshot *snapshot, Page *page)
{
    page->clip = true;
    int column = MARGIN + names_measure(page, snapshot) + 2;
    page_pad(page, MARGIN);
    page_add(page, TONE_STRONG, "%s", snapshot->name);
    page_add(page, TONE_FAINT, "  run %s", snapshot->id);
    page_end_line(page);
    phase_draw(page, snapshot, column);

    /* Events bring snapshots in between, which would stretch the sparklines. */
    bool due = snapshot->elapsed >= live->next_point;
    if (due)
        live->next_point = snapshot->elapsed + SNAPSHOT_INTERVAL * 3 / 4;
    unsigned index = 0;
    ARRAY_FOREACH (const ProbeFigures, figures, snapshot->probes)
        probe_draw(page, figures, live_record(live, index++, figures, due), column);
    steps_draw(page, snapshot->steps, column);
}
