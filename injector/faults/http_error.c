#include "common/http.h"
#include "injector/faults/faults.h"
#include "injector/intercept/kind.h"

typedef struct {
    InterceptSettings common;
    HttpReply reply;
} Settings;

static const Param params[] = {
    {"status", &param_integer, offsetof(Settings, reply.status), "the status of the response",
     .fallback = "503"},
    {"reply_headers", &param_headers, offsetof(Settings, reply.headers),
     "its headers, such as Retry-After", .flags = PARAM_REPEATED},
    {"reply_body", &param_body, offsetof(Settings, reply.body), .help = "its body"},
    PARAM_INCLUDE(http_fault_params),
    {0},
};

static bool validate(void *untyped, const Node *step, GError **error)
{
    static const char *const framing[] = {"content-length", "transfer-encoding", "connection",
                                          "keep-alive",     "upgrade",           NULL};
    const HttpReply *reply = &((const Settings *)untyped)->reply;
    if (reply->status < 200 || reply->status > 599)
        return node_fail(error, node_get(step, "status"), "expected a status from 200 to 599");
    size_t size = 0;
    ARRAY_FOREACH (const Header, header, reply->headers) {
        g_autofree char *name = g_ascii_strdown(header->name, -1);
        if (g_strv_contains(framing, name))
            return node_fail(error, node_get(step, "reply_headers"), "Squall sets %s itself",
                             header->name);
        size += strlen(name) + strlen(header->value) + HEAD_BYTES / HEAD_FIELDS;
    }
    if (size > HEAD_BYTES / 2)
        return node_fail(error, node_get(step, "reply_headers"), "these headers are over 32KiB");
    return http_fault_validate(untyped, step, error);
}

static Blow aim(const void *settings, G_GNUC_UNUSED double progress, G_GNUC_UNUSED GRand *random)
{
    return (Blow){BLOW_ANSWER, .reply = &((const Settings *)settings)->reply};
}

static const InterceptMethods methods = {INTERCEPT_METHODS, SUBJECT_HTTP, aim};

const FaultKind http_error_kind = {
    .name = "http.error",
    .summary = "Answer HTTP requests with an error; the server never sees them",
    .params = params,
    .settings_size = sizeof(Settings),
    .validate = validate,
    .methods = &methods.net.methods,
};
