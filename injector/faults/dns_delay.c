#include "injector/faults/faults.h"
#include "injector/intercept/kind.h"

static const Param params[] = {
    {.type = &param_include, .offset = offsetof(DelaySettings, delay), .table = delay_params},
    PARAM_INCLUDE(dns_fault_params),
    {0}};

static bool validate(void *settings, const Node *step, GError **error)
{
    return delay_check(&((DelaySettings *)settings)->delay, step, error) &&
           dns_fault_validate(settings, step, error);
}

static const InterceptMethods methods = {INTERCEPT_METHODS, SUBJECT_DNS, delay_aim};

const FaultKind dns_delay_kind = {
    .name = "dns.delay",
    .summary = "Delay the target's DNS queries",
    .params = params,
    .settings_size = sizeof(DelaySettings),
    .validate = validate,
    .methods = &methods.net.methods,
};
