/* The `http` probe: one libcurl transfer for each request. */
#include <sys/resource.h>
#include <sys/socket.h>

#include "probes/http/multi.h"
#include "probes/http/settings.h"
#include "probes/methods.h"

#define BODY_PREFIX ((size_t)64 * 1024)

/* Bounds a pattern's backtracking, which runs on the loop. */
#define MATCH_LIMIT "(*LIMIT_MATCH=250000)"

/* libcurl gives each name look-up a thread that cannot be cancelled, and a pair of sockets. */
#define MAX_LOOKUPS 256
#define DESCRIPTORS_PER_LOOKUP 3

/* Left for the rest of the process, which must still be able to start a rollback. */
#define SPARE_DESCRIPTORS 64

typedef struct {
    const HttpSettings *settings;
    Multi *multi;
    struct curl_slist *headers;
    GRegex *expect_body;
    GHashTable *lookups; /* the set of transfers that are waiting for an address */
    rlim_t descriptor_limit;
} Http;

typedef struct {
    Http *http;
    Request *request; /* NULL once it is cancelled, and only its look-up is still awaited */
    CURL *handle;
    GString *body;
    unsigned sockets;
    bool sent, retried, starved;
} Transfer;

static void transfer_free(Transfer *transfer)
{
    multi_remove(transfer->http->multi, transfer->handle);
    g_hash_table_remove(transfer->http->lookups, transfer);
    curl_easy_cleanup(transfer->handle);
    g_string_free(transfer->body, true);
    g_free(transfer);
}

static int transfer_on_lookup(G_GNUC_UNUSED void *resolver, G_GNUC_UNUSED void *reserved,
                              void *data)
{
    Transfer *transfer = data;
    /* libcurl silently repeats a request whose reused connection broke, which would hide it. */
    transfer->retried = transfer->sent;
    if (!transfer->retried)
        g_hash_table_add(transfer->http->lookups, transfer);
    return transfer->retried;
}

static int transfer_on_send(void *data, G_GNUC_UNUSED char *peer, G_GNUC_UNUSED char *local,
                            G_GNUC_UNUSED int peer_port, G_GNUC_UNUSED int local_port)
{
    Transfer *transfer = data;
    transfer->retried = transfer->sent;
    transfer->sent = true;
    return transfer->retried ? CURL_PREREQFUNC_ABORT : CURL_PREREQFUNC_OK;
}

static curl_socket_t transfer_open_socket(void *data, G_GNUC_UNUSED curlsocktype purpose,
                                          struct curl_sockaddr *address)
{
    Transfer *transfer = data;
    g_hash_table_remove(transfer->http->lookups, transfer);
    if (!transfer->request)
        return CURL_SOCKET_BAD;

    auto_fd fd = socket(address->family, address->socktype | SOCK_CLOEXEC, address->protocol);
    if (fd < 0 && errno == EAFNOSUPPORT)
        return CURL_SOCKET_BAD;
    transfer->starved = fd < 0 || (rlim_t)fd + SPARE_DESCRIPTORS > transfer->http->descriptor_limit;
    if (transfer->starved)
        return CURL_SOCKET_BAD;

    /* Closing with a reset leaves no TIME_WAIT, which would use up the ports at 470 a second. */
    const struct linger reset = {.l_onoff = 1};
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &reset, sizeof reset);
    transfer->sockets++;
    return g_steal_fd(&fd);
}

static size_t transfer_on_body(char *bytes, G_GNUC_UNUSED size_t one, size_t count, void *data)
{
    Transfer *transfer = data;
    if (transfer->http->expect_body)
        g_string_append_len(transfer->body, bytes,
                            (gssize)MIN(count, BODY_PREFIX - transfer->body->len));
    return count;
}

static SampleOutcome transfer_judge_reply(const Transfer *transfer, char **detail)
{
    long status = 0;
    curl_easy_getinfo(transfer->handle, CURLINFO_RESPONSE_CODE, &status);
    if (!http_status_is_expected(transfer->http->settings, status)) {
        *detail = g_strdup_printf("status %ld", status);
        return SAMPLE_FAILED;
    }
    if (!transfer->http->expect_body)
        return SAMPLE_OK;

    g_autoptr(GError) error = NULL;
    g_autofree char *body = g_utf8_make_valid(transfer->body->str, (gssize)transfer->body->len);
    if (g_regex_match_full(transfer->http->expect_body, body, -1, 0, 0, NULL, &error))
        return SAMPLE_OK;
    *detail = g_strdup(error ? "expect_body takes too long to match" : "unexpected body");
    return error ? SAMPLE_MISSING : SAMPLE_FAILED;
}

