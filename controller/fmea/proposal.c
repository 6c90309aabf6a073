#include "controller/fmea/proposal.h"

#include <math.h>

#include "common/members.h"
#include "common/protocol.h"
#include "common/text.h"
#include "controller/history/trace.h"
#include "controller/report/extract.h"

/* Less than this, in seconds, added to a latency is noise, however large a multiple it is. */
#define SLOWDOWN_FLOOR 0.02

/* What shows in a KPI even if it crosses no threshold. */
#define VISIBLE_LOSS 0.1
#define VISIBLE_SLOWDOWN 3

#define SEVERITY_BROKE 5
#define SEVERITY_ABORTED 7
#define DETECTION_NEVER 10

/* The score of a measure that is at least `from`. A scale falls, and ends with 0. */
typedef struct {
    double from;
    int score;
} Grade;

static const Grade loss_scale[] = {{0.9, 9}, {0.5, 8}, {0.1, 7}, {0.01, 5}, {0.001, 3}, {0, 1}};
static const Grade slowdown_scale[] = {{10, 6}, {3, 4}, {1.5, 2}, {0, 1}};
static const Grade delay_scale[] = {{900, 9}, {300, 8}, {120, 7}, {60, 6}, {30, 5},
                                    {10, 4},  {5, 3},   {2, 2},   {0, 1}};

static int scale_grade(const Grade *scale, double measure)
{
    while (scale->from > 0 && measure < scale->from)
        scale++;
    return isnan(measure) ? 0 : scale->score;
}

/* A probe that some condition names. */
typedef struct {
    GArray *points;      /* Point: its own */
    double onset;        /* when the first fault began */
    double success, p95; /* before that */
} Indicator;

/* With no fault, a program is what does the harm; with neither, the first step. */
static double run_onset(const json_t *run)
{
    double fault = NAN, program = NAN, first = NAN;
    JSON_FOREACH (step, dossier_list(run, "steps")) {
        double started = member_number(step, "started");
        first = fmin(first, started);
        if (*message_text(step, "fault"))
            fault = fmin(fault, started);
        else if (g_str_has_prefix(message_text(step, "summary"), "run "))
            program = fmin(program, started);
    }
    return !isnan(fault) ? fault : !isnan(program) ? program : first;
}

static double indicator_mean(const Indicator *indicator, Figure figure, double after, double until)
{
    double sum = 0;
    unsigned count = 0;
    ARRAY_FOREACH (const Point, point, indicator->points)
        if (point->at > after && point->at <= until && !isnan(point->figures[figure])) {
            sum += point->figures[figure];
            count++;
        }
    return count ? sum / count : NAN;
}

static double indicator_loss(const Indicator *indicator, double success)
{
    double before = isnan(indicator->success) ? 1 : indicator->success;
    return isnan(success) || before <= 0 ? NAN : MAX(1 - success / before, 0);
}

static double indicator_slowdown(const Indicator *indicator, double p95)
{
    if (isnan(p95) || !(indicator->p95 > 0))
        return NAN;
    return p95 - indicator->p95 < SLOWDOWN_FLOOR ? 1 : p95 / indicator->p95;
}

static void proposal_take_impact(Proposal *proposal, const Indicator *indicator, const json_t *run)
{
    JSON_FOREACH (step, dossier_list(run, "steps")) {
        double start = member_number(step, "started"), end = start + member_number(step, "elapsed");
        if (!(start >= indicator->onset))
            continue;
        double success = indicator_mean(indicator, FIGURE_SUCCESS, start, end);
        double p95 = indicator_mean(indicator, FIGURE_P95, start, end);
        proposal->lost = fmax(proposal->lost, indicator_loss(indicator, success));
        proposal->slowdown = fmax(proposal->slowdown, indicator_slowdown(indicator, p95));
    }
}

static double indicator_first_shift(const Indicator *indicator)
{
    ARRAY_FOREACH (const Point, point, indicator->points)
        if (point->at > indicator->onset &&
            (indicator_loss(indicator, point->figures[FIGURE_SUCCESS]) >= VISIBLE_LOSS ||
             indicator_slowdown(indicator, point->figures[FIGURE_P95]) >= VISIBLE_SLOWDOWN))
            return point->at;
    return NAN;
}

/* The figure of a series that stands for a metric, or FIGURE_COUNT. */
static Figure metric_figure(const char *metric)
{
    static const char *const names[FIGURE_COUNT] = {
        [FIGURE_RATE] = "rate",        [FIGURE_SUCCESS] = "success", [FIGURE_P50] = "p50",
        [FIGURE_P95] = "p95",          [FIGURE_MAX] = "max",         [FIGURE_VALUE] = "value",
        [FIGURE_INFLIGHT] = "inflight"};
    for (Figure figure = 0; figure < FIGURE_COUNT; figure++)
        if (g_str_equal(metric, names[figure]))
            return figure;
    if (g_str_has_prefix(metric, "p99"))
        return FIGURE_P95;
    return g_str_equal(metric, "errors") ? FIGURE_SUCCESS : FIGURE_COUNT;
}

