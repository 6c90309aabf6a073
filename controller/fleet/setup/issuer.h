/* A fleet's certificate authority. All that it issues expires when it does. */
#pragma once

#include "common/certificate.h"
#include "common/membership.h"

bool issuer_create(Signer *issuer, const char *title, GError **error);

/* From a file with what issuer_export gave. Refuses one that has expired. */
bool issuer_load(Signer *issuer, const char *path, GError **error);

/* In PEM: its certificate, and perhaps its key. */
char *issuer_export(const Signer *issuer, bool with_key);

/* In PEM: a certificate for that address or host name, and its key. `purposes` is as for
 * certificate_finish. */
char *issuer_certify_server(const Signer *issuer, const char *address, const char *purposes,
                            GError **error);

/* Saves at `path` a copy of `model` with a new key, and a certificate that only a client can use.
 * Returns the name by which the servers know it, which no other certificate will ever have. */
char *issuer_admit(const Signer *issuer, Membership model, const char *path, GError **error);
