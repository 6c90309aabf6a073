#include "probes/http/credentials.h"

#include <string.h>

static void secret_header_clear(void *header)
{
    g_free(((SecretHeader *)header)->name);
    param_secret.clear(NULL, &((SecretHeader *)header)->value);
}

static bool secret_header_parse(const Param *param, const Node *node, GArray *headers,
                                GError **error)
{
    if (!http_is_token(node->key->text))
        return node_fail(error, node->key,
                         "a header's name may hold no space, colon or line break");
    SecretHeader header = {.name = g_strdup(node->key->text)};
    bool parsed = param_secret.parse(param, node, &header.value, error);
    g_array_append_val(headers, header);
    return parsed;
}

static bool headers_parse(const Param *param, const Node *node, void *value, GError **error)
{
    RequestHeaders *headers = value;
    if (node->kind != NODE_MAP)
        return param_headers.parse(param, node, &headers->plain, error);
    headers->secret = g_array_new(false, false, sizeof(SecretHeader));
    g_array_set_clear_func(headers->secret, secret_header_clear);
    g_autoptr(Node) plain = node_new_map();
    PTR_ARRAY_FOREACH (const Node, child, node->children) {
        if (child->kind != NODE_MAP)
            node_add(plain, node_copy(child->key), node_copy(child));
        else if (!secret_header_parse(param, child, headers->secret, error))
            return false;
    }
    return param_headers.parse(param, plain, &headers->plain, error);
}

static void headers_clear(const Param *param, void *value)
{
    RequestHeaders *headers = value;
    param_headers.clear(param, &headers->plain);
    g_clear_pointer(&headers->secret, g_array_unref);
}

static const ParamType param_request_headers = {"MAP", sizeof(RequestHeaders), headers_parse, NULL,
                                                headers_clear};

static const Param basic_params[] = {
    {"user", &param_secret, offsetof(CredentialSettings, user), "the user's name",
     .flags = PARAM_REQUIRED},
    {"password", &param_secret, offsetof(CredentialSettings, password),
     "{env: NAME} or {file: PATH}", .flags = PARAM_REQUIRED},
    {0},
};

const Param credential_params[] = {
    {"headers", &param_request_headers, offsetof(CredentialSettings, headers),
     .help = "headers to send; a value may be {env: NAME} or {file: PATH}"},
    {"bearer", &param_secret, offsetof(CredentialSettings, bearer),
     .help = "a bearer token: {env: NAME} or {file: PATH}"},
    {"basic", &param_struct, 0, "a user and a password", .table = basic_params},
    {"ca", &param_path, offsetof(CredentialSettings, ca),
     .help = "the certificates to trust, in place of the system's"},
    {"cert", &param_path, offsetof(CredentialSettings, cert), .help = "a client certificate"},
    {"key", &param_path, offsetof(CredentialSettings, key),
     .help = "its private key, unless that is in the same file"},
    {"insecure", &param_flag, offsetof(CredentialSettings, insecure),
     .help = "accept any certificate"},
    {0},
};

static unsigned authorizations_count(const CredentialSettings *settings)
{
    unsigned count = secret_is_set(&settings->bearer) + secret_is_set(&settings->user);
    ARRAY_FOREACH (const Header, header, settings->headers.plain)
        count += g_ascii_strcasecmp(header->name, "Authorization") == 0;
    ARRAY_FOREACH (const SecretHeader, header, settings->headers.secret)
        count += g_ascii_strcasecmp(header->name, "Authorization") == 0;
    return count;
}

bool credential_settings_validate(const CredentialSettings *settings, const Node *map, bool tls,
                                  GError **error)
{
    if (authorizations_count(settings) > 1)
        return node_fail(error, map, "give only one of bearer, basic and an Authorization header");
    if (settings->key && !settings->cert)
        return node_fail(error, node_get(map, "key"), "'key' needs 'cert'");
    if (settings->ca && settings->insecure)
        return node_fail(error, node_get(map, "ca"), "'ca' has no effect with 'insecure'");
    if (!tls && (settings->ca || settings->cert))
        return node_fail(error, node_get(map, settings->ca ? "ca" : "cert"),
                         "a certificate needs a URL that starts with https://");
    return true;
}

static void credentials_add(Credentials *credentials, const char *name, const char *prefix,
                            const char *value)
{
    Header header = {.name = g_strdup(name), .value = g_strconcat(prefix, value, NULL)};
    g_array_append_val(credentials->headers, header);
    g_ptr_array_add(credentials->values, g_strdup(value));
}

