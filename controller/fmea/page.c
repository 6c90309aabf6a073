/* A ranking as one page of HTML, with no script. */
#include "controller/fmea/ranking.h"
#include "controller/report/markup.h"
#include "controller/web/web.h"

#define SCORES 10
#define MATRIX_NAMES 8

/* Severity times occurrence, from which a cell is shaded. */
#define CRITICALITY_HIGH 40
#define CRITICALITY_MEDIUM 16

/* Adds nothing for no text. */
static void text_add(GString *page, const char *before, const char *text, const char *after)
{
    if (!text || !*text)
        return;
    g_string_append(page, before);
    xml_add(page, text);
    g_string_append(page, after);
}

static void summary_add(GString *page, const Ranking *ranking, const char *title)
{
    g_autoptr(GDateTime) now = g_date_time_new_now_utc();
    g_autofree char *date = g_date_time_format(now, "%F %R UTC");
    g_autofree char *file = g_path_get_basename(ranking->worksheet->path ?: "");
    text_add(page, "<section><h1>", title, "</h1>");
    text_add(page, "<p class=\"muted\">Failure modes of ", file, ", with the evidence as of ");
    g_string_append_printf(page,
                           "%s</p><dl class=\"card run-facts fmea-facts\">"
                           "<div><dt>failure modes</dt><dd>%u</dd></div>"
                           "<div><dt>severity 9 or 10</dt><dd>%u</dd></div>",
                           date, ranking->risks->len, ranking->flagged);
    for (int state = EVIDENCE_COUNT - 1; state >= 0; state--)
        if (ranking->counts[state])
            g_string_append_printf(page, "<div class=\"%s\"><dt>%s</dt><dd>%u</dd></div>",
                                   evidence_name(state), evidence_label(state),
                                   ranking->counts[state]);
    g_string_append(page, "</dl></section>\n");
}

static void score_add(GString *page, const char *label, int64_t own, int proposed)
{
    g_string_append_printf(page, "<td class=\"number\" data-label=\"%s\">%d", label, (int)own);
    if (proposed)
        g_string_append_printf(
            page, " <span class=\"fmea-proposed\" title=\"proposed\">(%d)</span>", proposed);
    g_string_append(page, "</td>");
}

static void evidence_add(GString *page, const Risk *risk, GHashTable *links)
{
    const Evidence *evidence = risk->evidence;
    g_autofree char *date = evidence_date(evidence);
    g_autofree char *basis = proposal_describe(&evidence->proposal);
    const char *link = evidence->run ? g_hash_table_lookup(links, evidence->run) : NULL;
    g_string_append_printf(
        page, "<td class=\"run-main fmea-evidence\"><span class=\"badge %s\">%s</span> ",
        evidence_name(evidence->state), evidence_label(evidence->state));
    text_add(page, "<a href=\"", link, "\">");
    text_add(page, "<code>", evidence->run, link ? "</code></a>" : "</code>");
    text_add(page, " <span class=\"run-small\">", date, "</span>");
    text_add(page, "<p class=\"run-small\"><code>", risk->mode->experiment, "</code></p>");

    /* A reason may quote the value of a variable, which a run's own report hides. */
    if (json_array_size(evidence->sets) == 0 || evidence->state == EVIDENCE_STALE)
        text_add(page, "<p class=\"run-small\">", evidence->note, "</p>");
    text_add(page, "<p class=\"run-small fmea-proposed\">", basis, "</p>");
    g_string_append(page, "</td>");
}

static void risk_add(GString *page, const Risk *risk, unsigned rank, GHashTable *links)
{
    const FailureMode *mode = risk->mode;
    g_string_append_printf(
        page, "<tr id=\"rank-%u\"><td class=\"number muted\">%u</td><td class=\"run-main\">", rank,
        rank);
    text_add(page, "<strong>", mode->component, "</strong> ");
    text_add(page, "", mode->failure_mode, "");
    if (risk->flagged)
        g_string_append_printf(page, " <span class=\"badge broke\">severity %d</span>",
                               (int)mode->severity);
    text_add(page, "<p class=\"run-small\"><b>Cause</b> ", mode->cause, "</p>");
    text_add(page, "<p class=\"run-small\"><b>Effect</b> ", mode->effect, "</p>");
    text_add(page, "<p class=\"run-small\"><b>Mitigation</b> ", mode->mitigation, "</p>");
    g_string_append(page, "</td>");
    score_add(page, "S", mode->severity, risk->evidence->proposal.severity);
    score_add(page, "O", mode->occurrence, 0);
    score_add(page, "D", mode->detection, risk->evidence->proposal.detection);
    g_string_append_printf(page, "<td class=\"number\" data-label=\"RPN\"><strong>%d</strong></td>",
                           risk->rpn);
    evidence_add(page, risk, links);
    g_string_append(page, "</tr>\n");
}

