#include "injector/faults/faults.h"
#include "injector/intercept/dns/message.h"
#include "injector/intercept/kind.h"

typedef struct {
    InterceptSettings common;
    int error;
} Settings;

static const char *const errors[] = {"nxdomain", "servfail", "refused", "timeout", NULL};
static const int response_codes[] = {3, 2, 5, DNS_SILENCE};

static const Param params[] = {
    {"error", &param_choice, offsetof(Settings, error), "what the target's resolver is told",
     .fallback = "servfail", .choices = errors},
    PARAM_INCLUDE(dns_fault_params),
    {0},
};

static Blow aim(const void *settings, G_GNUC_UNUSED double progress, G_GNUC_UNUSED GRand *random)
{
    return (Blow){BLOW_ANSWER, .code = response_codes[((const Settings *)settings)->error]};
}

static const InterceptMethods methods = {INTERCEPT_METHODS, SUBJECT_DNS, aim};

const FaultKind dns_error_kind = {
    .name = "dns.error",
    .summary = "Fail the target's DNS queries",
    .params = params,
    .settings_size = sizeof(Settings),
    .validate = dns_fault_validate,
    .methods = &methods.net.methods,
};