static bool header_read(Credentials *credentials, const char *name, const char *prefix,
                        const Secret *secret, GError **error)
{
    g_autofree char *value = secret_read(secret, error);
    if (value)
        credentials_add(credentials, name, prefix, value);
    return value;
}

static bool basic_read(Credentials *credentials, GError **error)
{
    g_autofree char *user = secret_read(&credentials->settings->user, error);
    g_autofree char *password = user ? secret_read(&credentials->settings->password, error) : NULL;
    if (!password)
        return false;
    if (strchr(user, ':'))
        return raise_error(error, ERROR_REFUSED, "the user of 'basic' may hold no colon");
    g_autofree char *pair = g_strconcat(user, ":", password, NULL);
    g_autofree char *encoded = g_base64_encode((const guchar *)pair, strlen(pair));
    credentials_add(credentials, "Authorization", "Basic ", encoded);
    g_ptr_array_add(credentials->values, g_steal_pointer(&password));
    return true;
}

static bool headers_read(Credentials *credentials, GError **error)
{
    const CredentialSettings *settings = credentials->settings;
    ARRAY_FOREACH (const SecretHeader, header, settings->headers.secret)
        if (!header_read(credentials, header->name, "", &header->value, error))
            return false;
    if (secret_is_set(&settings->bearer))
        return header_read(credentials, "Authorization", "Bearer ", &settings->bearer, error);
    return !secret_is_set(&settings->user) || basic_read(credentials, error);
}

/* libcurl would find these faults only in each handshake. */
static bool pem_read(const char *path, const char *label, GString **text, GError **error)
{
    *text = secret_file_read(path, error);
    if (!*text)
        return false;
    g_autofree char *line = g_strconcat(label, "-----", NULL);
    if (!strstr((*text)->str, line))
        return raise_error(error, ERROR_REFUSED, "%s holds no %s in PEM form", path, label);
    if (strstr((*text)->str, "BEGIN ENCRYPTED") || strstr((*text)->str, "4,ENCRYPTED"))
        return raise_error(error, ERROR_REFUSED, "the key in %s needs a passphrase", path);
    return true;
}

static bool certificates_read(Credentials *credentials, GError **error)
{
    const CredentialSettings *settings = credentials->settings;
    g_autoptr(GString) ca = NULL;
    if (settings->ca && !pem_read(settings->ca, "CERTIFICATE", &ca, error))
        return false;
    const char *key = settings->key ? settings->key : settings->cert;
    return !settings->cert || (pem_read(settings->cert, "CERTIFICATE", &credentials->cert, error) &&
                               pem_read(key, "PRIVATE KEY", &credentials->key, error));
}

Credentials *credentials_read(const CredentialSettings *settings, GError **error)
{
    g_autoptr(Credentials) credentials = g_new(Credentials, 1);
    *credentials = (Credentials){settings, .headers = headers_new(),
                                 .values = g_ptr_array_new_with_free_func(g_free)};
    if (!headers_read(credentials, error) || !certificates_read(credentials, error))
        return NULL;
    return g_steal_pointer(&credentials);
}

void credentials_free(Credentials *credentials)
{
    g_array_unref(credentials->headers);
    g_ptr_array_unref(credentials->values);
    if (credentials->cert)
        g_string_free(credentials->cert, true);
    if (credentials->key)
        g_string_free(credentials->key, true);
    g_free(credentials);
}

void credentials_set_tls(const Credentials *credentials, CURL *handle)
{
    const CredentialSettings *settings = credentials->settings;
    /* libcurl parses a bundle once if it has no folder too, and otherwise for each connection, on
     * the loop. From the system's folder it reads only the issuer. So there is one or the other. */
    curl_easy_setopt(handle, CURLOPT_CAINFO, settings->ca);
    if (settings->ca)
        curl_easy_setopt(handle, CURLOPT_CAPATH, NULL);
    curl_easy_setopt(handle, CURLOPT_SSL_VERIFYPEER, settings->insecure ? 0L : 1L);
    curl_easy_setopt(handle, CURLOPT_SSL_VERIFYHOST, settings->insecure ? 0L : 2L);
    if (!credentials->cert)
        return;
    struct curl_blob cert = {credentials->cert->str, credentials->cert->len, CURL_BLOB_NOCOPY};
    struct curl_blob key = {credentials->key->str, credentials->key->len, CURL_BLOB_NOCOPY};
    curl_easy_setopt(handle, CURLOPT_SSLCERT_BLOB, &cert);
    curl_easy_setopt(handle, CURLOPT_SSLKEY_BLOB, &key);
}
