/* The certificates that a fault shows to clients, and those that it accepts from servers. */
#pragma once

#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include "common/params.h"

typedef struct {
    char *cert, *key;
    char *upstream;
} AuthorityFiles;

extern const Param authority_params[];

typedef enum {
    PROBLEM_EXPIRED,
    PROBLEM_NOT_YET_VALID,
    PROBLEM_WRONG_NAME,
    PROBLEM_UNTRUSTED,
    PROBLEM_NONE,
} CertificateProblem;

/* Whom a certificate is for. Either member may be NULL. */
typedef struct {
    const X509_NAME *subject;
    const GENERAL_NAMES *names;
} Bearer;

typedef struct Authority Authority;

/* Without `cert`, it can make only untrusted certificates. ERROR_REFUSED names the file at fault.
 */
Authority *authority_new(const AuthorityFiles *files, GError **error);
void authority_free(Authority *authority);

/* To talk to a client, and to a server. The second verifies, but goes on whatever it finds. */
SSL *authority_accept(const Authority *authority);
SSL *authority_connect(const Authority *authority);

/* Gives `ssl` a certificate for the bearer that has that problem and no other. */
bool authority_certify(Authority *authority, SSL *ssl, Bearer bearer, CertificateProblem problem);
