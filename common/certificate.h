/* Makes X.509 certificates. Whatever fails leaves its cause in OpenSSL's queue of errors. */
#pragma once

#include <glib.h>
#include <openssl/x509v3.h>
#include <stdbool.h>

#define SECONDS_A_DAY (24L * 60 * 60)

G_DEFINE_AUTOPTR_CLEANUP_FUNC(BIO, BIO_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(EVP_PKEY, EVP_PKEY_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(X509, X509_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(GENERAL_NAMES, GENERAL_NAMES_free)

/* In days from now. */
typedef struct {
    long from, until;
} Validity;

typedef struct {
    X509 *certificate;
    EVP_PKEY *key;
} Signer;

/* A new CA. Its members are NULL on failure. */
Signer signer_generate(const char *title, Validity validity);
void signer_clear(Signer *signer);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Signer, signer_clear)

/* One that is not signed yet, with a random serial number; or NULL. */
X509 *certificate_draft(const char *title, EVP_PKEY *key, Validity validity);

/* Finishes a draft as one that can sign no other. `purposes` is "serverAuth", "clientAuth" or both,
 * with a comma. `names` may be NULL. */
bool certificate_finish(X509 *draft, const GENERAL_NAMES *names, const char *purposes,
                        const Signer *signer);

/* `type` is GEN_DNS, GEN_IPADD or GEN_EMAIL. */
void names_add(GENERAL_NAMES *names, int type, const char *text);
