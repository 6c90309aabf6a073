/* The `prometheus` probe: an instant query, through the server's HTTP API. */
#include <math.h>
#include <string.h>

#include "common/text.h"
#include "probes/http/client.h"
#include "probes/http/fields.h"

#define ENDPOINT "/api/v1/query"
#define REPLY_LIMIT_MIB 1
#define QUOTE_LIMIT 110

typedef struct {
    MessageSettings message;
    char *query;
} Settings;

static const Param params[] = {
    {"prometheus", &param_text, offsetof(Settings, message.url), "the server's URL",
     .flags = PARAM_REQUIRED},
    {"query", &param_text, offsetof(Settings, query), "PromQL that gives a scalar or one series",
     .flags = PARAM_REQUIRED},
    PARAM_INCLUDE(credential_params),
    {0},
};

/* Keeps a path under which the server is published, and any parameters of the URL. */
static char *url_for_query(const char *server, const char *query)
{
    g_autofree char *whole = g_strndup(server, strcspn(server, "#"));
    const char *parameters = whole + strcspn(whole, "?");
    GString *url = g_string_new_len(whole, parameters - whole);
    while (g_str_has_suffix(url->str, "/"))
        g_string_truncate(url, url->len - 1);
    if (!g_str_has_suffix(url->str, ENDPOINT))
        g_string_append(url, ENDPOINT);
    g_string_append_printf(url, "%s%cquery=", parameters, *parameters ? '&' : '?');
    g_string_append_uri_escaped(url, query, NULL, false);
    return g_string_free(url, false);
}

static bool prometheus_validate(void *data, const Node *map, GError **error)
{
    Settings *settings = data;
    if (!message_settings_validate(&settings->message, map, "prometheus", error))
        return false;
    g_autofree char *server = settings->message.url;
    settings->message.url = url_for_query(server, settings->query);
    return true;
}

static SampleOutcome missing_quote(const Reply *reply, char **detail, const char *lead,
                                   const json_t *words)
{
    const char *text = json_string_value(words);
    g_autofree char *hidden = message_hide_secrets(reply->message, text ? text : "no reason given");
    g_autofree char *quote = text_abridge(hidden, QUOTE_LIMIT);
    return judged(SAMPLE_MISSING, detail, "%s: %s", lead, quote);
}

static SampleOutcome point_judge(Request *request, const Reply *reply, const json_t *point,
                                 char **detail)
{
    const json_t *number = json_array_get(point, 1);
    double value = field_number(number);
    if (!json_is_string(number))
        return judged(SAMPLE_MISSING, detail, "the result holds no number");
    if (isnan(value))
        return missing_quote(reply, detail, "the result is not a finite number", number);
    request_note_value(request, value);
    return SAMPLE_OK;
}

static SampleOutcome result_judge(Request *request, const Reply *reply, json_t *root, char **detail)
{
    const json_t *type = field_find(root, "data.resultType");
    const json_t *result = field_find(root, "data.result");
    if (field_equals(type, "scalar"))
        return point_judge(request, reply, result, detail);
    if (!field_equals(type, "vector"))
        return missing_quote(reply, detail, "the result is neither a scalar nor an instant vector",
                             type);
    size_t count = json_array_size(result);
    if (count == 0)
        return judged(SAMPLE_MISSING, detail, "the result is empty");
    if (count > 1)
        return judged(SAMPLE_MISSING, detail,
                      "the result has %zu series; narrow the query, or wrap it in sum()", count);
    return point_judge(request, reply, json_object_get(json_array_get(result, 0), "value"), detail);
}

/* A warning tells of data that could not be reached, unless it is advice about the query. */
static const json_t *warning_find(json_t *root)
{
    size_t index = 0;
    const json_t *warning = NULL;
    json_array_foreach (json_object_get(root, "warnings"), index, warning)
        if (json_is_string(warning) && !g_str_has_prefix(json_string_value(warning), "PromQL "))
            return warning;
    return NULL;
}

static SampleOutcome prometheus_judge(G_GNUC_UNUSED void *context, Request *request,
                                      const Reply *reply, char **detail)
{
    g_autoptr(json_t) root = reply->overlong ? NULL : fields_parse(reply->body);
    const json_t *status = json_object_get(root, "status");
    /* A refusal's words are left out, since they may repeat the credentials. */
    if (field_equals(status, "error") && reply->status != 401 && reply->status != 403) {
        g_autofree char *lead = g_strdup_printf("error reply, status %d", reply->status);
        return missing_quote(reply, detail, lead, json_object_get(root, "error"));
    }
    if (reply->status != 200)
        return judged(SAMPLE_MISSING, detail, "status %d", reply->status);
    if (reply->overlong)
        return judged(SAMPLE_MISSING, detail, "the reply is over %d MiB: too many series",
                      REPLY_LIMIT_MIB);
    if (!root && reply->body->str[strspn(reply->body->str, " \t\r\n")] == '{')
        return judged(SAMPLE_MISSING, detail, "the reply's JSON is cut short or broken");
    if (!field_equals(status, "success"))
        return judged(SAMPLE_MISSING, detail, "the reply is not from Prometheus's query API");
    const json_t *warning = warning_find(root);
    return warning ? missing_quote(reply, detail, "the result may be partial", warning)
                   : result_judge(request, reply, root, detail);
}

static void *prometheus_open(Loop *loop, const ProbeSpec *spec, GError **error)
{
    const Settings *settings = spec->settings;
    const ReplyReader reader = {.body_limit = (size_t)REPLY_LIMIT_MIB << 20,
                                .is_source = true,
                                .judge = prometheus_judge,
                                .free = g_free};
    return client_open(loop, &settings->message, &reader, error);
}

static const ProbeMethods methods = {prometheus_open, client_begin, client_cancel, client_close};

const ProbeKind probe_prometheus = {
    .name = "prometheus",
    .summary = "takes a value from an instant query to a Prometheus server",
    .params = params,
    .settings_size = sizeof(Settings),
    .measures = MEASURES_VALUE,
    .rate = 2,
    .timeout = 2 * SECOND,
    .validate = prometheus_validate,
    .methods = &methods,
};
