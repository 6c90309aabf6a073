#include "cli/fmea/campaign.h"

#include "cli/asking/remote.h"
#include "cli/output.h"
#include "cli/running/endings.h"
#include "cli/running/perform.h"
#include "cli/terminal/progress.h"
#include "common/protocol.h"
#include "controller/report/extract.h"

static bool files_check(const GPtrArray *order, const Options *options, GError **error)
{
    if (remote_applies(options))
        return raise_error(error, ERROR_INVALID,
                           "--run runs on this host, but SQUALL_SERVER names a server; unset it");
    if (order->len == 0)
        return raise_error(error, ERROR_INVALID, "--run: no row names an experiment");
    g_autoptr(GString) problems = g_string_new(NULL);
    Roster *roster = NULL;
    PTR_ARRAY_FOREACH (const Evidence, evidence, order) {
        g_autoptr(GError) failure = NULL;
        g_autoptr(Experiment) experiment =
            evidence->files ? evidence_experiment(evidence, &failure) : NULL;
        if (!evidence->files)
            g_string_append_printf(problems, "\n%s", evidence->problem);
        else if (!experiment || !experiment_check_hosts(experiment, options, &roster, &failure))
            g_string_append_printf(problems, "\n%s: %s", evidence->path, failure->message);
    }
    roster_free(roster);
    return problems->len == 0 ||
           raise_error(error, ERROR_INVALID, "nothing was run, as not every experiment is valid:%s",
                       problems->str);
}

static void heading_show(const char *text)
{
    g_autoptr(Page) page = page_new(style_detect(STDERR_FILENO));
    page_paragraph(page, TONE_STRONG, "%s", text);
    output_aside(page->text->str);
}

static Result *evidence_run(const Evidence *evidence, const Options *options)
{
    g_autoptr(GArray) sets = g_array_new(false, false, sizeof(char *));
    JSON_FOREACH (set, evidence->sets) {
        const char *text = json_string_value(set);
        g_array_append_val(sets, text);
    }
    const Options own = {.yes = options->yes,
                         .policy = options->policy,
                         .inventory = options->inventory,
                         .fleet = options->fleet,
                         .set = sets,
                         .origin = (char *)"fmea"};
    g_autoptr(GError) error = NULL;
    g_autoptr(Experiment) experiment = evidence_experiment(evidence, &error);
    endings_defer();
    Progress *progress = progress_new(STDERR_FILENO, false);
    Result *result = experiment ? experiment_observe(experiment, &own, progress_observer(progress))
                                : result_from_error(NULL, error);
    progress_close(progress);
    result_print(result, false, true);
    output_aside("\n");
    result->interrupted |= endings_restore();
    return result;
}

static bool result_check_stored(const Result *result, GError **error)
{
    g_autoptr(json_t) run = json_pack("{ss so}", "verdict", verdict_name(result->verdict), "result",
                                      result_to_json(result));
    if (evidence_of_run(run) == EVIDENCE_UNTESTED)
        return true;
    g_autoptr(History) history = history_open(false, NULL);
    g_autoptr(json_t) stored =
        history ? history_dossier(history, result->id, G_MAXDOUBLE, NULL) : NULL;
    return g_str_equal(message_text(stored, "verdict"), verdict_name(result->verdict)) ||
           raise_error(error, ERROR_FAILED,
                       "the outcome of run %s (%s) is not in the history, so the evidence cannot "
                       "be told; nothing more was run",
                       result->id, verdict_name(result->verdict));
}

/* How long its hosts must now rest. */
static Duration result_cooldown(const Result *result)
{
    bool struck = false;
    ARRAY_FOREACH (const StepResult, step, result->steps)
        struck |= step->fault && step->status != STEP_PENDING;
    double cooldown = 0;
    if (struck)
        units_parse(UNIT_DURATION, message_text(result->limits, "cooldown"), &cooldown, NULL);
    return (Duration)cooldown;
}

/* False if a signal to end came first. */
static bool cooldown_wait(Duration cooldown)
{
    if (cooldown == 0)
        return true;
    sigset_t endings = endings_list(), before;
    pthread_sigmask(SIG_BLOCK, &endings, &before);
    g_autofree char *text =
        g_strdup_printf("waiting out the cooldown of %s", duration_format(cooldown).text);
    heading_show(text);
    Instant end = clock_now() + cooldown;
    bool ended = false;
    for (Duration left = cooldown; left > 0 && !ended; left = end - clock_now())
        ended = sigtimedwait(&endings, NULL, &(struct timespec){left / SECOND, left % SECOND}) > 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return !ended;
}

static void campaign_note(Campaign *campaign, const Evidence *evidence, const char *id,
                          const char *verdict, const char *reason)
{
    json_array_append_new(campaign->runs,
                          json_pack("{so ss? ss so?}", "experiment", json_text(evidence->path),
                                    "id", id, "verdict", verdict, "reason",
                                    reason ? json_text(reason) : NULL));
}

static bool verdict_stops(Verdict verdict)
{
    return verdict == VERDICT_ABORTED || verdict == VERDICT_INVALID || verdict == VERDICT_ERROR;
}

static void campaign_take_verdict(Campaign *campaign, Verdict verdict, const Options *options)
{
    if (verdict == VERDICT_FAILED && options->fmea.max_rpn < RPN_MAX) /* then its RPN decides */
        return;
    if (verdict_stops(verdict) || verdict_outranks(verdict, campaign->verdict))
        campaign->verdict = verdict;
}

bool campaign_run(Campaign *campaign, const Ranking *ranking, const Options *options,
                  GError **error)
{
    g_autoptr(GPtrArray) order = ranking_run_order(ranking);
    if (!files_check(order, options, error))
        return false;
    unsigned done = 0;
    for (bool going = true; going && done < order->len;) {
        const Evidence *evidence = order->pdata[done++];
        g_autofree char *heading = g_strdup_printf("[%u/%u] %s", done, order->len, evidence->path);
        heading_show(heading);
        g_autoptr(Result) result = evidence_run(evidence, options);
        campaign_note(campaign, evidence, result->id, verdict_name(result->verdict),
                      result->reason);
        if (!result_check_stored(result, error))
            return false;
        campaign_take_verdict(campaign, result->verdict, options);
        going = !verdict_stops(result->verdict);
        if (going && (result->interrupted ||
                      (done < order->len && !cooldown_wait(result_cooldown(result))))) {
            campaign->verdict = VERDICT_ABORTED;
            going = false;
        }
    }
    for (; done < order->len; done++)
        campaign_note(campaign, order->pdata[done], NULL, "skipped", NULL);
    return true;
}
