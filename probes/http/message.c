#include "probes/http/message.h"

#include <string.h>

#define ID "{{id}}"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(CURLU, curl_url_cleanup)

struct Message {
    const MessageSettings *settings;
    Credentials *credentials;
};

/* `id` is made when it is first needed, since most probes have no use for one. */
static char *template_fill(const char *text, char **id)
{
    if (!strstr(text, ID))
        return g_strdup(text);
    if (!*id)
        *id = g_uuid_string_random();
    g_auto(GStrv) parts = g_strsplit(text, ID, -1);
    return g_strjoinv(*id, parts);
}

static bool url_validate(const char *template, const Node *node, GError **error)
{
    g_autofree char *id = NULL;
    g_autofree char *text = template_fill(template, &id);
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

bool message_settings_validate(const MessageSettings *settings, const Node *map,
                               const char *url_key, GError **error)
{
    bool tls = g_ascii_strncasecmp(settings->url, "https:", strlen("https:")) == 0;
    return url_validate(settings->url, node_get(map, url_key), error) &&
           credential_settings_validate(&settings->credentials, map, tls, error);
}

Message *message_new(const MessageSettings *settings, GError **error)
{
    Credentials *credentials = credentials_read(&settings->credentials, error);
    if (!credentials)
        return NULL;
    Message *message = g_new(Message, 1);
    *message = (Message){settings, credentials};
    return message;
}

void message_free(Message *message)
{
    credentials_free(message->credentials);
    g_free(message);
}

/* To libcurl `Name:` removes a header, and `Name;` sends it empty. */
static struct curl_slist *headers_append(struct curl_slist *list, const char *name,
                                         const char *value)
{
    g_autofree char *line = g_strconcat(name, *value ? ": " : ";", value, NULL);
    return curl_slist_append(list, line);
}

/* With `Connection: close` the server is not left reading, so it takes no notice of the reset. */
static struct curl_slist *headers_build(const Message *message, char **id)
{
    struct curl_slist *headers = NULL;
    bool close = !message->settings->keep_alive;
    ARRAY_FOREACH (const Header, header, message->settings->credentials.headers.plain) {
        g_autofree char *value = template_fill(header->value, id);
        headers = headers_append(headers, header->name, value);
        close = close && g_ascii_strcasecmp(header->name, "Connection") != 0;
    }
    ARRAY_FOREACH (const Header, header, message->credentials->headers)
        headers = headers_append(headers, header->name, header->value);
    if (close)
        headers = curl_slist_append(headers, "Connection: close");
    return curl_slist_append(headers, "Expect:");
}

static void handle_set_method(CURL *handle, const MessageSettings *settings, char **id)
{
    const char *method = settings->method ? settings->method : "GET";
    curl_easy_setopt(handle, CURLOPT_CUSTOMREQUEST, method);
    if (g_str_equal(method, "HEAD"))
        curl_easy_setopt(handle, CURLOPT_NOBODY, 1L);

    /* Servers want a length from these methods, even of nothing. */
    const char *const with_body[] = {"POST", "PUT", "PATCH", NULL};
    if (settings->body || g_strv_contains(with_body, method)) {
        g_autofree char *body = template_fill(settings->body ? settings->body : "", id);
        curl_easy_setopt(handle, CURLOPT_COPYPOSTFIELDS, body);
    }
}

struct curl_slist *message_apply(const Message *message, CURL *handle)
{
    g_autofree char *id = NULL;
    g_autofree char *url = template_fill(message->settings->url, &id);
    struct curl_slist *headers = headers_build(message, &id);
    curl_easy_setopt(handle, CURLOPT_URL, url);
    curl_easy_setopt(handle, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(handle, CURLOPT_USERAGENT, "squall/" SQUALL_VERSION);
    curl_easy_setopt(handle, CURLOPT_HTTPHEADER, headers);
    handle_set_method(handle, message->settings, &id);
    credentials_set_tls(message->credentials, handle);
    return headers;
}

char *message_hide_secrets(const Message *message, const char *text)
{
    GString *hidden = g_string_new(text);
    PTR_ARRAY_FOREACH (const char, secret, message->credentials->values)
        g_string_replace(hidden, secret, "[secret]", 0);
    return g_string_free(hidden, false);
}
