#include "common/grpc.h"
#include "common/http.h"
#include "injector/faults/faults.h"
#include "injector/intercept/kind.h"

typedef struct {
    InterceptSettings common;
    int code; /* less 1, since OK is no error */
    char *message;
    HttpReply reply;
} Settings;

static const Param params[] = {
    {"code", &param_grpc_code, offsetof(Settings, code), "the status code, by name or number",
     .fallback = "UNAVAILABLE", .choices = grpc_code_names + 1},
    {"message", &param_body, offsetof(Settings, message), "the status message",
     .fallback = "injected by Squall"},
    PARAM_INCLUDE(grpc_fault_params),
    {0},
};

/* An error before any message is a response of headers alone. */
static bool validate(void *untyped, const Node *step, GError **error)
{
    Settings *settings = untyped;
    if (strlen(settings->message) > 1024)
        return node_fail(error, node_get(step, "message"), "a message has at most 1024 bytes");
    settings->reply = (HttpReply){.status = 200, .headers = headers_new()};
    Header headers[] = {
        {g_strdup("content-type"), g_strdup("application/grpc")},
        {g_strdup("grpc-status"), g_strdup_printf("%d", settings->code + 1)},
        {g_strdup("grpc-message"), g_uri_escape_string(settings->message, NULL, false)},
    };
    g_array_append_vals(settings->reply.headers, headers, G_N_ELEMENTS(headers));
    return grpc_fault_validate(untyped, step, error);
}

static void clear(void *settings)
{
    g_clear_pointer(&((Settings *)settings)->reply.headers, g_array_unref);
}

static Blow aim(const void *settings, G_GNUC_UNUSED double progress, G_GNUC_UNUSED GRand *random)
{
    return (Blow){BLOW_ANSWER, .reply = &((const Settings *)settings)->reply};
}

static const InterceptMethods methods = {INTERCEPT_METHODS, SUBJECT_GRPC, aim};

const FaultKind grpc_error_kind = {
    .name = "grpc.error",
    .summary = "Fail gRPC calls with a status code; the server never sees them",
    .params = params,
    .settings_size = sizeof(Settings),
    .validate = validate,
    .clear = clear,
    .methods = &methods.net.methods,
};
