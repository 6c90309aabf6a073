/* A ranking as JSON and as CSV. */
#include "common/members.h"
#include "common/protocol.h"
#include "controller/fmea/csv_text.h"
#include "controller/fmea/ranking.h"

#define DUMP_FLAGS (JSON_ENSURE_ASCII | JSON_ENCODE_ANY | JSON_REAL_PRECISION(15))

static int dump_append(const char *text, size_t length, void *json)
{
    g_string_append_len(json, text, (gssize)length);
    return 0;
}

/* Takes the value. */
static void json_add_member(GString *json, const char *key, json_t *value)
{
    g_string_append(g_string_append(g_string_append(json, ", \""), key), "\": ");
    json_dump_callback(value, dump_append, json, DUMP_FLAGS);
    json_decref(value);
}

static json_t *proposal_to_json(const Proposal *proposal)
{
    if (!proposal->severity && !proposal->detection)
        return json_null();
    /* json_real makes NULL of NAN. */
    return json_pack("{so? so? so? so? so?}", "severity",
                     proposal->severity ? json_integer(proposal->severity) : NULL, "detection",
                     proposal->detection ? json_integer(proposal->detection) : NULL, "lost",
                     json_real(proposal->lost), "slowdown", json_real(proposal->slowdown),
                     "shown_after", json_real(proposal->shown_after));
}

static char *evidence_to_members(const Evidence *evidence)
{
    GString *json = g_string_new(NULL);
    json_add_member(json, "evidence", json_string(evidence_name(evidence->state)));
    json_add_member(json, "note", json_text_or_null(evidence->note));
    json_add_member(json, "run", json_text_or_null(evidence->run));
    json_add_member(json, "tested", evidence->run ? json_real(evidence->started) : json_null());
    json_add_member(json, "proposed", proposal_to_json(&evidence->proposal));
    return g_string_free(json, false);
}

static void risk_add_json(const Risk *risk, unsigned rank, GString *json)
{
    const FailureMode *mode = risk->mode;
    g_string_append_printf(json,
                           "{\"rank\": %u, \"row\": %u, \"rpn\": %d, \"flagged\": %s, "
                           "\"severity\": %d, \"occurrence\": %d, \"detection\": %d",
                           rank, mode->row, risk->rpn, risk->flagged ? "true" : "false",
                           (int)mode->severity, (int)mode->occurrence, (int)mode->detection);
    const char *const texts[][2] = {
        {"component", mode->component},   {"failure_mode", mode->failure_mode},
        {"cause", mode->cause},           {"effect", mode->effect},
        {"mitigation", mode->mitigation}, {"dependency", mode->dependency},
        {"experiment", mode->experiment}};
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
        json_add_member(json, texts[i][0], json_text_or_null(texts[i][1]));
}

/* As text, since a tree of ten thousand rows costs several times as much as ranking them. */
void ranking_add_json(const Ranking *ranking, GString *json)
{
    json_add_member(json, "title", json_text_or_null(ranking->worksheet->title));
    json_add_member(json, "worksheet", json_text_or_null(ranking->worksheet->path));
    json_t *counts = json_object();
    for (EvidenceState state = 0; state < EVIDENCE_COUNT; state++)
        json_object_set_new(counts, evidence_name(state), json_integer(ranking->counts[state]));
    json_add_member(json, "counts", counts);

    g_autoptr(GHashTable) members = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    PTR_ARRAY_FOREACH (Evidence, evidence, ranking->evidence)
        g_hash_table_insert(members, evidence, evidence_to_members(evidence));
    g_string_append(json, ", \"rows\": [");
    unsigned rank = 0;
    ARRAY_FOREACH (const Risk, risk, ranking->risks) {
        g_string_append(json, rank ? ", " : "");
        risk_add_json(risk, ++rank, json);
        g_string_append_c(g_string_append(json, g_hash_table_lookup(members, risk->evidence)), '}');
    }
    g_string_append_c(json, ']');
}

/* Empty for 0. */
static UnitText score_text(int64_t score)
{
    UnitText text = {""};
    if (score)
        g_snprintf(text.text, sizeof text.text, "%d", (int)score);
    return text;
}

static void risk_add_csv(const Risk *risk, bool absolute, GString *csv)
{
    const FailureMode *mode = risk->mode;
    const Evidence *evidence = risk->evidence;
    g_autofree char *folder = absolute && evidence->path && !g_path_is_absolute(evidence->path)
                                  ? g_get_current_dir()
                                  : NULL;
    g_autofree char *path = folder ? g_build_filename(folder, evidence->path, NULL)
                                   : g_strdup(absolute ? evidence->path : mode->experiment);
    g_autofree char *date = evidence_date(evidence);
    const UnitText scores[] = {score_text(mode->severity),
                               score_text(mode->occurrence),
                               score_text(mode->detection),
                               score_text(risk->rpn),
                               score_text(evidence->proposal.severity),
                               score_text(evidence->proposal.detection)};
    const char *cells[] = {mode->component,
                           mode->failure_mode,
                           mode->cause,
                           mode->effect,
                           mode->mitigation,
                           scores[0].text,
                           scores[1].text,
                           scores[2].text,
                           path,
                           mode->dependency,
                           scores[3].text,
                           risk->flagged ? "yes" : NULL,
                           evidence_label(evidence->state),
                           evidence->run,
                           date,
                           scores[4].text,
                           scores[5].text,
                           evidence->note};
    csv_add_line(csv, cells, G_N_ELEMENTS(cells));
}

GString *ranking_to_csv(const Ranking *ranking, bool absolute)
{
    static const char *const headings[] = {
        "component",          "failure mode", "cause",      "effect",
        "mitigation",         "severity",     "occurrence", "detection",
        "experiment",         "dependency",   "rpn",        "flagged",
        "evidence",           "run",          "tested",     "proposed severity",
        "proposed detection", "note"};
    GString *csv = g_string_new(NULL);
    csv_add_line(csv, headings, G_N_ELEMENTS(headings));
    ARRAY_FOREACH (const Risk, risk, ranking->risks)
        risk_add_csv(risk, absolute, csv);
    return csv;
}
