/* The `grpc` probe: the standard health check, or a call with an empty message. */
#include "common/grpc.h"
#include "probes/http/client.h"
#include "probes/net/lookup.h"

#define HEALTH_METHOD "grpc.health.v1.Health/Check"
#define STATUS_HEADER "grpc-status:"
#define CODE_UNKNOWN 2

/* Before each message: whether it is compressed, and its length in 32 bits. */
#define FRAME_HEADER 5
#define MAX_SERVICE 1024
#define REPLY_LIMIT 64

/* The protobuf keys of field 1: the request's service, and the response's status. */
#define KEY_SERVICE 0x0a
#define KEY_STATUS 0x08

typedef struct {
    MessageSettings message; /* first, for PARAM_INCLUDE */
    Peer peer;
    char *service, *method;
    GArray *expect_code; /* int */
    bool tls;
} Settings;

typedef struct {
    const Settings *settings;
    GString *frame;
} Grpc;

static const Param params[] = {
    {"grpc", &param_peer, offsetof(Settings, peer), "the server's host and port",
     .flags = PARAM_REQUIRED},
    {"service", &param_any_text, offsetof(Settings, service),
     .help = "the service whose health is asked for; by default the whole server's"},
    {"method", &param_text, offsetof(Settings, method),
     .help = "a method to call in place of the health check, as package.Service/Method"},
    {"expect_code", &param_grpc_code, offsetof(Settings, expect_code),
     "the status codes of 'method' that count as success", .flags = PARAM_LIST, .fallback = "OK",
     .choices = grpc_code_names},
    {"tls", &param_flag, offsetof(Settings, tls), .help = "speak TLS, rather than plain text"},
    PARAM_INCLUDE(credential_params),
    {0},
};

static bool call_validate(const Settings *settings, const Node *map, GError **error)
{
    if (settings->method && settings->service)
        return node_fail(error, node_get(map, "service"),
                         "'service' is for the health check, which 'method' replaces");
    if (!settings->method && node_get(map, "expect_code"))
        return node_fail(error, node_get(map, "expect_code"), "'expect_code' needs a 'method'");
    if (settings->method && !g_regex_match_simple("^/?[A-Za-z_][A-Za-z0-9_.]*/[A-Za-z0-9_]+\\z",
                                                  settings->method, 0, 0))
        return node_fail(error, node_get(map, "method"),
                         "expected a method's full name, such as shop.Cart/Get");
    if (settings->service && strlen(settings->service) > MAX_SERVICE)
        return node_fail(error, node_get(map, "service"), "a service's name has at most %d bytes",
                         MAX_SERVICE);
    const char *const need_tls[] = {"ca", "cert", "key", "insecure"};
    for (size_t i = 0; !settings->tls && i < G_N_ELEMENTS(need_tls); i++)
        if (node_get(map, need_tls[i]))
            return node_fail(error, node_get(map, need_tls[i]), "'%s' needs 'tls: true'",
                             need_tls[i]);
    return true;
}

static bool grpc_validate(void *data, const Node *map, GError **error)
{
    Settings *settings = data;
    if (!peer_require_single(&settings->peer, node_get(map, "grpc"), 0, error) ||
        !call_validate(settings, map, error))
        return false;
    g_autofree char *host = peer_host(&settings->peer);
    bool bracketed = strchr(host, ':');
    const char *method = settings->method ? settings->method : HEALTH_METHOD;
    settings->message.url = g_strdup_printf("%s://%s%s%s:%u/%s", settings->tls ? "https" : "http",
                                            bracketed ? "[" : "", host, bracketed ? "]" : "",
                                            settings->peer.ports.low, method + (*method == '/'));
    settings->message.method = g_strdup("POST");
    return message_settings_validate(&settings->message, map, "grpc", error);
}

static void grpc_clear(void *settings)
{
    g_free(((Settings *)settings)->message.url);
    g_free(((Settings *)settings)->message.method);
}

