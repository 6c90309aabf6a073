#include "probes/http/settings.h"

#include <curl/curl.h>
#include <string.h>

G_DEFINE_AUTOPTR_CLEANUP_FUNC(CURLU, curl_url_cleanup)

static bool status_parse(G_GNUC_UNUSED const Param *param, const Node *node, void *value,
                         GError **error)
{
    if (node->kind != NODE_SCALAR ||
        !g_regex_match_simple("^[1-5]([0-9]{2}|xx)\\z", node->text, G_REGEX_CASELESS, 0))
        return node_fail(error, node,
                         "expected a status such as 200, a class such as 2xx, or a list such as "
                         "[2xx, 404]");
    int number = (int)g_ascii_strtoll(node->text, NULL, 10);
    *(StatusRange *)value = number < 10 ? (StatusRange){number * 100, number * 100 + 99}
                                        : (StatusRange){number, number};
    return true;
}

static const ParamType param_status = {"STATUS", sizeof(StatusRange), .parse = status_parse};

const Param http_params[] = {
    {"http", &param_text, offsetof(HttpSettings, url), "the URL, http or https",
     .flags = PARAM_REQUIRED},
    {"method", &param_text, offsetof(HttpSettings, method),
     .help = "the method: GET by default, or POST with a body"},
    {"headers", &param_headers, offsetof(HttpSettings, headers), .help = "headers to send"},
    {"body", &param_any_text, offsetof(HttpSettings, body), .help = "the body to send"},
    {"expect_status", &param_status, offsetof(HttpSettings, expect_status),
     "the statuses that count as success", .flags = PARAM_LIST, .fallback = "2xx"},
    {"expect_body", &param_regex, offsetof(HttpSettings, expect_body),
     .help = "what the first 64 KiB of the reply's body must match"},
    {"keep_alive", &param_flag, offsetof(HttpSettings, keep_alive),
     .help = "reuse connections, rather than open one for each request"},
    {0},
};

static bool url_validate(const char *text, const Node *node, GError **error)
{
    if (!g_regex_match_simple("^https?://[^/]", text, G_REGEX_CASELESS, 0))
        return node_fail(error, node, "expected a URL that starts with http:// or https://");
    g_autoptr(CURLU) url = curl_url();
    CURLUcode code = curl_url_set(url, CURLUPART_URL, text, 0);
    if (code == CURLUE_OK)
        return true;
    bool spaced = strpbrk(text, " \t\r\n");
    return node_fail(error, node, "not a valid URL: %s",
                     spaced ? "it holds a space or a line break" : curl_url_strerror(code));
}

bool http_settings_validate(void *settings, const Node *map, GError **error)
{
    HttpSettings *http = settings;
    if (!url_validate(http->url, node_get(map, "http"), error))
        return false;

    if (!http->method)
        http->method = g_strdup(http->body ? "POST" : "GET");
    if (!http_is_token(http->method))
        return node_fail(error, node_get(map, "method"),
                         "a method is one word, such as GET, with no space or line break");
    for (char *letter = http->method; *letter; letter++)
        *letter = g_ascii_toupper(*letter);

    if (g_str_equal(http->method, "HEAD") && (http->body || http->expect_body))
        return node_fail(error, node_get(map, http->body ? "body" : "expect_body"),
                         "HEAD neither sends nor gets a body");
    return true;
}

bool http_status_is_expected(const HttpSettings *settings, long status)
{
    ARRAY_FOREACH (const StatusRange, range, settings->expect_status)
        if (status >= range->low && status <= range->high)
            return true;
    return false;
}
