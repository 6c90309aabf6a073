#include "injector/intercept/tls/authority.h"

#include <openssl/err.h>
#include <sys/stat.h>

#include "injector/intercept/tls/mint.h"

#define MOST_REMEMBERED 1024
#define LARGEST_FILE (4L * 1024 * 1024)

typedef STACK_OF(X509) Chain;

struct Authority {
    Signer trusted, untrusted;
    Chain *chain; /* the CA's certificate, and any after it in its file */
    EVP_PKEY *key;
    SSL_CTX *accepting, *connecting;
    GHashTable *issued; /* X509, by GBytes of the problem and the bearer */
};
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Authority, authority_free)

const Param authority_params[] = {
    {"cert", &param_path, offsetof(AuthorityFiles, cert), "the CA's certificate, in PEM",
     .flags = PARAM_REQUIRED},
    {"key", &param_path, offsetof(AuthorityFiles, key), "its key, in PEM, with no pass phrase",
     .flags = PARAM_REQUIRED},
    {"upstream", &param_path, offsetof(AuthorityFiles, upstream),
     "the CAs to verify servers by, in place of this host's", .flags = 0},
    {0},
};

void authority_free(Authority *authority)
{
    if (!authority)
        return;
    signer_clear(&authority->trusted);
    signer_clear(&authority->untrusted);
    sk_X509_pop_free(authority->chain, X509_free);
    EVP_PKEY_free(authority->key);
    SSL_CTX_free(authority->accepting);
    SSL_CTX_free(authority->connecting);
    g_hash_table_unref(authority->issued);
    g_free(authority);
}

static bool file_refuse(const char *path, const char *reason, GError **error)
{
    ERR_clear_error();
    return raise_error(error, ERROR_REFUSED, "ca: %s: %s", path, reason);
}

/* A pipe would block the agent's worker. */
static BIO *file_open(const char *path, GError **error)
{
    struct stat status;
    bool plain =
        stat(path, &status) < 0 || (S_ISREG(status.st_mode) && status.st_size <= LARGEST_FILE);
    BIO *file = plain ? BIO_new_file(path, "re") : NULL;
    if (!file)
        file_refuse(path, plain ? g_strerror(errno) : "not a file of at most 4MiB", error);
    return file;
}

static bool chain_read(Chain *chain, const char *path, GError **error)
{
    g_autoptr(BIO) file = file_open(path, error);
    if (!file)
        return false;
    for (X509 *certificate = NULL; (certificate = PEM_read_bio_X509(file, NULL, NULL, ""));)
        sk_X509_push(chain, certificate);
    ERR_clear_error();
    return sk_X509_num(chain) > 0 || file_refuse(path, "holds no certificate in PEM", error);
}

static bool authority_read_signer(Authority *authority, const AuthorityFiles *files, GError **error)
{
    g_autoptr(BIO) key =
        chain_read(authority->chain, files->cert, error) ? file_open(files->key, error) : NULL;
    if (!key)
        return false;
    X509 *certificate = X509_dup(sk_X509_value(authority->chain, 0));
    authority->trusted = (Signer){certificate, PEM_read_bio_PrivateKey(key, NULL, NULL, "")};
    if (!authority->trusted.key)
        return file_refuse(files->key, "holds no key in PEM, or one with a pass phrase", error);
    if (!X509_check_ca(certificate))
        return file_refuse(files->cert, "is not the certificate of a CA", error);
    if (X509_cmp_timeframe(NULL, X509_get0_notBefore(certificate), X509_get0_notAfter(certificate)))
        return file_refuse(files->cert, "has expired, or is not valid yet", error);
    return X509_check_private_key(certificate, authority->trusted.key) ||
           file_refuse(files->key, "is not the key of 'cert'", error);
}

/* What the client trusts of its own CA's, the interceptor may too. Without a CA nothing is relayed
 * but for a client that verifies nothing. */
