#include "controller/fmea/evidence.h"

#include <math.h>
#include <sys/stat.h>

#include "common/document.h"
#include "common/protocol.h"
#include "controller/model/model.h"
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

static void peers_add(GPtrArray *peers, const Step *step, const json_t *peer)
{
    JSON_FOREACH (item, peer)
        peers_add(peers, step, item);
    if (!json_is_string(peer))
        return;
    g_autoptr(GString) name = g_string_new(json_string_value(peer));
    step_describe_peer_hosts(step, name);
    if (!g_ptr_array_find_with_equal_func(peers, name->str, g_str_equal, NULL))
        g_ptr_array_add(peers, g_strdup(name->str));
}

static void steps_list_peers(const GPtrArray *steps, GPtrArray *peers)
{
    PTR_ARRAY_FOREACH (const Step, step, steps) {
        if (step->fault)
            peers_add(peers, step, json_object_get(step->fault->json, "peer"));
        steps_list_peers(step->children, peers);
    }
}

/* Borrows the text, and ends with NULL. */
static const char **evidence_overrides(const Evidence *evidence)
{
    const char **overrides = g_new0(const char *, json_array_size(evidence->sets) + 1);
    for (size_t i = 0; i < json_array_size(evidence->sets); i++)
        overrides[i] = json_string_value(json_array_get(evidence->sets, i));
    return overrides;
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
    JSON_FOREACH (set, sets) {
        const char *text = json_string_value(set);
        g_autofree char *name = g_strndup(text, strcspn(text, "="));
        if (node_get(node_get(document, "vars"), name))
            json_array_append(evidence->sets, (json_t *)set);
    }
    g_autofree const char **overrides = evidence_overrides(evidence);
    return experiment_load(document, &(LoadOptions){overrides, .path = evidence->path}, error);
}

Experiment *evidence_experiment(const Evidence *evidence, GError **error)
{
    g_autofree const char **overrides = evidence_overrides(evidence);
    return experiment_load_file(
        &(LoadOptions){overrides, .path = evidence->path, .files = evidence->files}, error);
}

static void evidence_take_experiment(Evidence *evidence, const Experiment *experiment)
{
    evidence->files = json_incref(experiment_files(experiment));
    evidence->digest = source_digest(evidence->files);
    evidence->peers = g_ptr_array_new_with_free_func(g_free);
    steps_list_peers(experiment->steps, evidence->peers);
    evidence->has_hosts = experiment_has_hosts(experiment);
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
    g_autoptr(Experiment) experiment = evidence_load(evidence, sets, &error);
    if (experiment) {
        evidence_take_experiment(evidence, experiment);
    } else {
        evidence->state = missing ? EVIDENCE_MISSING : EVIDENCE_INVALID;
        evidence->problem = g_strdup(error->message);
        evidence->note = g_strndup(error->message, strcspn(error->message, "\n"));
    }
    return evidence;
}

void evidence_free(Evidence *evidence)
{
    json_decref(evidence->files);
    g_free(evidence->digest);
    g_clear_pointer(&evidence->peers, g_ptr_array_unref);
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
    bool unended = g_str_equal(verdict, "running") || g_str_equal(verdict, "interrupted");
    bool tripped = dossier_has_check(run, "abort", "broken") &&
                   (aborted || (began && (unended || g_str_equal(verdict, "error"))));
    bool missed =
        dossier_has_check(run, "step", "broken") || dossier_has_check(run, "recovery", "broken");
    /* A program that failed leaves no check. */
    bool broke = g_str_equal(verdict, "failed") || tripped || missed ||
                 ((aborted || unended) && run_has_failed_step(run));
    return broke ? EVIDENCE_BROKE : EVIDENCE_UNTESTED;
}

static bool run_is_evidence(const json_t *run)
{
    return evidence_of_run(run) != EVIDENCE_UNTESTED;
}

static void evidence_judge(Evidence *evidence, const json_t *run, Duration stale_after)
{
    bool changed = !g_str_equal(evidence->digest, message_text(run, "digest"));
    double age = history_now() - evidence->started;
    const char *reason = message_text(run, "reason");
    evidence->state = evidence_of_run(run);
    if (evidence->state == EVIDENCE_BROKE)
        evidence->note = g_strconcat(*reason ? reason : "it broke in a run that has not ended",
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
    if (!evidence->files || !evidence->real_path)
        return;
    g_autoptr(json_t) run = source_reader_find(reader, evidence->real_path, evidence->sets,
                                               evidence->has_hosts ? reach : "", run_is_evidence);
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
