/* The routes that read the history. Even their text is made on the archivist's thread. */
#include "common/protocol.h"
#include "controller/report/report.h"
#include "controller/serve/api.h"
#include "controller/serve/metrics.h"
#include "controller/sets.h"

#define RUNS_BY_DEFAULT 100

/* Without allow-same-origin, its scripts can reach nothing that the dashboard has stored. */
#define REPORT_POLICY                                                                              \
    "sandbox allow-scripts; default-src 'none'; script-src 'unsafe-inline'; "                      \
    "style-src 'unsafe-inline'; img-src data:; base-uri 'none'; form-action 'none'; "              \
    "frame-ancestors 'none'"

static const char *exchange_type(const Exchange *exchange)
{
    static const char *const types[][2] = {{"report.html", "text/html; charset=utf-8"},
                                           {"report.md", "text/markdown; charset=utf-8"},
                                           {"junit.xml", "application/xml"},
                                           {"metrics", METRICS_CONTENT_TYPE}};
    for (size_t i = 0; i < G_N_ELEMENTS(types); i++)
        if (g_str_equal(exchange_verb(exchange), types[i][0]))
            return types[i][1];
    return JSON_TYPE;
}

static void exchange_on_written(void *data, const GError *error)
{
    Exchange *exchange = data;
    if (error)
        exchange_fail_by(exchange, error, STATUS_NOT_FOUND);
    else
        exchange_send(exchange, STATUS_OK, exchange_type(exchange), exchange->text->str,
                      exchange->text->len);
}

static void exchange_consult(Exchange *exchange, Work work)
{
    worker_submit(exchange->server->archivist, work, exchange_on_written, exchange);
}

static void exchange_write(Exchange *exchange, const json_t *reply, GError **error)
{
    g_autofree char *text = json_dumps(reply, JSON_FORM);
    if (text)
        exchange->text = g_string_new(text);
    else
        g_set_error(error, SQUALL_ERROR, ERROR_FAILED, "cannot write the reply as JSON");
}

/* The route's last word says what is asked for, and names the reply's one member. */
static void search_work(void *data, GError **error)
{
    Exchange *exchange = data;
    const char *what = exchange_verb(exchange);
    g_autoptr(History) history = history_open(false, error);
    if (!history)
        return;
    g_autoptr(json_t) found = (g_str_equal(what, "runs") ? history_list : history_trends)(
        history, &exchange->input.filter, error);
    g_autoptr(json_t) reply = found ? json_pack("{sO}", what, found) : NULL;
    if (found)
        exchange_write(exchange, reply, error);
}

void api_list_runs(Exchange *exchange)
{
    if (!exchange->input.filter.limit)
        exchange->input.filter.limit = RUNS_BY_DEFAULT;
    exchange->input.filter.hides_sets = exchange->bearer.role < ROLE_OPERATOR;
    exchange_consult(exchange, search_work);
}

void api_show_trends(Exchange *exchange)
{
    exchange_consult(exchange, search_work);
}

/* A file, or a variable, may hold a password. */
static void dossier_censor(json_t *dossier, Role role)
{
    if (role < ROLE_OPERATOR) {
        sets_hide_in_run(json_object_get(dossier, "sets"), dossier);
        json_object_del(dossier, "files");
        json_object_del(dossier, "sets");
    }
}

/* `reply` holds the launcher's stand-in, if it has one. */
static json_t *exchange_read_dossier(const Exchange *exchange, GError **error)
{
    g_autoptr(GError) failure = NULL;
    double after = exchange->input.after;
    g_autoptr(History) history = history_open(false, &failure);
    json_t *dossier = history ? history_dossier(history, exchange->subject, after, &failure) : NULL;
    if (!dossier && !exchange->reply) {
        g_propagate_error(error, g_steal_pointer(&failure));
        return NULL;
    }
    json_t *previous = dossier && after < 0 ? history_previous(history, dossier, NULL) : NULL;
    if (!dossier)
        dossier = json_incref(exchange->reply);
    /* Whoever sees the verdict may start it again, which is refused until its process has gone. */
    if (exchange->reply && g_str_equal(message_text(exchange->reply, "verdict"), "running"))
        json_object_set_new(dossier, "verdict", json_string("running"));
    if (after < 0)
        json_object_set_new(dossier, "previous", previous ? previous : json_null());
    return dossier;
}

static void run_work(void *data, GError **error)
{
    Exchange *exchange = data;
    g_autoptr(json_t) dossier = exchange_read_dossier(exchange, error);
    if (!dossier)
        return;
    dossier_censor(json_object_get(dossier, "previous"), exchange->bearer.role);
    dossier_censor(dossier, exchange->bearer.role);
    exchange_write(exchange, dossier, error);
}

void api_show_run(Exchange *exchange)
{
    exchange->reply = launcher_dossier(exchange->server->launcher, exchange->subject);
    exchange_consult(exchange, run_work);
}

static void report_work(void *data, GError **error)
{
    Exchange *exchange = data;
    g_autoptr(json_t) dossier = exchange_read_dossier(exchange, error);
    if (!dossier)
        return;
    g_autoptr(json_t) previous = json_incref(json_object_get(dossier, "previous"));
    json_object_del(dossier, "previous");
    if (g_str_equal(exchange_verb(exchange), "report.html"))
        exchange->text = report_html(dossier, previous);
    else if (g_str_equal(exchange_verb(exchange), "report.md"))
        exchange->text = report_markdown(dossier, previous);
    else
        exchange->text = report_junit(dossier);
}

void api_show_report(Exchange *exchange)
{
    exchange_set_header(exchange, "Content-Security-Policy", REPORT_POLICY);
    exchange_set_header(exchange, "Content-Disposition", "attachment");
    exchange->reply = launcher_dossier(exchange->server->launcher, exchange->subject);
    exchange_consult(exchange, report_work);
}

static void metrics_work(void *data, GError **error G_GNUC_UNUSED)
{
    Exchange *exchange = data;
    g_autoptr(History) history = history_open(false, NULL);
    g_autoptr(json_t) trends = history ? history_trends(history, &(HistoryFilter){0}, NULL) : NULL;
    exchange->text = metrics_render(trends, json_object_get(exchange->reply, "status"),
                                    json_object_get(exchange->reply, "schedules"));
}

static void metrics_on_status(Exchange *exchange, json_t *status, const GError *error G_GNUC_UNUSED)
{
    exchange->reply = json_pack("{sO* so*}", "status", status, "schedules",
                                scheduler_describe(exchange->server->scheduler));
    exchange_consult(exchange, metrics_work);
}

void api_show_metrics(Exchange *exchange)
{
    bulletin_ask(exchange->server->status, exchange, metrics_on_status);
}
