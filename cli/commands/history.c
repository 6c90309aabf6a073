#include "controller/history/history.h"
#include "cli/asking/remote.h"
#include "cli/command.h"
#include "cli/output.h"
#include "cli/terminal/past.h"
#include "common/protocol.h"

#define SERVER_PAGE_MAX 1000

#define FILTER(name, help)                                                                         \
    {                                                                                              \
#name, &param_text, offsetof(Options, past.name), help, .flags = 0                         \
    }

static const Param history_flags[] = {
    FILTER(name, "only runs of this experiment"),
    FILTER(verdict, "only runs with this verdict, or: running, interrupted, missed"),
    FILTER(fault, "only runs with this kind of fault"),
    FILTER(host, "only runs with a step on this host"),
    FILTER(user, "only runs that this user started"),
    FILTER(since, "only runs since then: 7d, 2026-03-31 or '2026-03-31 14:00'"),
    FILTER(until, "only runs until then"),
    FILTER(before, "only runs older than this run, for the next page"),
    {"limit", &param_integer, offsetof(Options, past.limit),
     "at most this many runs, or experiments with --trends; 0 for all", .fallback = "20"},
    {"trends", &param_flag, offsetof(Options, past.trends),
     .help = "show how each experiment has fared"},
    {"file", &param_flag, offsetof(Options, past.file), .help = "print the file of RUN, as it ran"},
    FLAG_JSON,
    FLAGS_REMOTE,
    {0},
};

static bool flags_agree(const PastOptions *past, const char *run, GError **error)
{
    if (!run)
        return !past->file ||
               raise_error(error, ERROR_INVALID, "--file needs a RUN: an id, or 'last'");
    bool narrows = past->name || past->verdict || past->fault || past->host || past->user ||
                   past->since || past->until || past->before;
    return !(narrows || past->trends) ||
           raise_error(error, ERROR_INVALID, "filters and --trends do not go with a RUN");
}

static json_t *page_ask(const Options *options, const HistoryFilter *filter, GError **error)
{
    g_autoptr(GString) query = g_string_new(NULL);
    if (filter->limit)
        g_string_append_printf(query, "&limit=%" G_GINT64_FORMAT, filter->limit);
    const char *const texts[][2] = {{"name", filter->name}, {"verdict", filter->verdict},
                                    {"host", filter->host}, {"fault", filter->fault},
                                    {"user", filter->user}, {"before", filter->before}};
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
        if (texts[i][1]) {
            g_string_append_printf(query, "&%s=", texts[i][0]);
            g_string_append_uri_escaped(query, texts[i][1], NULL, false);
        }
    if (options->past.since)
        g_string_append_printf(query, "&since=%.3f", filter->since);
    if (options->past.until)
        g_string_append_printf(query, "&until=%.3f", filter->until);
    if (query->len > 0)
        query->str[0] = '?';
    return remote_get(
        options, g_string_prepend(query, options->past.trends ? "/trends" : "/runs")->str, error);
}

static json_t *runs_ask(const Options *options, const HistoryFilter *filter, GError **error)
{
    g_autoptr(json_t) runs = json_array();
    HistoryFilter page = *filter;
    for (int64_t wanted = filter->limit ? filter->limit : INT64_MAX; wanted > 0;) {
        page.limit = MIN(wanted, SERVER_PAGE_MAX);
        g_autoptr(json_t) reply = page_ask(options, &page, error);
        if (!reply)
            return NULL;
        json_t *more = json_object_get(reply, "runs");
        json_array_extend(runs, more);
        wanted = (int64_t)json_array_size(more) < page.limit ? 0 : wanted - page.limit;
        page.before = message_text(json_array_get(runs, json_array_size(runs) - 1), "id");
    }
    return json_pack("{sO}", "runs", runs);
}

static json_t *runs_find(const Options *options, GError **error)
{
    const PastOptions *past = &options->past;
    HistoryFilter filter = {past->name, past->verdict,          past->host,          past->fault,
                            past->user, .before = past->before, .limit = past->limit};
    if ((past->since && !history_parse_time(past->since, false, &filter.since, error)) ||
        (past->until && !history_parse_time(past->until, true, &filter.until, error)))
        return NULL;
    if (remote_applies(options))
        return (past->trends ? page_ask : runs_ask)(options, &filter, error);
    g_autoptr(History) history = history_open(false, error);
    json_t *found =
        history ? (past->trends ? history_trends : history_list)(history, &filter, error) : NULL;
    return found ? json_pack("{so}", past->trends ? "trends" : "runs", found) : NULL;
}

/* A file or a pipe gets the very bytes. */
static int file_print(const json_t *dossier, bool json)
{
    const char *path = message_text(dossier, "path");
    const json_t *text = json_object_get(json_object_get(dossier, "files"), path);
    if (!json_is_string(text)) {
        g_autoptr(GError) error = g_error_new(SQUALL_ERROR, ERROR_REFUSED, "run %s has no file",
                                              message_text(dossier, "id"));
        return output_failure(error, json);
    }
    if (json) {
        g_autoptr(json_t) object = json_pack("{ss sO}", "path", path, "text", text);
        return output_json(object, 0);
    }
    if (!isatty(STDOUT_FILENO))
        return output_text(json_string_value(text), 0);
    g_autoptr(Page) page = page_new(style_detect(STDOUT_FILENO));
    page_lines(page, json_string_value(text));
    return output_text(page->text->str, 0);
}

static int history_main(const Invocation *invocation)
{
    const Options *options = &invocation->options;
    const char *run = invocation->operands->len > 0 ? invocation->operands->pdata[0] : NULL;
    g_autoptr(GError) error = NULL;
    if (!flags_agree(&options->past, run, &error))
        return output_failure(error, options->json);
    g_autoptr(json_t) found =
        run ? dossier_fetch(options, run, &error) : runs_find(options, &error);
    json_object_del(found, "previous"); /* which only a server adds */
    if (!found)
        return output_failure(error, options->json);
    if (options->past.file)
        return file_print(found, options->json);
    if (options->json)
        return output_json(found, 0);
    g_autoptr(Page) page = page_new(style_detect(STDOUT_FILENO));
    if (run)
        past_run_draw(found, page);
    else if (options->past.trends)
        past_trends_draw(json_object_get(found, "trends"), page);
    else
        past_runs_draw(json_object_get(found, "runs"), page);
    return output_text(page->text->str, 0);
}

const Command command_history = {
    .name = "history",
    .operands = "[RUN]",
    .max_operands = 1,
    .summary = "list past runs, or show one",
    .details = "Lists the runs that this controller has made, the newest first. RUN is an id, the "
               "start of one, or 'last', and shows that run with its timeline.",
    .flags = history_flags,
    .main = history_main,
};
