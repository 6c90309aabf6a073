#include "injector/intercept/tls/mint.h"

#include <openssl/rand.h>

#define DAY (24L * 60 * 60)

typedef struct {
    int id;
    const char *value;
} Extension;

/* Strict verifiers want both key identifiers. */
static const Extension server_extensions[] = {
    {NID_basic_constraints, "critical,CA:FALSE"},
    {NID_key_usage, "critical,digitalSignature"},
    {NID_ext_key_usage, "serverAuth"},
    {NID_subject_key_identifier, "hash"},
    {NID_authority_key_identifier, "keyid,issuer"},
    {0},
};

static const Extension authority_extensions[] = {
    {NID_basic_constraints, "critical,CA:TRUE"},
    {NID_key_usage, "critical,keyCertSign"},
    {NID_subject_key_identifier, "hash"},
    {0},
};

void names_add(GENERAL_NAMES *names, int type, const char *text)
{
    GENERAL_NAME *name = a2i_GENERAL_NAME(NULL, NULL, NULL, type, text, 0);
    if (name)
        sk_GENERAL_NAME_push(names, name);
}

/* A day either side of now allows for a client's clock. */
static X509 *certificate_draft(const char *title, EVP_PKEY *key, CertificateProblem problem)
{
    long from = problem == PROBLEM_EXPIRED         ? -8 * DAY
                : problem == PROBLEM_NOT_YET_VALID ? 2 * DAY
                                                   : -DAY;
    uint64_t serial = 0;
    g_autoptr(X509) draft = X509_new();
    bool made = draft && X509_set_version(draft, X509_VERSION_3) &&
                RAND_bytes((unsigned char *)&serial, sizeof serial) == 1 &&
                ASN1_INTEGER_set_uint64(X509_get_serialNumber(draft), serial | 1) &&
                X509_gmtime_adj(X509_getm_notBefore(draft), from) &&
                X509_gmtime_adj(X509_getm_notAfter(draft), from + 7 * DAY) &&
                X509_NAME_add_entry_by_NID(X509_get_subject_name(draft), NID_commonName,
                                           MBSTRING_ASC, (const unsigned char *)title, -1, -1, 0) &&
                X509_set_pubkey(draft, key);
    return made ? g_steal_pointer(&draft) : NULL;
}

static bool certificate_sign(X509 *draft, const Extension *extensions, const Signer *signer)
{
    X509V3_CTX context;
    X509V3_set_ctx(&context, signer->certificate, draft, NULL, NULL, 0);
    bool made = X509_set_issuer_name(draft, X509_get_subject_name(signer->certificate));
    for (; made && extensions->id; extensions++) {
        X509_EXTENSION *extension =
            X509V3_EXT_nconf_nid(NULL, &context, extensions->id, extensions->value);
        made = extension && X509_add_ext(draft, extension, -1);
        X509_EXTENSION_free(extension);
    }
    /* Without a digest named, each kind of key uses its default. */
    return made && X509_sign(draft, signer->key, NULL) > 0;
}

Signer signer_invent(void)
{
    Signer signer = {.key = EVP_EC_gen("P-256")};
    if (signer.key)
        signer.certificate = certificate_draft("Squall untrusted CA", signer.key, PROBLEM_NONE);
    if (!signer.certificate || !certificate_sign(signer.certificate, authority_extensions, &signer))
        signer_clear(&signer);
    return signer;
}

void signer_clear(Signer *signer)
{
    g_clear_pointer(&signer->certificate, X509_free);
    g_clear_pointer(&signer->key, EVP_PKEY_free);
}

X509 *signer_issue(const Signer *signer, EVP_PKEY *key, Bearer bearer, CertificateProblem problem)
{
    g_autoptr(GENERAL_NAMES) wrong = GENERAL_NAMES_new();
    names_add(wrong, GEN_DNS, "wrong-name.invalid");
    if (problem == PROBLEM_WRONG_NAME)
        bearer = (Bearer){.names = wrong};
    g_autoptr(X509) draft = certificate_draft("Squall interceptor", key, problem);
    bool critical = bearer.subject && X509_NAME_entry_count(bearer.subject) == 0;
    bool made = draft && (!bearer.subject || X509_set_subject_name(draft, bearer.subject)) &&
                (!bearer.names || X509_add1_ext_i2d(draft, NID_subject_alt_name,
                                                    (void *)bearer.names, critical, 0) == 1) &&
                certificate_sign(draft, server_extensions, signer);
    return made ? g_steal_pointer(&draft) : NULL;
}
