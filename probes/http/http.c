/* The `http` probe: what a reply must show. */
#include <math.h>

#include "probes/http/client.h"
#include "probes/http/fields.h"
#include "probes/http/settings.h"
#include "probes/search.h"

#define BODY_PREFIX ((size_t)64 * 1024)
#define JSON_LIMIT_MIB 1

typedef struct {
    Search *body, *header;
} Mark;

typedef struct {
    const HttpSettings *settings;
    Search *expect_body;
    Mark marks[PROBE_MAX_MARKS];
    unsigned mark_count;
    bool matches_body, matches_header;
} Http;

static void http_on_header(void *context, Reply *reply, const char *line, size_t length)
{
    const Http *http = context;
    g_autofree char *text = g_strchomp(g_utf8_make_valid(line, (gssize)length));
    /* What came before a status line belonged to an interim reply. */
    if (g_str_has_prefix(text, "HTTP/")) {
        reply->header_marks = 0;
        return;
    }
    for (unsigned i = 0; *text && i < http->mark_count; i++)
        if (http->marks[i].header &&
            search_matches(http->marks[i].header, text, &reply->header_unjudged))
            reply->header_marks |= 1U << i;
}

static uint32_t marks_find(const Http *http, const Reply *reply, const char *body, bool *unjudged)
{
    uint32_t found = 0;
    for (unsigned i = 0; i < http->mark_count; i++) {
        const Mark *mark = &http->marks[i];
        if ((!mark->header || reply->header_marks & 1U << i) &&
            (!mark->body || search_matches(mark->body, body, unjudged)))
            found |= 1U << i;
    }
    return found;
}

static SampleOutcome json_judge(const HttpSettings *settings, Request *request, const Reply *reply,
                                char **detail)
{
    if (reply->overlong)
        return judged(SAMPLE_MISSING, detail, "the JSON reply is over %d MiB", JSON_LIMIT_MIB);
    g_autoptr(json_t) root = fields_parse(reply->body);
    if (!root)
        return judged(SAMPLE_FAILED, detail, "the reply is not JSON");

    const GPtrArray *checks = settings->expect_json ? settings->expect_json->children : NULL;
    PTR_ARRAY_FOREACH (const Node, check, checks) {
        const json_t *field = field_find(root, check->key->text);
        if (!field_equals(field, check->text))
            return judged(SAMPLE_FAILED, detail, "%s field %s", field ? "unexpected" : "no",
                          check->key->text);
    }
    if (!settings->value)
        return SAMPLE_OK;
    double value = field_number(field_find(root, settings->value));
    if (isnan(value))
        return judged(SAMPLE_FAILED, detail, "no number at %s", settings->value);
    request_note_value(request, value);
    return SAMPLE_OK;
}

static bool settings_need_json(const HttpSettings *settings)
{
    return settings->value || settings->expect_json;
}

static SampleOutcome http_judge(void *context, Request *request, const Reply *reply, char **detail)
{
    const Http *http = context;
    g_autofree char *body =
        g_utf8_make_valid(reply->body->str, (gssize)MIN(reply->body->len, BODY_PREFIX));
    bool unjudged = reply->header_unjudged;
    request_note_status(request, reply->status, marks_find(http, reply, body, &unjudged));
    if (unjudged)
        return judged(SAMPLE_MISSING, detail, "a check's pattern takes too long to match");
    if (!http_status_is_expected(http->settings, reply->status))
        return judged(SAMPLE_FAILED, detail, "status %d", reply->status);
    if (http->expect_body && !search_matches(http->expect_body, body, &unjudged))
        return unjudged ? judged(SAMPLE_MISSING, detail, "expect_body takes too long to match")
                        : judged(SAMPLE_FAILED, detail, "unexpected body");
    return settings_need_json(http->settings) ? json_judge(http->settings, request, reply, detail)
                                              : SAMPLE_OK;
}

static void http_free(void *context)
{
    Http *http = context;
    for (unsigned i = 0; i < http->mark_count; i++) {
        search_free(http->marks[i].body);
        search_free(http->marks[i].header);
    }
    search_free(http->expect_body);
    g_free(http);
}

static Http *http_new(const ProbeSpec *spec)
{
    Http *http = g_new0(Http, 1);
    http->settings = spec->settings;
    http->expect_body = search_new(http->settings->expect_body);
    http->matches_body = http->expect_body;
    ARRAY_FOREACH (const ReplyMark, mark, spec->marks) {
        http->marks[http->mark_count++] = (Mark){search_new(mark->body), search_new(mark->header)};
        http->matches_body = http->matches_body || mark->body;
        http->matches_header = http->matches_header || mark->header;
    }
    return http;
}

static void *http_open(Loop *loop, const ProbeSpec *spec, GError **error)
{
    Http *http = http_new(spec);
    ReplyReader reader = {.context = http,
                          .body_limit = http->matches_body ? BODY_PREFIX : 0,
                          .on_header = http->matches_header ? http_on_header : NULL,
                          .judge = http_judge,
                          .free = http_free};
    if (settings_need_json(http->settings))
        reader.body_limit = (size_t)JSON_LIMIT_MIB << 20;
    return client_open(loop, &http->settings->message, &reader, error);
}

static bool http_gives_value(const void *settings)
{
    return ((const HttpSettings *)settings)->value;
}

static const ProbeMethods http_methods = {http_open, client_begin, client_cancel, client_close};

const ProbeKind probe_http = {
    .name = "http",
    .summary = "requests a URL, and checks the status and the body",
    .params = http_params,
    .settings_size = sizeof(HttpSettings),
    .measures = MEASURES_REQUESTS,
    .validate = http_settings_validate,
    .gives_value = http_gives_value,
    .methods = &http_methods,
};
