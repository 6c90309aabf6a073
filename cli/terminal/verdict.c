#include "cli/terminal/verdict.h"

#include <inttypes.h>
#include <math.h>

#include "cli/terminal/lists.h"
#include "common/protocol.h"
#include "controller/fleet/orders/grouping.h"

#define MARGIN 2
#define NAME_MAX_COLUMNS 24
#define CHECK_MAX_COLUMNS 44
#define PLANS_MAX 5
#define NOTES_MAX 10
#define LEFT_MAX 200

UnitText hits_format(uint64_t affected)
{
    UnitText hits;
    g_snprintf(hits.text, sizeof hits.text, "%" PRIu64 " hit%s", affected,
               affected == 1 ? "" : "s");
    return hits;
}

Mark step_mark(const StepResult *step)
{
    switch (step->status) {
    case STEP_RUNNING:
        return MARK_ACTIVE;
    case STEP_FAILED:
        return MARK_BAD;
    case STEP_DONE:
        return step->fault && step->affected == 0 ? MARK_UNSURE : MARK_GOOD;
    default:
        return MARK_IDLE;
    }
}

void left_draw(const json_t *left, Page *page)
{
    if (json_array_size(left) == 0)
        return;
    page_heading(page, TONE_BAD, "Still in place; `squall recover`, as root, tries again");
    sentences_draw_some(left, LEFT_MAX, MARGIN, TONE_PLAIN, page);
}

void limits_draw(json_t *limits, Page *page)
{
    if (json_object_size(limits) == 0)
        return;
    page_heading(page, TONE_STRONG, "Limits");
    const char *key = NULL;
    const json_t *value = NULL;
    json_object_foreach (limits, key, value) {
        page_pad(page, MARGIN);
        page_add(page, TONE_FAINT, "%s: ", key);
        page_paragraph(page, TONE_PLAIN, "%s", message_text(limits, key));
    }
}

/* `items` holds names, or processes as {pid, name}. There may be more than it lists. */
static void plan_list_draw(Page *page, int column, const char *label, const json_t *items,
                           int64_t total)
{
    g_autoptr(json_t) names = json_array();
    for (size_t i = 0; i < json_array_size(items); i++) {
        json_t *item = json_array_get(items, i);
        json_array_append_new(names,
                              json_is_string(item)
                                  ? json_incref(item)
                                  : json_sprintf("%s (%" PRId64 ")", message_text(item, "name"),
                                                 message_integer(item, "pid")));
    }
    g_autofree char *list = names_join(names, SIZE_MAX, (size_t)MAX(total, 0));
    labelled_draw(page, column, label, list);
}

static void hosts_draw(Page *page, int column, const StepResult *step, bool hits)
{
    g_autoptr(json_t) names = json_array();
    g_autoptr(json_t) spared = json_array();
    ARRAY_FOREACH (const StepHost, host, step->hosts) {
        g_autofree char *name =
            hits ? g_strdup_printf("%s (%s)", host->name, hits_format(host->affected).text)
                 : g_strdup(host->name);
        json_array_append_new(names, json_text(name));
        if (hits && host->affected == 0)
            json_array_append_new(spared, json_text(host->name));
    }
    names_draw(page, column, "hosts", names);
    if (json_array_size(names) > NAMES_MAX)
        names_draw(page, column, "no hits on", spared);
}

static void plan_draw(Page *page, int column, const json_t *plan)
{
    labelled_draw(page, column, "means", message_text(plan, "means"));
    plan_list_draw(page, column, "processes", json_object_get(plan, "processes"),
                   message_integer(plan, "process_count"));
    plan_list_draw(page, column, "namespaces", json_object_get(plan, "namespaces"), 0);
    plan_list_draw(page, column, "victims", json_object_get(plan, "victims"), 0);
    sentences_draw(json_object_get(plan, "notes"), column, TONE_WARN, page);
}

/* Hosts whose plans are the same share one entry. */
static void plans_draw(Page *page, int column, const StepResult *step)
{
    g_autoptr(Grouping) grouping = grouping_new();
    ARRAY_FOREACH (const StepHost, host, step->hosts)
        grouping_add(grouping, host->plan ? host->plan : json_null(), host->name);
    g_autoptr(json_t) groups = grouping_list(grouping);
    size_t count = json_array_size(groups);
    if (count > 1)
        hosts_draw(page, column, step, false);
    for (size_t i = 0; i < MIN(count, PLANS_MAX); i++) {
        const json_t *group = json_array_get(groups, i), *plan = json_object_get(group, "value");
        names_draw(page, column, "on", json_object_get(group, "hosts"));
        if (json_is_object(plan))
            plan_draw(page, column + MARGIN, plan);
    }
    rest_draw(page, column, count, PLANS_MAX);
}

static void outcome_draw(Page *page, int column, const StepResult *step, bool spreads)
{
    g_autoptr(GString) line = g_string_new(NULL);
    if (step->status != STEP_DONE)
        g_string_append(line, step_status_name(step->status));
    if (step->fault && step->status != STEP_PENDING) {
        g_string_append_printf(line, "%s%s of %" PRIu64 " matched", line->len ? ", " : "",
                               hits_format(step->affected).text, step->matched);
    }
    if (line->len > 0) {
        page_pad(page, column);
        page_paragraph(page, TONE_FAINT, "%s", line->str);
    }
    if (spreads)
        hosts_draw(page, column, step, step->fault && step->status != STEP_PENDING);
    g_autoptr(json_t) notes = step_result_notes(step);
    sentences_draw_some(notes, spreads ? NOTES_MAX : SIZE_MAX, column, TONE_WARN, page);
}

