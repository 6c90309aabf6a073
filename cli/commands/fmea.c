#include "cli/fmea/campaign.h"
#include "cli/fmea/ranking_files.h"
#include "cli/output.h"
#include "cli/terminal/risks.h"
#include "cli/terminal/writer.h"
#include "common/protocol.h"

/* A sheet that has lost its rows would pass any `--max-rpn`. */
static Worksheet *worksheet_open(const char *path, GError **error)
{
    g_autoptr(Worksheet) worksheet = worksheet_load(path, error);
    if (!worksheet)
        return NULL;
    if (worksheet->modes->len == 0) {
        node_set_error(error, NULL, "%s has no failure modes", path);
        return NULL;
    }
    if (worksheet->code_page)
        output_complaint("the worksheet is not UTF-8, and was read as Windows-1252; if letters "
                         "look wrong, save it as \"CSV UTF-8\"");
    return g_steal_pointer(&worksheet);
}

static Ranking *ranking_read(const Worksheet *worksheet, const Options *options, GError **error)
{
    g_autoptr(json_t) sets = json_array();
    ARRAY_FOREACH (char *, set, options->set)
        if (json_array_append_new(sets, json_string(*set)) != 0) {
            g_set_error(error, SQUALL_ERROR, ERROR_INVALID, "--set: a value must be UTF-8");
            return NULL;
        }
    const Reach reach = options_reach(options);
    g_autofree char *identity = reach_identify(&reach);
    return ranking_new(worksheet, sets, identity, options->fmea.stale_after, error);
}

/* The numbers of the rows that `--max-rpn` fails. */
static json_t *unproven_list(const Ranking *ranking, int64_t max_rpn)
{
    json_t *rows = json_array();
    ARRAY_FOREACH (const Risk, risk, ranking->risks)
        if (risk_is_unproven_above(risk, max_rpn))
            json_array_append_new(rows, json_integer(risk->mode->row));
    return rows;
}

static int status_choose(const Campaign *campaign, bool unproven)
{
    bool trouble = campaign->verdict == VERDICT_ERROR || campaign->verdict == VERDICT_INVALID;
    return unproven && !trouble ? VERDICT_FAILED : (int)campaign->verdict;
}

static int ranking_print_json(const Ranking *ranking, json_t *runs, json_t *unproven, int status)
{
    g_autoptr(json_t) head =
        json_pack("{si sO sO}", "version", RESULT_VERSION, "runs", runs, "unproven", unproven);
    g_autofree char *members = json_dumps(head, JSON_ENSURE_ASCII | JSON_EMBED);
    g_autoptr(GString) json = g_string_append(g_string_new("{"), members);
    ranking_add_json(ranking, json);
    return output_text(g_string_append(json, "}\n")->str, status);
}

static int ranking_print_text(const Ranking *ranking, const Options *options, const json_t *runs,
                              int status)
{
    if (options_print_csv(options)) {
        g_autoptr(GString) csv = ranking_to_csv(ranking, false);
        return output_text(csv->str, status);
    }
    g_autoptr(Page) page = page_new(style_detect(STDOUT_FILENO));
    risks_draw(ranking, page);
    if (json_array_size(runs) > 0)
        risks_draw_runs(runs, page);
    return output_text(page->text->str, status);
}

static int ranking_print(const Ranking *ranking, const Options *options, const Campaign *campaign)
{
    g_autoptr(json_t) unproven = unproven_list(ranking, options->fmea.max_rpn);
    int status = status_choose(campaign, json_array_size(unproven) > 0);
    status = options->json ? ranking_print_json(ranking, campaign->runs, unproven, status)
                           : ranking_print_text(ranking, options, campaign->runs, status);
    if (json_array_size(unproven) > 0) {
        g_autoptr(Page) page = page_new(style_detect(STDERR_FILENO));
        risks_draw_unproven(ranking, options->fmea.max_rpn, page);
        write_fully(STDERR_FILENO, page->text->str);
    }
    return status;
}

static Ranking *ranking_settle(const Worksheet *worksheet, const Options *options,
                               Campaign *campaign, GError **error)
{
    g_autoptr(Ranking) ranking = ranking_read(worksheet, options, error);
    if (!ranking || !ranking_files_check(ranking, options, error))
        return NULL;
    if (!options->fmea.run)
        return g_steal_pointer(&ranking);
    return campaign_run(campaign, ranking, options, error) ? ranking_read(worksheet, options, error)
                                                           : NULL;
}

static int fmea_main(const Invocation *invocation)
{
    const Options *options = &invocation->options;
    g_autoptr(GError) error = NULL;
    if (options->json && options_print_csv(options)) {
        g_set_error(&error, SQUALL_ERROR, ERROR_INVALID, "--json and `--csv -` both need stdout");
        return output_failure(error, true);
    }
    g_autoptr(json_t) runs = json_array();
    Campaign campaign = {runs, VERDICT_PASSED};
    g_autoptr(Worksheet) worksheet = worksheet_open(invocation->operands->pdata[0], &error);
    g_autoptr(Ranking) ranking =
        worksheet ? ranking_settle(worksheet, options, &campaign, &error) : NULL;
    if (!ranking || !ranking_files_write(ranking, options, &error))
        return output_failure(error, options->json);
    return ranking_print(ranking, options, &campaign);
}

static const Param fmea_flags[] = {
    {"run", &param_flag, offsetof(Options, fmea.run),
     .help = "run the experiments, from the highest risk down"},
    {"max_rpn", &param_integer, offsetof(Options, fmea.max_rpn),
     "exit with 1 if a row above this RPN is untested, stale or broke",
     .fallback = G_STRINGIFY(RPN_MAX), .maximum = RPN_MAX},
    {"stale_after", &param_duration, offsetof(Options, fmea.stale_after),
     "how long a pass counts as evidence", PARAM_POSITIVE, .fallback = "30d"},
    {"set", &param_text, offsetof(Options, set),
     "set a variable in the experiments that have it, as NAME=VALUE", .flags = PARAM_LIST},
    {"csv", &param_text, offsetof(Options, fmea.csv),
     .help = "write the ranking to this CSV file, or with - to stdout"},
    FLAG_REPORT,
    FLAG_JSON,
    FLAG_YES,
    FLAG_INVENTORY,
    FLAG_FLEET,
    FLAG_POLICY,
    {0},
};

const Command command_fmea = {
    .name = "fmea",
    .operands = "FILE",
    .min_operands = 1,
    .max_operands = 1,
    .summary = "rank a worksheet's failure modes, and test them",
    .details = "Ranks the failure modes of a worksheet, in YAML or CSV, by severity times "
               "occurrence times detection. Shows what the history has on each, and proposes "
               "scores from what was measured. It never writes to the worksheet.",
    .flags = fmea_flags,
    .main = fmea_main,
};
