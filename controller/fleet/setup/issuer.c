#include "controller/fleet/setup/issuer.h"

#include <openssl/err.h>
#include <openssl/pem.h>

#include "common/secret.h"

/* It starts early, so that a host whose clock is behind can still join. */
static const Validity lifetime = {-365, 3650};

typedef struct {
    char *certificate, *key; /* PEM */
} Credential;

static void credential_clear(Credential *credential)
{
    g_free(credential->certificate);
    g_free(credential->key);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Credential, credential_clear)

static bool crypto_fail(GError **error)
{
    return raise_error(error, ERROR_FAILED, "cannot make a certificate: %s",
                       ERR_reason_error_string(ERR_get_error()) ?: "unknown cause");
}

/* Either may be NULL. */
static char *pem_format(const X509 *certificate, const EVP_PKEY *key)
{
    g_autoptr(BIO) memory = BIO_new(BIO_s_mem());
    if (!memory || (certificate && !PEM_write_bio_X509(memory, certificate)) ||
        (key && !PEM_write_bio_PrivateKey(memory, key, NULL, NULL, 0, NULL, NULL)))
        g_error("out of memory");
    char *text = NULL;
    long length = BIO_get_mem_data(memory, &text);
    return g_strndup(text, length);
}

bool issuer_create(Signer *issuer, const char *title, GError **error)
{
    *issuer = signer_generate(title, lifetime);
    return issuer->key || crypto_fail(error);
}

bool issuer_load(Signer *issuer, const char *path, GError **error)
{
    g_autoptr(GString) text = secret_file_read(path, error);
    if (!text)
        return false;
    g_autoptr(BIO) memory = BIO_new_mem_buf(text->str, (int)text->len);
    issuer->certificate = PEM_read_bio_X509(memory, NULL, NULL, "");
    issuer->key = PEM_read_bio_PrivateKey(memory, NULL, NULL, "");
    if (!issuer->certificate || !issuer->key ||
        !X509_check_private_key(issuer->certificate, issuer->key))
        return raise_error(error, ERROR_INVALID, "%s does not hold a certificate and its key",
                           path);
    return X509_cmp_current_time(X509_get0_notAfter(issuer->certificate)) > 0 ||
           raise_error(error, ERROR_REFUSED, "%s has expired; make a new fleet", path);
}

char *issuer_export(const Signer *issuer, bool with_key)
{
    return pem_format(issuer->certificate, with_key ? issuer->key : NULL);
}

static bool issuer_certify(const Signer *issuer, int type, const char *name, const char *purposes,
                           Credential *credential, GError **error)
{
    g_autoptr(GENERAL_NAMES) names = GENERAL_NAMES_new();
    names_add(names, type, name);
    g_autoptr(EVP_PKEY) key = EVP_EC_gen("P-256");
    g_autoptr(X509) draft = key ? certificate_draft("Squall fleet member", key, lifetime) : NULL;
    if (!draft || sk_GENERAL_NAME_num(names) != 1 ||
        !X509_set1_notAfter(draft, X509_get0_notAfter(issuer->certificate)) ||
        !certificate_finish(draft, names, purposes, issuer))
        return crypto_fail(error);
    *credential = (Credential){pem_format(draft, NULL), pem_format(NULL, key)};
    return true;
}

char *issuer_certify_server(const Signer *issuer, const char *address, const char *purposes,
                            GError **error)
{
    g_auto(Credential) credential = {0};
    int type = g_hostname_is_ip_address(address) ? GEN_IPADD : GEN_DNS;
    return issuer_certify(issuer, type, address, purposes, &credential, error)
               ? g_strconcat(credential.certificate, credential.key, NULL)
               : NULL;
}

/* A mail address is what a NATS server first looks for among its users, and is no server's name. */
char *issuer_admit(const Signer *issuer, Membership model, const char *path, GError **error)
{
    g_autofree char *unique = g_uuid_string_random();
    g_autofree char *user = g_strconcat(unique, "@squall.invalid", NULL);
    g_auto(Credential) credential = {0};
    if (!issuer_certify(issuer, GEN_EMAIL, user, "clientAuth", &credential, error))
        return NULL;
    model.certificate = credential.certificate;
    model.key = credential.key;
    return membership_save(&model, path, error) ? g_steal_pointer(&user) : NULL;
}
