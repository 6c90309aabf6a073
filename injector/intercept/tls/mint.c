#include "injector/intercept/tls/mint.h"

/* A day either side of now allows for a client's clock. */
static Validity validity_with(CertificateProblem problem)
{
    long from = problem == PROBLEM_EXPIRED ? -8 : problem == PROBLEM_NOT_YET_VALID ? 2 : -1;
    return (Validity){from, from + 7};
}

Signer signer_invent(void)
{
    return signer_generate("Squall untrusted CA", validity_with(PROBLEM_NONE));
}

X509 *signer_issue(const Signer *signer, EVP_PKEY *key, Bearer bearer, CertificateProblem problem)
{
    g_autoptr(GENERAL_NAMES) wrong = GENERAL_NAMES_new();
    names_add(wrong, GEN_DNS, "wrong-name.invalid");
    if (problem == PROBLEM_WRONG_NAME)
        bearer = (Bearer){.names = wrong};
    g_autoptr(X509) draft = certificate_draft("Squall interceptor", key, validity_with(problem));
    bool made = draft && (!bearer.subject || X509_set_subject_name(draft, bearer.subject)) &&
                certificate_finish(draft, bearer.names, "serverAuth", signer);
    return made ? g_steal_pointer(&draft) : NULL;
}