static GString *frame_build(const char *service)
{
    GString *frame = g_string_new(NULL);
    if (service && *service) {
        size_t length = strlen(service);
        g_string_append_c(frame, KEY_SERVICE);
        for (; length >= 0x80; length >>= 7)
            g_string_append_c(frame, (char)(length | 0x80));
        g_string_append_c(frame, (char)length);
        g_string_append(frame, service);
    }
    const char header[FRAME_HEADER] = {0, 0, 0, (char)(frame->len >> 8), (char)frame->len};
    return g_string_prepend_len(frame, header, sizeof header);
}

static void grpc_prepare(void *context, CURL *handle, struct curl_slist *headers)
{
    const GString *frame = ((Grpc *)context)->frame;
    curl_easy_setopt(handle, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_2_PRIOR_KNOWLEDGE);
    curl_easy_setopt(handle, CURLOPT_POSTFIELDSIZE, (long)frame->len);
    curl_easy_setopt(handle, CURLOPT_POSTFIELDS, frame->str);
    curl_slist_append(headers, "Content-Type: application/grpc");
    curl_slist_append(headers, "TE: trailers");
}

/* The status, which comes in a header or a trailer, is kept as the mark of its number. */
static void grpc_on_header(G_GNUC_UNUSED void *context, Reply *reply, const char *line,
                           size_t length)
{
    g_autofree char *text = g_strndup(line, length);
    if (!g_str_has_prefix(text, STATUS_HEADER))
        return;
    guint64 code = CODE_UNKNOWN;
    g_ascii_string_to_unsigned(g_strstrip(text + strlen(STATUS_HEADER)), 10, 0, GRPC_CODE_COUNT - 1,
                               &code, NULL);
    reply->header_marks = 1U << code;
}

static SampleOutcome health_judge(const GString *body, char **detail)
{
    enum { UNKNOWN, SERVING };
    static const char *const names[] = {"UNKNOWN", "SERVING", "NOT_SERVING", "SERVICE_UNKNOWN"};
    if (body->len < FRAME_HEADER || body->str[0] != 0)
        return judged(SAMPLE_FAILED, detail, "malformed reply");
    const unsigned char *message = (const unsigned char *)body->str + FRAME_HEADER;
    bool stated = body->len >= FRAME_HEADER + 2 && message[0] == KEY_STATUS;
    unsigned health = stated && message[1] < G_N_ELEMENTS(names) ? message[1] : UNKNOWN;
    return health == SERVING ? SAMPLE_OK
                             : judged(SAMPLE_FAILED, detail, "health %s", names[health]);
}

static SampleOutcome grpc_judge(void *context, G_GNUC_UNUSED Request *request, const Reply *reply,
                                char **detail)
{
    const Settings *settings = ((Grpc *)context)->settings;
    int code = g_bit_nth_lsf(reply->header_marks, -1);
    if (code < 0)
        return judged(SAMPLE_FAILED, detail, "not a gRPC reply (status %d)", reply->status);
    ARRAY_FOREACH (const int, expected, settings->expect_code)
        if (*expected == code)
            return settings->method ? SAMPLE_OK : health_judge(reply->body, detail);
    return judged(SAMPLE_FAILED, detail, "code %s", grpc_code_names[code]);
}

static void grpc_free(void *context)
{
    g_string_free(((Grpc *)context)->frame, true);
    g_free(context);
}

static void *grpc_open(Loop *loop, const ProbeSpec *spec, GError **error)
{
    const Settings *settings = spec->settings;
    Grpc *grpc = g_new(Grpc, 1);
    *grpc = (Grpc){settings, frame_build(settings->service)};
    const ReplyReader reader = {.context = grpc,
                                .body_limit = REPLY_LIMIT,
                                .prepare = grpc_prepare,
                                .on_header = grpc_on_header,
                                .judge = grpc_judge,
                                .free = grpc_free};
    return client_open(loop, &settings->message, &reader, error);
}

static const ProbeMethods grpc_methods = {grpc_open, client_begin, client_cancel, client_close};

const ProbeKind probe_grpc = {
    .name = "grpc",
    .summary = "asks a gRPC server for its health, or calls a method",
    .params = params,
    .settings_size = sizeof(Settings),
    .measures = MEASURES_REQUESTS,
    .validate = grpc_validate,
    .clear = grpc_clear,
    .methods = &grpc_methods,
};
