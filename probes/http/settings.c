#include "probes/http/settings.h"

#include "probes/http/fields.h"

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
    {"http", &param_text, offsetof(HttpSettings, message.url), "the URL, http or https",
     .flags = PARAM_REQUIRED},
    {"method", &param_text, offsetof(HttpSettings, message.method),
     .help = "the method: GET by default, or POST with a body"},
    {"body", &param_any_text, offsetof(HttpSettings, message.body), .help = "the body to send"},
    {"expect_status", &param_status, offsetof(HttpSettings, expect_status),
     "the statuses that count as success", .flags = PARAM_LIST, .fallback = "2xx"},
    {"expect_body", &param_regex, offsetof(HttpSettings, expect_body),
     .help = "what the first 64 KiB of the reply's body must match"},
    {"expect_json", &param_field_checks, offsetof(HttpSettings, expect_json),
     .help = "the values that fields of a JSON reply must have"},
    {"value", &param_field_path, offsetof(HttpSettings, value),
     .help = "the field of a JSON reply that gives the probe's value"},
    {"keep_alive", &param_flag, offsetof(HttpSettings, message.keep_alive),
     .help = "reuse connections, rather than open one for each request"},
    PARAM_INCLUDE(credential_params),
    {0},
};

bool http_settings_validate(void *settings, const Node *map, GError **error)
{
    MessageSettings *http = &((HttpSettings *)settings)->message;
    if (!message_settings_validate(http, map, "http", error))
        return false;

    if (!http->method)
        http->method = g_strdup(http->body ? "POST" : "GET");
    if (!http_is_token(http->method))
        return node_fail(error, node_get(map, "method"),
                         "a method is one word, such as GET, with no space or line break");
    for (char *letter = http->method; *letter; letter++)
        *letter = g_ascii_toupper(*letter);

    const char *const need_body[] = {"body", "expect_body", "expect_json", "value"};
    for (size_t i = 0; i < G_N_ELEMENTS(need_body); i++)
        if (g_str_equal(http->method, "HEAD") && node_get(map, need_body[i]))
            return node_fail(error, node_get(map, need_body[i]),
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
