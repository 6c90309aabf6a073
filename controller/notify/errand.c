#include "controller/notify/errand.h"

#include <arpa/inet.h>

#include "probes/http/client.h"

#define CONNECT_PATIENCE (5 * SECOND)

G_DEFINE_AUTOPTR_CLEANUP_FUNC(CURLU, curl_url_cleanup)

typedef struct {
    const Errand *errand;
    GString *body;
} Receipt;

static char *url_part(CURLU *url, CURLUPart which)
{
    char *part = NULL;
    curl_url_get(url, which, &part, 0);
    char *copy = g_strdup(part);
    curl_free(part);
    return copy;
}

static bool url_has(CURLU *url, CURLUPart which)
{
    g_autofree char *part = url_part(url, which);
    return part;
}

/* libcurl answers for `localhost` itself, so no resolver can send that elsewhere. */
static bool host_is_loopback(const char *host)
{
    struct in_addr address;
    if (inet_pton(AF_INET, host, &address) == 1)
        return ntohl(address.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
    return g_ascii_strcasecmp(host, "localhost") == 0 || g_str_equal(host, "[::1]");
}

bool url_inspect(const char *url, UrlTraits *traits, GError **error)
{
    g_autoptr(CURLU) parsed = curl_url();
    if (!g_regex_match_simple("^https?://[^/]", url, G_REGEX_CASELESS, 0))
        return raise_error(error, ERROR_INVALID, "the URL must start with http:// or https://");
    CURLUcode code = curl_url_set(parsed, CURLUPART_URL, url, 0);
    if (code != CURLUE_OK)
        return raise_error(error, ERROR_INVALID, "the URL is not valid: %s",
                           curl_url_strerror(code));
    g_autofree char *host = url_part(parsed, CURLUPART_HOST);
    *traits = (UrlTraits){
        .tls = g_ascii_tolower(url[strlen("http")]) == 's',
        .loopback = host && host_is_loopback(host),
        .bare = !url_has(parsed, CURLUPART_USER) && !url_has(parsed, CURLUPART_PASSWORD) &&
                !strpbrk(url, "?#"),
    };
    return true;
}

static curl_socket_t receipt_open_socket(G_GNUC_UNUSED void *data,
                                         G_GNUC_UNUSED curlsocktype purpose,
                                         struct curl_sockaddr *address)
{
    return socket(address->family, address->socktype | SOCK_CLOEXEC, address->protocol);
}

static size_t receipt_on_body(char *bytes, G_GNUC_UNUSED size_t one, size_t count, void *data)
{
    Receipt *receipt = data;
    size_t limit = receipt->errand->limit;
    if (limit == 0)
        return count;
    return g_string_append_len(receipt->body, bytes, (gssize)count)->len > limit ? 0 : count;
}

static int receipt_on_progress(void *data, G_GNUC_UNUSED curl_off_t expected,
                               G_GNUC_UNUSED curl_off_t received, G_GNUC_UNUSED curl_off_t due,
                               G_GNUC_UNUSED curl_off_t sent)
{
    const Errand *errand = ((Receipt *)data)->errand;
    return errand->is_cancelled && errand->is_cancelled(errand->context);
}

static void handle_set_passage(CURL *handle, const UrlTraits *traits, Receipt *receipt)
{
    curl_easy_setopt(handle, CURLOPT_PROTOCOLS_STR, "http,https");
    if (!traits->tls || traits->loopback)
        curl_easy_setopt(handle, CURLOPT_PROXY, "");
    curl_easy_setopt(handle, CURLOPT_TIMEOUT_MS, (long)(receipt->errand->patience / MILLISECOND));
    curl_easy_setopt(handle, CURLOPT_CONNECTTIMEOUT_MS, (long)(CONNECT_PATIENCE / MILLISECOND));
    curl_easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(handle, CURLOPT_QUICK_EXIT, 1L); /* or giving up would wait for a look-up */
    curl_easy_setopt(handle, CURLOPT_OPENSOCKETFUNCTION, receipt_open_socket);
    curl_easy_setopt(handle, CURLOPT_WRITEFUNCTION, receipt_on_body);
    curl_easy_setopt(handle, CURLOPT_WRITEDATA, receipt);
    curl_easy_setopt(handle, CURLOPT_XFERINFOFUNCTION, receipt_on_progress);
    curl_easy_setopt(handle, CURLOPT_XFERINFODATA, receipt);
    curl_easy_setopt(handle, CURLOPT_NOPROGRESS, 0L);
}

/* The list is never empty, so its head, which the handle holds, stays as it is. */
static void handle_set_body(CURL *handle, const json_t *body, struct curl_slist *headers)
{
    g_autofree char *text = json_dumps(body, JSON_COMPACT | JSON_REAL_PRECISION(15));
    curl_easy_setopt(handle, CURLOPT_COPYPOSTFIELDS, text);
    for (const struct curl_slist *header = headers; header; header = header->next)
        if (g_ascii_strncasecmp(header->data, "Content-Type:", strlen("Content-Type:")) == 0)
            return;
    curl_slist_append(headers, "Content-Type: application/json");
}

static Response *response_collect(CURL *handle, GString *body)
{
    Response *response = g_new0(Response, 1);
    curl_off_t seconds = 0;
    curl_easy_getinfo(handle, CURLINFO_RESPONSE_CODE, &response->status);
    curl_easy_getinfo(handle, CURLINFO_RETRY_AFTER, &seconds);
    response->retry_after = CLAMP(seconds, 0, HOUR / SECOND) * SECOND;
    response->body = body;
    return response;
}

static void failure_explain(CURL *handle, CURLcode code, GError **error)
{
    long number = 0;
    curl_easy_getinfo(handle, CURLINFO_OS_ERRNO, &number);
    const char *text = code == CURLE_WRITE_ERROR ? "the answer is too long"
                       : code == CURLE_ABORTED_BY_CALLBACK
                           ? "no answer in time"
                           : transfer_failure_describe(code, (int)number);
    g_set_error(error, SQUALL_ERROR, ERROR_FAILED, "%c%s",
                g_ascii_islower(text[1]) ? g_ascii_tolower(text[0]) : text[0], text + 1);
}

Response *errand_perform(const Errand *errand, GError **error)
{
    UrlTraits traits;
    if (!url_inspect(errand->settings->url, &traits, error))
        return NULL;
    g_autoptr(GString) body = g_string_new(NULL);
    Receipt receipt = {errand, body};
    curl_global_init(CURL_GLOBAL_DEFAULT); /* counted, and never undone: a look-up may live on */
    CURL *handle = curl_easy_init();
    struct curl_slist *headers = message_apply(errand->message, handle);
    handle_set_passage(handle, &traits, &receipt);
    if (errand->body)
        handle_set_body(handle, errand->body, headers);
    CURLcode code = curl_easy_perform(handle);
    Response *response = code == CURLE_OK ? response_collect(handle, g_steal_pointer(&body)) : NULL;
    if (!response)
        failure_explain(handle, code, error);
    curl_easy_cleanup(handle);
    curl_slist_free_all(headers);
    return response;
}

void response_free(Response *response)
{
    g_string_free(response->body, true);
    g_free(response);
}
