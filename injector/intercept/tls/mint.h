/* Makes the certificates that a fault shows. */
#pragma once

#include "common/certificate.h"
#include "injector/intercept/tls/authority.h"

/* A new CA, which nobody trusts. Its members are NULL on failure. */
Signer signer_invent(void);

/* A server's certificate for `key`, or NULL. With PROBLEM_UNTRUSTED it has no flaw of its own. */
X509 *signer_issue(const Signer *signer, EVP_PKEY *key, Bearer bearer, CertificateProblem problem);