static void steps_draw(Page *page, const char *title, const GArray *steps, const Result *result)
{
    if (!steps || steps->len == 0)
        return;
    int width = 0;
    ARRAY_FOREACH (const StepResult, step, steps)
        width = MAX(width, 2 * (int)step->depth + page_measure(page, step->name));

    page_heading(page, TONE_STRONG, title);
    ARRAY_FOREACH (const StepResult, step, steps) {
        page_pad(page, MARGIN + 2 * (int)step->depth);
        page_mark(page, step_mark(step));
        page_add(page, TONE_PLAIN, "%s", step->name);
        page_cell(page, MARGIN + 2 + MIN(width, NAME_MAX_COLUMNS) + 2);
        int column = page->column;
        page_paragraph(page, TONE_PLAIN, "%s", step->summary);
        const StepHost *first =
            step->hosts && step->hosts->len > 0 ? &g_array_index(step->hosts, StepHost, 0) : NULL;
        if (!result->dry_run)
            outcome_draw(page, column, step, result->spreads);
        else if (result->spreads)
            plans_draw(page, column, step);
        else if (first && first->plan)
            plan_draw(page, column, first->plan);
    }
}

static const char *check_place(const CheckResult *check)
{
    return check->step ? check->step : check->phase;
}

static void check_draw(Page *page, const CheckResult *check, int check_column, int check_width)
{
    static const struct {
        Mark mark;
        Tone tone;
    } looks[] = {[CHECK_HELD] = {MARK_GOOD, TONE_GOOD},
                 [CHECK_BROKEN] = {MARK_BAD, TONE_BAD},
                 [CHECK_UNKNOWN] = {MARK_UNSURE, TONE_WARN}};
    page_pad(page, MARGIN);
    page_mark(page, looks[check->outcome].mark);
    page_add(page, TONE_FAINT, "%s", check_place(check));
    page_cell(page, check_column);
    int column = page->column;
    page_add(page, TONE_PLAIN, "%s  ", check->check);

    UnitText value = !isnan(check->value) ? units_format(check->unit, check->value)
                     : check->pattern     ? (UnitText){""}
                                          : (UnitText){"no data"};
    int room = page_room(page) - page_measure(page, value.text);
    if (room < 0) {
        page_end_line(page);
        page_pad(page, column);
    } else {
        page_pad(page, MIN(column + check_width + 2, page->column + room));
    }
    page_paragraph(page, looks[check->outcome].tone, "%s", value.text);
    if (check->note) {
        page_pad(page, column);
        page_paragraph(page, check->pattern ? TONE_PLAIN : TONE_FAINT, "%s", check->note);
    }
    if (check->breaking_point) {
        page_pad(page, column);
        page_paragraph(page, TONE_WARN, "%s", message_text(check->breaking_point, "text"));
    }
}

static void checks_draw(Page *page, const GArray *checks)
{
    if (!checks || checks->len == 0)
        return;
    int place_width = 0, check_width = 0;
    ARRAY_FOREACH (const CheckResult, check, checks) {
        place_width = MAX(place_width, page_measure(page, check_place(check)));
        check_width = MAX(check_width, page_measure(page, check->check));
    }
    page_heading(page, TONE_STRONG, "Checks");
    ARRAY_FOREACH (const CheckResult, check, checks)
        check_draw(page, check, MARGIN + 2 + MIN(place_width, NAME_MAX_COLUMNS) + 2,
                   MIN(check_width, CHECK_MAX_COLUMNS));
}

static Tone verdict_tone(Verdict verdict)
{
    if (verdict == VERDICT_PASSED)
        return TONE_GOOD;
    return verdict == VERDICT_FAILED || verdict == VERDICT_ERROR ? TONE_BAD : TONE_WARN;
}

static void conclusion_draw(Page *page, const Result *result)
{
    bool planned = result->dry_run && result->verdict == VERDICT_PASSED;
    if (page->text->len > 0)
        page_end_line(page);
    page_add(page, verdict_tone(result->verdict), "%s",
             planned ? "planned" : verdict_name(result->verdict));
    page_add(page, TONE_PLAIN, ": ");
    page_paragraph(page, TONE_STRONG, "%s", planned ? "nothing was touched" : result->reason);
    if (result->recovery_time >= 0)
        page_paragraph(page, TONE_PLAIN, "Time to recover: %s",
                       duration_format(result->recovery_time).text);
    if (result->id && !result->dry_run)
        page_paragraph(page, TONE_FAINT, "%s, run %s, took %s", result->name, result->id,
                       duration_format(result->elapsed).text);
    if (result->spreads && result->id)
        page_paragraph(page, TONE_FAINT, "To choose the same hosts again: --seed %" PRId64,
                       result->seed);
}

void verdict_draw(const Result *result, Page *page)
{
    steps_draw(page, result->dry_run ? "Plan" : "Steps", result->steps, result);
    steps_draw(page, "Rollback", result->rollback, result);
    checks_draw(page, result->checks);
    if (result->dry_run)
        limits_draw(result->limits, page);

    if (result->warnings && result->warnings->len > 0)
        page_heading(page, TONE_WARN, "Warnings");
    PTR_ARRAY_FOREACH (const char, warning, result->warnings) {
        page_pad(page, MARGIN);
        page_paragraph(page, TONE_PLAIN, "%s", warning);
    }

    g_autoptr(json_t) left = json_array();
    PTR_ARRAY_FOREACH (const char, sentence, result->left)
        json_array_append_new(left, json_text(sentence));
    left_draw(left, page);
    conclusion_draw(page, result);
}