static const char *failure_describe(CURLcode code, int number)
{
    switch (code) {
    case CURLE_COULDNT_RESOLVE_HOST:
        return "name not resolved";
    case CURLE_COULDNT_CONNECT:
        return number ? g_strerror(number) : "cannot connect";
    case CURLE_SEND_ERROR:
    case CURLE_RECV_ERROR:
        return number == ECONNRESET || number == EPIPE ? "connection reset" : "connection broken";
    case CURLE_GOT_NOTHING:
        return "connection closed";
    case CURLE_PARTIAL_FILE:
        return "reply cut short";
    case CURLE_OPERATION_TIMEDOUT:
        return "timeout";
    case CURLE_UNSUPPORTED_PROTOCOL:
    case CURLE_WEIRD_SERVER_REPLY:
    case CURLE_OUT_OF_MEMORY: /* also how libcurl refuses an endless header */
        return "malformed reply";
    case CURLE_PEER_FAILED_VERIFICATION:
        return "certificate not trusted";
    case CURLE_SSL_CONNECT_ERROR:
        return "handshake failed";
    default:
        return curl_easy_strerror(code);
    }
}

static SampleOutcome transfer_judge_failure(const Transfer *transfer, CURLcode code, char **detail)
{
    long number = 0;
    curl_easy_getinfo(transfer->handle, CURLINFO_OS_ERRNO, &number);
    /* With several addresses, EADDRNOTAVAIL may only mean that this host has no IPv6. */
    bool portless = number == EADDRNOTAVAIL && transfer->sockets == 1;
    if (code == CURLE_COULDNT_CONNECT && (transfer->starved || portless)) {
        *detail = g_strdup(transfer->starved ? "Squall ran out of descriptors"
                                             : "Squall has no local address or port for it");
        return SAMPLE_MISSING;
    }
    *detail =
        g_strdup(transfer->retried ? "connection closed" : failure_describe(code, (int)number));
    if (g_ascii_islower((*detail)[1]))
        (*detail)[0] = g_ascii_tolower((*detail)[0]);
    return SAMPLE_FAILED;
}

static void transfer_on_done(void *data, CURLcode code)
{
    Transfer *transfer = data;
    if (transfer->request) {
        g_autofree char *detail = NULL;
        SampleOutcome outcome = code == CURLE_OK ? transfer_judge_reply(transfer, &detail)
                                                 : transfer_judge_failure(transfer, code, &detail);
        if (code == CURLE_OK)
            request_note_reply(transfer->request);
        request_finish(transfer->request, outcome, detail);
    }
    transfer_free(transfer);
}

