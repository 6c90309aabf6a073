#include "common/certificate.h"

#include <openssl/rand.h>

typedef struct {
    int id;
    const char *value;
} Extension;

void names_add(GENERAL_NAMES *names, int type, const char *text)
{
    GENERAL_NAME *name = a2i_GENERAL_NAME(NULL, NULL, NULL, type, text, 0);
    if (name)
        sk_GENERAL_NAME_push(names, name);
}

X509 *certificate_draft(const char *title, EVP_PKEY *key, Validity validity)
{
    uint64_t serial = 0;
    g_autoptr(X509) draft = X509_new();
    bool made = draft && X509_set_version(draft, X509_VERSION_3) &&
                RAND_bytes((unsigned char *)&serial, sizeof serial) == 1 &&
                ASN1_INTEGER_set_uint64(X509_get_serialNumber(draft), serial | 1) &&
                X509_gmtime_adj(X509_getm_notBefore(draft), validity.from * SECONDS_A_DAY) &&
                X509_gmtime_adj(X509_getm_notAfter(draft), validity.until * SECONDS_A_DAY) &&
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

bool certificate_finish(X509 *draft, const GENERAL_NAMES *names, const char *purposes,
                        const Signer *signer)
{
    /* Strict verifiers want both key identifiers. */
    const Extension extensions[] = {
        {NID_basic_constraints, "critical,CA:FALSE"},
        {NID_key_usage, "critical,digitalSignature"},
        {NID_ext_key_usage, purposes},
        {NID_subject_key_identifier, "hash"},
        {NID_authority_key_identifier, "keyid,issuer"},
        {0},
    };
    bool critical = X509_NAME_entry_count(X509_get_subject_name(draft)) == 0;
    return (!names ||
            X509_add1_ext_i2d(draft, NID_subject_alt_name, (void *)names, critical, 0) == 1) &&
           certificate_sign(draft, extensions, signer);
}

Signer signer_generate(const char *title, Validity validity)
{
    static const Extension extensions[] = {
        {NID_basic_constraints, "critical,CA:TRUE"},
        {NID_key_usage, "critical,keyCertSign"},
        {NID_subject_key_identifier, "hash"},
        {0},
    };
    Signer signer = {.key = EVP_EC_gen("P-256")};
    if (signer.key)
        signer.certificate = certificate_draft(title, signer.key, validity);
    if (!signer.certificate || !certificate_sign(signer.certificate, extensions, &signer))
        signer_clear(&signer);
    return signer;
}

void signer_clear(Signer *signer)
{
    g_clear_pointer(&signer->certificate, X509_free);
    g_clear_pointer(&signer->key, EVP_PKEY_free);
}
