#include "injector/faults/faults.h"
#include "injector/intercept/kind.h"

static Blow aim(G_GNUC_UNUSED const void *settings, G_GNUC_UNUSED double progress,
                G_GNUC_UNUSED GRand *random)
{
    return (Blow){BLOW_LOSE, .delay = NEVER};
}

static const InterceptMethods methods = {INTERCEPT_METHODS, SUBJECT_HTTP, aim};

const FaultKind http_lose_kind = {
    .name = "http.lose",
    .summary = "Let the server do the work, and lose its response",
    .params = http_fault_params,
    .settings_size = sizeof(InterceptSettings),
    .validate = http_fault_validate,
    .methods = &methods.net.methods,
};