/* When it first stood on the other side of the threshold than just before the onset. With no point
 * before, a KPI is taken to have begun on the good side. */
static double indicator_first_crossing(const Indicator *indicator, const json_t *threshold)
{
    const char *metric = message_text(threshold, "metric");
    const char *sign = message_text(threshold, "operator");
    Figure figure = metric_figure(metric);
    double limit = member_number(threshold, "value");
    if (figure == FIGURE_COUNT || isnan(limit))
        return NAN;
    bool errors = g_str_equal(metric, "errors"), unequal = *sign == '!';
    bool below = unequal || *sign == '<', above = unequal || *sign == '>';
    bool equal = !unequal && strchr(sign, '=');
    bool before = !g_str_equal(message_text(threshold, "role"), "abort");
    ARRAY_FOREACH (const Point, point, indicator->points) {
        double value = errors ? 1 - point->figures[figure] : point->figures[figure];
        if (isnan(value))
            continue;
        bool holds = value < limit ? below : value > limit ? above : equal;
        if (point->at <= indicator->onset)
            before = holds;
        else if (holds != before)
            return point->at;
    }
    return NAN;
}

static void proposal_take_probe(Proposal *proposal, const json_t *run, const GArray *points,
                                unsigned index)
{
    const json_t *probe = json_array_get(json_object_get(run, "probes"), index);
    if (g_str_equal(message_text(probe, "kind"), "calls") && !json_object_get(probe, "served"))
        return; /* it sees the fault, not the harm */
    const char *name = message_text(probe, "name");
    g_autoptr(GArray) own = g_array_new(false, false, sizeof(Point));
    ARRAY_FOREACH (const Point, point, points)
        if (point->probe == index)
            g_array_append_val(own, *point);
    Indicator indicator = {own, .onset = run_onset(run)};
    indicator.success = indicator_mean(&indicator, FIGURE_SUCCESS, -1, indicator.onset);
    indicator.p95 = indicator_mean(&indicator, FIGURE_P95, -1, indicator.onset);

    bool named = false;
    double shown = indicator_first_shift(&indicator);
    JSON_FOREACH (threshold, json_object_get(run, "thresholds"))
        if (g_str_equal(message_text(threshold, "probe"), name)) {
            named = true;
            shown = fmin(shown, indicator_first_crossing(&indicator, threshold));
        }
    if (!named)
        return;
    proposal->shown_after = fmin(proposal->shown_after, shown - indicator.onset);
    proposal_take_impact(proposal, &indicator, run);
}

static double run_steps_end(const json_t *run)
{
    double end = NAN;
    JSON_FOREACH (step, dossier_list(run, "steps"))
        end = fmax(end, member_number(step, "started") + member_number(step, "elapsed"));
    return end;
}

Proposal proposal_make(const json_t *run, const GArray *points, bool broke)
{
    Proposal proposal = {.lost = NAN, .slowdown = NAN, .shown_after = NAN};
    for (unsigned i = 0; i < json_array_size(json_object_get(run, "probes")); i++)
        proposal_take_probe(&proposal, run, points, i);
    bool tripped = dossier_has_check(run, "abort", "broken");
    if (tripped) /* which may be between two points */
        proposal.shown_after = fmin(proposal.shown_after, run_steps_end(run) - run_onset(run));

    int by_loss = scale_grade(loss_scale, proposal.lost);
    int by_slowdown = scale_grade(slowdown_scale, proposal.slowdown);
    int measured = MAX(by_loss, by_slowdown);
    int least = tripped ? SEVERITY_ABORTED : broke ? SEVERITY_BROKE : 0;
    proposal.severity = MAX(measured, least) + dossier_has_check(run, "recovery", "broken");
    proposal.detection = broke && isnan(proposal.shown_after)
                             ? DETECTION_NEVER
                             : scale_grade(delay_scale, proposal.shown_after);
    return proposal;
}

char *proposal_describe(const Proposal *proposal)
{
    GString *text = g_string_new(NULL);
    if (proposal->lost > 0)
        g_string_printf(text, "%s of successes lost",
                        units_format(UNIT_SHARE, proposal->lost).text);
    if (proposal->slowdown > 1)
        g_string_append_printf(text, "%sp95 %.1f times as long", text->len ? ", " : "",
                               proposal->slowdown);
    if (!text->len && proposal->lost == 0 && proposal->severity)
        g_string_append(text, "no successes lost");
    if (proposal->detection && isnan(proposal->shown_after))
        text_join(text, ", ", "no KPI showed it");
    else if (proposal->detection)
        g_string_append_printf(text, "%sshown after %.1fs", text->len ? ", " : "",
                               proposal->shown_after);
    return g_string_free(text, false);
}
