/* The configuration of a fleet's NATS servers. */
#pragma once

#include "common/certificate.h"
#include "common/endpoint.h"
#include "controller/fleet/setup/folder.h"

/* `servers` holds Peer. Returns their URLs (char *), or fails with ERROR_INVALID. */
GArray *servers_check(const GArray *servers, GError **error);

/* Writes each one's folder, but for its users. */
bool servers_write(const FleetFolder *folder, const GArray *servers, const Signer *issuer,
                   GError **error);

/* Stores `issued`, and has each of the servers admit those users and no others. It is
 * {"controller": USER, "hosts": {NAME: USER}}. */
bool servers_admit(const FleetFolder *folder, unsigned count, const json_t *issued, GError **error);

/* What servers_admit stored. */
json_t *servers_load_issued(const FleetFolder *folder, GError **error);