static void table_add(GString *page, const Ranking *ranking, GHashTable *links)
{
    g_string_append(
        page, "<section><h2>Ranking</h2><p class=\"run-small\">RPN is severity × occurrence × "
              "detection. Scores <span class=\"fmea-proposed\">(in brackets)</span> are "
              "proposed from what the run measured, and change no rank.</p>"
              "<div class=\"card\"><table id=\"ranking\"><thead><tr><th class=\"number\">#</th>"
              "<th>Failure mode</th><th class=\"number\">S</th><th class=\"number\">O</th>"
              "<th class=\"number\">D</th><th class=\"number\">RPN</th>"
              "<th class=\"fmea-evidence\">Evidence</th></tr></thead><tbody>\n");
    for (unsigned i = 0; i < ranking->risks->len; i++)
        risk_add(page, &g_array_index(ranking->risks, Risk, i), i + 1, links);
    g_string_append(page, "</tbody></table></div></section>\n");
}

static void cell_add(GString *page, const Ranking *ranking, int severity, int occurrence)
{
    int criticality = severity * occurrence;
    g_string_append_printf(page, "<div class=\"fmea-%s\">",
                           severity >= SEVERITY_FLAGGED || criticality >= CRITICALITY_HIGH ? "high"
                           : criticality >= CRITICALITY_MEDIUM ? "medium"
                                                               : "low");
    unsigned count = 0, rank = 0, first = 0;
    EvidenceState worst = EVIDENCE_HELD;
    g_autoptr(GString) names = g_string_new(NULL);
    ARRAY_FOREACH (const Risk, risk, ranking->risks) {
        rank++;
        if (risk->mode->severity != severity || risk->mode->occurrence != occurrence)
            continue;
        first = first ?: rank;
        worst = MAX(worst, risk->evidence->state);
        if (count++ < MATRIX_NAMES) {
            text_add(names, names->len ? "&#10;" : "", risk->mode->component, ": ");
            text_add(names, "", risk->mode->failure_mode, "");
            g_string_append_printf(names, " (%s)", evidence_label(risk->evidence->state));
        }
    }
    if (count)
        g_string_append_printf(page, "<a class=\"%s\" href=\"#rank-%u\" title=\"%s\">%u</a>",
                               evidence_name(worst), first, names->str, count);
    g_string_append(page, "</div>");
}

static void matrix_add(GString *page, const Ranking *ranking)
{
    g_string_append(page, "<section><h2>Risk matrix</h2><div class=\"card\">"
                          "<div class=\"fmea-matrix\"><b class=\"fmea-up\">Severity</b>\n");
    for (int severity = SCORES; severity > 0; severity--) {
        g_string_append_printf(page, "<span>%d</span>", severity);
        for (int occurrence = 1; occurrence <= SCORES; occurrence++)
            cell_add(page, ranking, severity, occurrence);
        g_string_append_c(page, '\n');
    }
    g_string_append(page, "<span></span>");
    for (int occurrence = 1; occurrence <= SCORES; occurrence++)
        g_string_append_printf(page, "<span>%d</span>", occurrence);
    g_string_append(page, "<b class=\"fmea-across\">Occurrence</b></div></div></section>\n");
}

static void legend_add(GString *page)
{
    g_string_append(page, "<p class=\"run-small fmea-legend\">A count or a line has the colour of "
                          "the worst evidence among its rows:");
    static const EvidenceState shown[] = {EVIDENCE_BROKE, EVIDENCE_UNTESTED, EVIDENCE_STALE,
                                          EVIDENCE_HELD};
    for (size_t i = 0; i < G_N_ELEMENTS(shown); i++)
        g_string_append_printf(page, " <span class=\"badge %s\">%s</span>", evidence_name(shown[i]),
                               evidence_label(shown[i]));
    g_string_append(page, "</p>");
}

GString *ranking_to_html(const Ranking *ranking, GHashTable *links)
{
    const char *title = ranking->worksheet->title ?: "Failure modes";
    static const char *const styles[] = {"style.css", "fmea.css", NULL};
    g_autofree char *style = web_files_join(styles, "");
    GString *page = html_begin(title, style, "");
    g_string_append(page, "<body>\n<main class=\"report\">\n<div class=\"run fmea\">\n");
    summary_add(page, ranking, title);
    g_string_append(page, "<div class=\"fmea-pictures\">");
    matrix_add(page, ranking);
    g_string_append(page, "<section><h2>Dependencies</h2><div class=\"card\">");
    ranking_add_map(ranking, page);
    g_string_append(page, "</div></section>\n");
    legend_add(page);
    g_string_append(page, "</div>\n");
    table_add(page, ranking, links);
    g_string_append(page, "</div>\n<footer>Squall " SQUALL_VERSION
                          "</footer>\n</main>\n</body>\n</html>\n");
    return page;
}
