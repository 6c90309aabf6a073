#include "cli/terminal/risks.h"

#include "common/protocol.h"
#include "controller/report/extract.h"

#define COMPONENT_MAX_COLUMNS 24

static Tone evidence_tone(EvidenceState state)
{
    static const Tone tones[] = {[EVIDENCE_HELD] = TONE_GOOD,      [EVIDENCE_STALE] = TONE_WARN,
                                 [EVIDENCE_UNTESTED] = TONE_FAINT, [EVIDENCE_MISSING] = TONE_WARN,
                                 [EVIDENCE_INVALID] = TONE_WARN,   [EVIDENCE_BROKE] = TONE_BAD};
    return tones[state];
}

/* "7", or with a proposal "7 (4)". */
static UnitText score_describe(int64_t own, int proposed)
{
    UnitText text;
    g_snprintf(text.text, sizeof text.text, proposed ? "%2d (%d)" : "%2d", (int)own, proposed);
    return text;
}

static void risk_draw(const Risk *risk, int mode_column, Page *page)
{
    const FailureMode *mode = risk->mode;
    const Evidence *evidence = risk->evidence;
    page_add(page, risk->flagged ? TONE_BAD : TONE_PLAIN, "%5u  %4d %c %-7s %2d  %-7s  ", mode->row,
             risk->rpn, risk->flagged ? '!' : ' ',
             score_describe(mode->severity, evidence->proposal.severity).text,
             (int)mode->occurrence,
             score_describe(mode->detection, evidence->proposal.detection).text);
    page_add(page, evidence_tone(evidence->state), "%-14s", evidence_label(evidence->state));
    page_add(page, TONE_STRONG, "%s", mode->component ?: "");
    page_cell(page, mode_column);
    page_paragraph(page, TONE_PLAIN, "%s", mode->failure_mode ?: "");
}

static void evidence_draw(const Evidence *evidence, Page *page)
{
    g_autofree char *date = evidence_date(evidence);
    g_autofree char *basis = proposal_describe(&evidence->proposal);
    page_add(page, evidence_tone(evidence->state), "  %-14s", evidence_label(evidence->state));
    page_add(page, TONE_PLAIN, "%s", evidence->path);
    if (date)
        page_add(page, TONE_FAINT, "  run %s on %s", evidence->run, date);
    page_end_line(page);
    const char *const lines[] = {evidence->note ?: "", basis};
    for (size_t i = 0; i < G_N_ELEMENTS(lines); i++)
        if (*lines[i]) {
            page_pad(page, 16);
            page_paragraph(page, TONE_FAINT, "%s", lines[i]);
        }
}

static void counts_draw(const Ranking *ranking, Page *page)
{
    page_end_line(page);
    page_add(page, TONE_STRONG, "%u failure mode%s", ranking->risks->len,
             ranking->risks->len == 1 ? "" : "s");
    const char *separator = ":";
    for (int state = EVIDENCE_COUNT - 1; state >= 0; state--)
        if (ranking->counts[state]) {
            page_add(page, TONE_PLAIN, "%s ", separator);
            page_add(page, evidence_tone(state), "%u %s", ranking->counts[state],
                     evidence_label(state));
            separator = ",";
        }
    page_end_line(page);
    page_paragraph(page, TONE_FAINT, "! marks severity 9 and 10. A score in brackets is proposed.");
}

void risks_draw(const Ranking *ranking, Page *page)
{
    int width = (int)strlen("COMPONENT");
    ARRAY_FOREACH (const Risk, risk, ranking->risks)
        width = MAX(width, (int)g_utf8_strlen(risk->mode->component ?: "", -1));
    width = MIN(width, COMPONENT_MAX_COLUMNS);
    if (ranking->worksheet->title)
        page_heading(page, TONE_STRONG, ranking->worksheet->title);
    page_add(page, TONE_FAINT, "  ROW   RPN    S       O   D       %-14sCOMPONENT", "EVIDENCE");
    int mode_column = page->column - (int)strlen("COMPONENT") + width + 2;
    page_cell(page, mode_column);
    page_paragraph(page, TONE_FAINT, "FAILURE MODE");
    ARRAY_FOREACH (const Risk, risk, ranking->risks)
        risk_draw(risk, mode_column, page);

    g_autoptr(GPtrArray) order = ranking_run_order(ranking);
    unsigned shown = 0;
    PTR_ARRAY_FOREACH (const Evidence, evidence, order) {
        if (evidence->state == EVIDENCE_UNTESTED)
            continue;
        if (shown++ == 0)
            page_heading(page, TONE_STRONG, "Evidence");
        evidence_draw(evidence, page);
    }
    counts_draw(ranking, page);
}

void risks_draw_runs(const json_t *runs, Page *page)
{
    page_heading(page, TONE_STRONG, "Runs");
    JSON_FOREACH (run, runs) {
        const char *verdict = message_text(run, "verdict"), *reason = message_text(run, "reason");
        bool passed = g_str_equal(verdict, "passed");
        page_add(page, passed ? TONE_GOOD : TONE_WARN, "  %-14s", verdict);
        page_paragraph(page, TONE_PLAIN, "%s%s%s", message_text(run, "experiment"),
                       *reason && !passed ? ": " : "", passed ? "" : reason);
    }
}

void risks_draw_unproven(const Ranking *ranking, int64_t max_rpn, Page *page)
{
    page_paragraph(page, TONE_BAD,
                   "squall: these rows have an RPN above %d, and have not held:", (int)max_rpn);
    ARRAY_FOREACH (const Risk, risk, ranking->risks)
        if (risk_is_unproven_above(risk, max_rpn)) {
            page_add(page, TONE_PLAIN, "  row %u, ", risk->mode->row);
            page_paragraph(page, TONE_PLAIN, "RPN %d, %s: %s: %s", risk->rpn,
                           evidence_label(risk->evidence->state), risk->mode->component ?: "",
                           risk->mode->failure_mode ?: "");
        }
}
