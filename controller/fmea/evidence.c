#include "controller/fmea/evidence.h"

#include <math.h>
#include <sys/stat.h>

#include "common/document.h"
#include "common/protocol.h"
#include "controller/report/extract.h"
#include "controller/result.h"

static const struct {
    const char *name, *label;
} states[] = {
    [EVIDENCE_HELD] = {"held", "held"},
    [EVIDENCE_STALE] = {"stale", "stale"},
    [EVIDENCE_UNTESTED] = {"untested", "never tested"},
    [EVIDENCE_MISSING] = {"missing", "file missing"},
    [EVIDENCE_INVALID] = {"invalid", "file invalid"},
    [EVIDENCE_BROKE] = {"broke", "broke"},
};

const char *evidence_label(EvidenceState state)
{
    return states[state].label;
}

const char *evidence_name(EvidenceState state)
{
    return states[state].name;
}

static Experiment *evidence_load(Evidence *evidence, const json_t *sets, GError **error)
{
    struct stat file;
    if (stat(evidence->path, &file) == 0 && !S_ISREG(file.st_mode)) { /* a pipe would block */
        g_set_error(error, SQUALL_ERROR, ERROR_INVALID, "%s is not a file", evidence->path);
        return NULL;
    }
    g_autoptr(Node) document = document_load(evidence->path, error);
    if (!document)
        return NULL;
    g_autofree const char **overrides = g_new0(const char *, json_array_size(sets) + 1);
    JSON_FOREACH (set, sets) {
        const char *text = json_string_value(set);
        g_autofree char *name = g_strndup(text, strcspn(text, "="));
        if (node_get(node_get(document, "vars"), name)) {
            overrides[json_array_size(evidence->sets)] = text;
            json_array_append(evidence->sets, (json_t *)set);
        }
    }
    return experiment_load(document, &(LoadOptions){overrides, .path = evidence->path}, error);
}

Evidence *evidence_new(const char *path, const json_t *sets)
{
    Evidence *evidence = g_new(Evidence, 1);
    *evidence = (Evidence){g_strdup(path), .sets = json_array(), .state = EVIDENCE_UNTESTED};
    if (!path)
        return evidence;
    evidence->real_path = realpath(path, NULL);
    bool missing = !evidence->real_path && (errno == ENOENT || errno == ENOTDIR);
    g_autoptr(GError) error = NULL;
    evidence->experiment = evidence_load(evidence, sets, &error);
    if (error) {
        evidence->state = missing ? EVIDENCE_MISSING : EVIDENCE_INVALID;
        evidence->problem = g_strdup(error->message);
        evidence->note = g_strndup(error->message, strcspn(error->message, "\n"));
    }
    return evidence;
}

void evidence_free(Evidence *evidence)
{
    experiment_free(evidence->experiment);
    json_decref(evidence->sets);
    g_free(evidence->path);
    g_free(evidence->real_path);
    g_free(evidence->note);
    g_free(evidence->problem);
    g_free(evidence->run);
    g_free(evidence);
}

static bool run_has_failed_step(const json_t *run)
{
    JSON_FOREACH (step, dossier_list(run, "steps"))
        if (g_str_equal(message_text(step, "status"), step_status_name(STEP_FAILED)))
            return true;
    return false;
}

EvidenceState evidence_of_run(const json_t *run)
{
    const char *verdict = message_text(run, "verdict");
    bool checked =
        dossier_has_check(run, "step", "held") || dossier_has_check(run, "recovery", "held");
    if (g_str_equal(verdict, "passed"))
        return checked ? EVIDENCE_HELD : EVIDENCE_UNTESTED;

    /* An error, a refusal or a stop outranks in the verdict what had broken before. */
    bool began =
        json_is_number(json_object_get(json_array_get(dossier_list(run, "steps"), 0), "started"));
    bool aborted = g_str_equal(verdict, "aborted");
    bool tripped = dossier_has_check(run, "abort", "broken") &&
                   (aborted || (began && g_str_equal(verdict, "error")));
    bool missed =
        dossier_has_check(run, "step", "broken") || dossier_has_check(run, "recovery", "broken");
    /* A program that failed leaves no check, and a run that was killed has stored none. */
    bool cut_short =
        aborted || g_str_equal(verdict, "running") || g_str_equal(verdict, "interrupted");
    bool broke = g_str_equal(verdict, "failed") || tripped || missed ||
                 (cut_short && run_has_failed_step(run));
    return broke ? EVIDENCE_BROKE : EVIDENCE_UNTESTED;
}

static bool run_is_evidence(const json_t *run)
{
    return evidence_of_run(run) != EVIDENCE_UNTESTED;
}

static void evidence_judge(Evidence *evidence, const json_t *run, Duration stale_after)
{
    g_autofree char *digest = source_digest(experiment_files(evidence->experiment));
    bool changed = !g_str_equal(digest, message_text(run, "digest"));
    double age = history_now() - evidence->started;
    const char *reason = message_text(run, "reason");
    evidence->state = evidence_of_run(run);
    if (evidence->state == EVIDENCE_BROKE)
        evidence->note =
            g_strconcat(*reason ? reason : "a step failed, in a run that has not ended",
                        changed ? "; the experiment has changed since" : "", NULL);
    else if (changed)
        evidence->note = g_strdup("the experiment has changed since it held");
    else if (fabs(age) * SECOND > (double)stale_after)
        evidence->note = g_strdup(age < 0 ? "its run is dated in the future"
                                          : "it held longer ago than --stale-after");
    if (evidence->state == EVIDENCE_HELD && evidence->note)
        evidence->state = EVIDENCE_STALE;
}

void evidence_gather(Evidence *evidence, SourceReader *reader, const char *reach,
                     Duration stale_after)
{
    if (!evidence->experiment || !evidence->real_path)
        return;
    g_autoptr(json_t) run = source_reader_find(
        reader, evidence->real_path, evidence->sets,
        experiment_has_hosts(evidence->experiment) ? reach : "", run_is_evidence);
    if (!run)
        return;
    evidence->run = g_strdup(message_text(run, "id"));
    evidence->started = json_number_value(json_object_get(run, "started"));
    evidence_judge(evidence, run, stale_after);
    if (evidence->state == EVIDENCE_STALE)
        return;
    g_autoptr(GArray) points = source_reader_points(reader, run);
    evidence->proposal = proposal_make(run, points, evidence->state == EVIDENCE_BROKE);
}

char *evidence_date(const Evidence *evidence)
{
    g_autoptr(GDateTime) time =
        evidence->run ? g_date_time_new_from_unix_utc((int64_t)evidence->started) : NULL;
    return time ? g_date_time_format(time, "%F") : NULL;
}
