#include "injector/faults/faults.h"
#include "injector/intercept/kind.h"

typedef struct {
    InterceptSettings common;
    CertificateProblem problem;
} Settings;

static const char *const problems[] = {"expired", "not-yet-valid", "wrong-name", "untrusted", NULL};

static const Param params[] = {
    {"problem", &param_choice, offsetof(Settings, problem), "what is wrong with the certificate",
     .flags = PARAM_REQUIRED, .choices = problems},
    PARAM_INCLUDE(tls_fault_params),
    {0},
};

static bool validate(void *untyped, const Node *step, GError **error)
{
    const Settings *settings = untyped;
    if (settings->problem != PROBLEM_UNTRUSTED && !settings->common.ca.cert)
        return node_fail(error, node_get(step, "problem"),
                         "this needs 'ca', with the 'cert' and 'key' of a CA that the client "
                         "trusts; without one, the client would find the certificate untrusted");
    return http_fault_validate(untyped, step, error);
}

static Blow aim(const void *settings, G_GNUC_UNUSED double progress, G_GNUC_UNUSED GRand *random)
{
    return (Blow){BLOW_CERTIFICATE, .code = (int)((const Settings *)settings)->problem};
}

static const InterceptMethods methods = {INTERCEPT_METHODS, SUBJECT_TLS, aim};

const FaultKind tls_certificate_kind = {
    .name = "tls.certificate",
    .summary = "Show TLS clients a certificate with one thing wrong",
    .params = params,
    .settings_size = sizeof(Settings),
    .validate = validate,
    .methods = &methods.net.methods,
};
