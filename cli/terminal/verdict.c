#include "cli/terminal/verdict.h"

#include <inttypes.h>
#include <math.h>

#include "common/protocol.h"

#define MARGIN 2
#define NAME_MAX_COLUMNS 24
#define CHECK_MAX_COLUMNS 44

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

void sentences_draw(const json_t *sentences, int column, Tone tone, Page *page)
{
    for (size_t i = 0; i < json_array_size(sentences); i++) {
        const char *sentence = json_string_value(json_array_get(sentences, i));
        page_pad(page, column);
        page_paragraph(page, tone, "%s", sentence ? sentence : "");
    }
}

void left_draw(const json_t *left, Page *page)
{
    if (json_array_size(left) == 0)
        return;
    page_heading(page, TONE_BAD, "Still in place; `squall recover`, as root, tries again");
    sentences_draw(left, MARGIN, TONE_PLAIN, page);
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
    int64_t count = (int64_t)json_array_size(items);
    if (count == 0)
        return;
    g_autoptr(GString) list = g_string_new(NULL);
    for (int64_t i = 0; i < count; i++) {
        const json_t *item = json_array_get(items, (size_t)i);
        g_string_append(list, i > 0 ? ", " : "");
        if (json_is_string(item))
            g_string_append(list, json_string_value(item));
        else
            g_string_append_printf(list, "%s (%" PRId64 ")", message_text(item, "name"),
                                   message_integer(item, "pid"));
    }
    if (total > count)
        g_string_append_printf(list, " and %" PRId64 " more", total - count);
    page_pad(page, column);
    page_add(page, TONE_FAINT, "%s: ", label);
    page_paragraph(page, TONE_PLAIN, "%s", list->str);
}

static void plan_draw(Page *page, int column, const json_t *plan)
{
    page_pad(page, column);
    page_add(page, TONE_FAINT, "means: ");
    page_paragraph(page, TONE_PLAIN, "%s", message_text(plan, "means"));
    plan_list_draw(page, column, "processes", json_object_get(plan, "processes"),
                   message_integer(plan, "process_count"));
    plan_list_draw(page, column, "namespaces", json_object_get(plan, "namespaces"), 0);
    plan_list_draw(page, column, "victims", json_object_get(plan, "victims"), 0);
    sentences_draw(json_object_get(plan, "notes"), column, TONE_WARN, page);
}

static void outcome_draw(Page *page, int column, const StepResult *step)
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
    sentences_draw(json_object_get(step->counters, "notes"), column, TONE_WARN, page);
}

static void steps_draw(Page *page, const char *title, const GArray *steps, bool dry_run)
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
        if (!dry_run)
            outcome_draw(page, column, step);
        else if (step->plan)
            plan_draw(page, column, step->plan);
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
}

void verdict_draw(const Result *result, Page *page)
{
    steps_draw(page, result->dry_run ? "Plan" : "Steps", result->steps, result->dry_run);
    steps_draw(page, "Rollback", result->rollback, result->dry_run);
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
