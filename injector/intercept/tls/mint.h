/* Makes certificates. */
#pragma once

#include "injector/intercept/tls/authority.h"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(X509, X509_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(GENERAL_NAMES, GENERAL_NAMES_free)

typedef struct {
    X509 *certificate;
    EVP_PKEY *key;
} Signer;

/* A new CA, which nobody trusts. Its members are NULL on failure. */
Signer signer_invent(void);
void signer_clear(Signer *signer);

/* A server's certificate for `key`, or NULL. With PROBLEM_UNTRUSTED it has no flaw of its own. */
X509 *signer_issue(const Signer *signer, EVP_PKEY *key, Bearer bearer, CertificateProblem problem);

/* `type` is GEN_DNS or GEN_IPADD. */
void names_add(GENERAL_NAMES *names, int type, const char *text);
