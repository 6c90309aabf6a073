/* How a request proves who sends it, and whom it trusts. */
#pragma once

#include <curl/curl.h>

#include "common/http.h"
#include "common/secret.h"

typedef struct {
    char *name;
    Secret value;
} SecretHeader;

typedef struct {
    GArray *plain;  /* Header */
    GArray *secret; /* SecretHeader */
} RequestHeaders;

typedef struct {
    RequestHeaders headers;
    Secret bearer, user, password;
    char *ca, *cert, *key;
    bool insecure;
} CredentialSettings;

/* Fills CredentialSettings. */
extern const Param credential_params[];

bool credential_settings_validate(const CredentialSettings *settings, const Node *map, bool tls,
                                  GError **error);

typedef struct {
    const CredentialSettings *settings;
    GArray *headers;   /* Header: those that hold a secret */
    GPtrArray *values; /* char *: the secrets, as read and as sent */
    GString *cert, *key;
} Credentials;

/* Reads every secret and file, or fails with ERROR_REFUSED. Borrows `settings`. */
Credentials *credentials_read(const CredentialSettings *settings, GError **error);
void credentials_free(Credentials *credentials);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Credentials, credentials_free)

/* The handle borrows the credentials. */
void credentials_set_tls(const Credentials *credentials, CURL *handle);
