/* What lets a controller or a host into a standing fleet: one file, as `squall fleet` issues it. */
#pragma once

#include "common/cleanup.h"
#include "common/error.h"

#define FLEET_DEFAULT_FOLDER "/etc/squall/fleet"

/* The fleet's folder: `given` unless that is NULL, else $SQUALL_FLEET, else the default. */
const char *fleet_folder_choose(const char *given);

/* In a fleet's folder. */
#define FLEET_CONTROLLER_FILE "controller.yaml"
#define FLEET_HOSTS_FILE "hosts.yaml"

/* A controller sends to a host on TO_HOST, and hears it on subjects below FROM_HOST. Each takes the
 * host's token. A host may use no other subject, and not those of another. */
#define SUBJECT_TO_HOST "squall.to.%s"
#define SUBJECT_FROM_HOST "squall.from.%s"

typedef struct {
    char *fleet;                         /* its id */
    char *host;                          /* NULL for a controller */
    GArray *servers;                     /* char *: "tls://address:port" */
    char *authority, *certificate, *key; /* PEM */
} Membership;

/* Fails with ERROR_INVALID, also if other users can read the file. */
Membership *membership_load(const char *path, GError **error);

/* Replaces the file atomically, with one that only its owner can read. */
bool membership_save(const Membership *membership, const char *path, GError **error);

void membership_free(Membership *membership);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Membership, membership_free)

/* A host's name as one token of a subject. No two names have the same. */
char *subject_token(const char *host);