static bool authority_read_roots(const Authority *authority, const AuthorityFiles *files,
                                 GError **error)
{
    Chain *roots = X509_chain_up_ref(authority->chain);
    bool read = true;
    if (files->upstream) {
        Chain *given = sk_X509_new_null();
        read = chain_read(given, files->upstream, error);
        X509_add_certs(roots, given, X509_ADD_FLAG_UP_REF);
        sk_X509_pop_free(given, X509_free);
    }
    X509_STORE *store = SSL_CTX_get_cert_store(authority->connecting);
    for (int index = 0; index < sk_X509_num(roots); index++)
        X509_STORE_add_cert(store, sk_X509_value(roots, index));
    sk_X509_pop_free(roots, X509_free);
    X509_STORE_set_flags(store, X509_V_FLAG_PARTIAL_CHAIN);
    if (files->cert && !files->upstream)
        SSL_CTX_set_default_verify_dir(authority->connecting);
    return read;
}

/* No session is resumed, so each connection is shown its certificate. */
Authority *authority_new(const AuthorityFiles *files, GError **error)
{
    g_autoptr(Authority) authority = g_new(Authority, 1);
    *authority = (Authority){
        .untrusted = signer_invent(),
        .chain = sk_X509_new_null(),
        .key = EVP_EC_gen("P-256"),
        .accepting = SSL_CTX_new(TLS_server_method()),
        .connecting = SSL_CTX_new(TLS_client_method()),
        .issued = g_hash_table_new_full(g_bytes_hash, g_bytes_equal, (GDestroyNotify)g_bytes_unref,
                                        (GDestroyNotify)X509_free),
    };
    if (!authority->untrusted.key || !authority->key || !authority->accepting ||
        !authority->connecting) {
        g_set_error(error, SQUALL_ERROR, ERROR_FAILED, "cannot set up TLS: %s",
                    ERR_reason_error_string(ERR_get_error()) ?: "unknown cause");
        return NULL;
    }
    SSL_CTX_set_options(authority->accepting, SSL_OP_NO_TICKET | SSL_OP_NO_RENEGOTIATION);
    SSL_CTX_set_num_tickets(authority->accepting, 0);
    SSL_CTX_set_session_cache_mode(authority->accepting, SSL_SESS_CACHE_OFF);
    if ((files->cert && !authority_read_signer(authority, files, error)) ||
        !authority_read_roots(authority, files, error))
        return NULL;
    return g_steal_pointer(&authority);
}

SSL *authority_accept(const Authority *authority)
{
    SSL *ssl = SSL_new(authority->accepting);
    SSL_set_accept_state(ssl);
    return ssl;
}

SSL *authority_connect(const Authority *authority)
{
    SSL *ssl = SSL_new(authority->connecting);
    SSL_set_connect_state(ssl);
    return ssl;
}

static GBytes *request_identify(Bearer bearer, CertificateProblem problem)
{
    size_t length = 1 + (size_t)MAX(i2d_X509_NAME(bearer.subject, NULL), 0) +
                    (size_t)MAX(i2d_GENERAL_NAMES(bearer.names, NULL), 0);
    unsigned char *bytes = g_malloc0(length), *after = bytes + 1;
    *bytes = (unsigned char)problem;
    i2d_X509_NAME(bearer.subject, &after);
    i2d_GENERAL_NAMES(bearer.names, &after);
    return g_bytes_new_take(bytes, length);
}

bool authority_certify(Authority *authority, SSL *ssl, Bearer bearer, CertificateProblem problem)
{
    bool trusted = problem != PROBLEM_UNTRUSTED;
    g_autoptr(GBytes) request = request_identify(bearer, problem);
    X509 *certificate = g_hash_table_lookup(authority->issued, request);
    if (!certificate) {
        if (g_hash_table_size(authority->issued) == MOST_REMEMBERED)
            g_hash_table_remove_all(authority->issued);
        certificate = signer_issue(trusted ? &authority->trusted : &authority->untrusted,
                                   authority->key, bearer, problem);
        g_hash_table_insert(authority->issued, g_bytes_ref(request), certificate);
    }
    bool given = certificate && SSL_use_cert_and_key(ssl, certificate, authority->key,
                                                     trusted ? authority->chain : NULL, true);
    ERR_clear_error();
    return given;
}
