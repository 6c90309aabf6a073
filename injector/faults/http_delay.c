#include "injector/faults/faults.h"
#include "injector/intercept/kind.h"

typedef struct {
    DelaySettings common;
    BlowKind at;
} Settings;

/* In the order of BlowKind. */
static const char *const places[] = {"request", "response", "body", NULL};

static const Param params[] = {
    {.type = &param_include, .offset = offsetof(DelaySettings, delay), .table = delay_params},
    {"at", &param_choice, offsetof(Settings, at),
     "what is held: the request, the response, or only the response's body", .fallback = "request",
     .choices = places},
    PARAM_INCLUDE(http_fault_params),
    {0},
};

static bool validate(void *settings, const Node *step, GError **error)
{
    return delay_check(&((DelaySettings *)settings)->delay, step, error) &&
           http_fault_validate(settings, step, error);
}

static Blow aim(const void *settings, double progress, GRand *random)
{
    Blow blow = delay_aim(settings, progress, random);
    blow.kind = ((const Settings *)settings)->at;
    return blow;
}

static const InterceptMethods methods = {INTERCEPT_METHODS, SUBJECT_HTTP, aim};

const FaultKind http_delay_kind = {
    .name = "http.delay",
    .summary = "Delay HTTP requests, responses or bodies",
    .params = params,
    .settings_size = sizeof(Settings),
    .validate = validate,
    .methods = &methods.net.methods,
};