static void handle_set_request(CURL *handle, const Http *http)
{
    const HttpSettings *settings = http->settings;
    curl_easy_setopt(handle, CURLOPT_URL, settings->url);
    curl_easy_setopt(handle, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(handle, CURLOPT_USERAGENT, "squall/" SQUALL_VERSION);
    curl_easy_setopt(handle, CURLOPT_HTTPHEADER, http->headers);
    curl_easy_setopt(handle, CURLOPT_CUSTOMREQUEST, settings->method);
    if (g_str_equal(settings->method, "HEAD"))
        curl_easy_setopt(handle, CURLOPT_NOBODY, 1L);

    /* Servers want a length from these methods, even of nothing. */
    const char *const with_body[] = {"POST", "PUT", "PATCH", NULL};
    if (settings->body || g_strv_contains(with_body, settings->method))
        curl_easy_setopt(handle, CURLOPT_POSTFIELDS, settings->body ? settings->body : "");
}

static void handle_set_connection(CURL *handle, const Http *http)
{
    curl_easy_setopt(handle, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(handle, CURLOPT_PROXY, "");
    curl_easy_setopt(handle, CURLOPT_DNS_CACHE_TIMEOUT, 0L);
    curl_easy_setopt(handle, CURLOPT_FORBID_REUSE, (long)!http->settings->keep_alive);
    curl_easy_setopt(handle, CURLOPT_FRESH_CONNECT, (long)!http->settings->keep_alive);
    curl_easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
    /* Otherwise removing a handle waits for its look-up. */
    curl_easy_setopt(handle, CURLOPT_QUICK_EXIT, 1L);
    /* Otherwise each connection parses the whole bundle, on the loop. The folder of the same
     * certificates remains, from which only the issuer is read. */
    curl_easy_setopt(handle, CURLOPT_CAINFO, NULL);
}

static void handle_set_callbacks(CURL *handle, Transfer *transfer)
{
    curl_easy_setopt(handle, CURLOPT_PRIVATE, transfer);
    curl_easy_setopt(handle, CURLOPT_RESOLVER_START_FUNCTION, transfer_on_lookup);
    curl_easy_setopt(handle, CURLOPT_RESOLVER_START_DATA, transfer);
    curl_easy_setopt(handle, CURLOPT_OPENSOCKETFUNCTION, transfer_open_socket);
    curl_easy_setopt(handle, CURLOPT_OPENSOCKETDATA, transfer);
    curl_easy_setopt(handle, CURLOPT_PREREQFUNCTION, transfer_on_send);
    curl_easy_setopt(handle, CURLOPT_PREREQDATA, transfer);
    curl_easy_setopt(handle, CURLOPT_WRITEFUNCTION, transfer_on_body);
    curl_easy_setopt(handle, CURLOPT_WRITEDATA, transfer);
}

static void *http_begin(void *state, Request *request, const char **obstacle)
{
    Http *http = state;
    if (g_hash_table_size(http->lookups) >= MAX_LOOKUPS) {
        *obstacle = "too many name look-ups are unanswered";
        return NULL;
    }
    Transfer *transfer = g_new0(Transfer, 1);
    *transfer = (Transfer){http, request, curl_easy_init(), .body = g_string_new(NULL)};
    handle_set_request(transfer->handle, http);
    handle_set_connection(transfer->handle, http);
    handle_set_callbacks(transfer->handle, transfer);
    if (multi_add(http->multi, transfer->handle))
        return transfer;
    transfer_free(transfer);
    *obstacle = "libcurl cannot start a transfer";
    return NULL;
}

/* A transfer stays for as long as its look-up, so that the threads can be counted. */
static void http_cancel(void *state, void *work)
{
    Http *http = state;
    Transfer *transfer = work;
    transfer->request = NULL;
    if (!g_hash_table_contains(http->lookups, transfer))
        transfer_free(transfer);
}

/* With `Connection: close` the server is not left reading, so it takes no notice of the reset. */
static struct curl_slist *headers_build(const HttpSettings *settings)
{
    struct curl_slist *headers = NULL;
    bool close = !settings->keep_alive;
    ARRAY_FOREACH (const Header, header, settings->headers) {
        /* To libcurl `Name:` removes a header, and `Name;` sends it empty. */
        g_autofree char *line =
            g_strconcat(header->name, *header->value ? ": " : ";", header->value, NULL);
        headers = curl_slist_append(headers, line);
        close = close && g_ascii_strcasecmp(header->name, "Connection") != 0;
    }
    if (close)
        headers = curl_slist_append(headers, "Connection: close");
    return curl_slist_append(headers, "Expect:");
}

/* Raises the soft limit by what this probe may need, and returns it. */
static rlim_t descriptors_reserve(const ProbeSpec *spec)
{
    double requests = MIN(spec->rate * (double)spec->timeout / SECOND + 1, PROBE_MAX_OUTSTANDING);
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    rlim_t wanted =
        limit.rlim_cur + (rlim_t)requests + (rlim_t)MAX_LOOKUPS * DESCRIPTORS_PER_LOOKUP;
    const struct rlimit raised = {MIN(wanted, limit.rlim_max), limit.rlim_max};
    return setrlimit(RLIMIT_NOFILE, &raised) == 0 ? raised.rlim_cur : limit.rlim_cur;
}

static void *http_open(Loop *loop, const ProbeSpec *spec, GError **error)
{
    const HttpSettings *settings = spec->settings;
    g_autoptr(GRegex) expect_body = NULL;
    if (settings->expect_body) {
        g_autofree char *pattern =
            g_strconcat(MATCH_LIMIT, g_regex_get_pattern(settings->expect_body), NULL);
        expect_body = g_regex_new(pattern, 0, 0, error);
        if (!expect_body)
            return NULL;
    }
    Multi *multi = multi_new(loop, transfer_on_done, error);
    if (!multi)
        return NULL;

    Http *http = g_new0(Http, 1);
    *http = (Http){.settings = settings,
                   .multi = multi,
                   .headers = headers_build(settings),
                   .expect_body = g_steal_pointer(&expect_body),
                   .lookups = g_hash_table_new(NULL, NULL),
                   .descriptor_limit = descriptors_reserve(spec)};
    return http;
}

static void http_close(void *state)
{
    Http *http = state;
    g_list_free_full(g_hash_table_get_keys(http->lookups), (GDestroyNotify)transfer_free);
    g_hash_table_unref(http->lookups);
    multi_free(http->multi);
    curl_slist_free_all(http->headers);
    g_clear_pointer(&http->expect_body, g_regex_unref);
    g_free(http);
}

static const ProbeMethods http_methods = {
    .open = http_open,
    .begin = http_begin,
    .cancel = http_cancel,
    .close = http_close,
};

const ProbeKind probe_http = {
    .name = "http",
    .summary = "requests a URL, and checks the status and the body",
    .params = http_params,
    .settings_size = sizeof(HttpSettings),
    .measures = MEASURES_REQUESTS,
    .validate = http_settings_validate,
    .methods = &http_methods,
};
