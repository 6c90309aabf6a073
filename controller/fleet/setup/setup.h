/* Makes a standing fleet's folder, and enrols and revokes its hosts. Commands on one folder take
 * turns, and one that was interrupted can be given again. */
#pragma once

#include "common/endpoint.h"
#include "common/membership.h"

/* In a fleet's folder: a folder for each server, numbered from 1, and a file for each host. */
#define FLEET_SERVERS_FOLDER "servers"
#define FLEET_HOSTS_FOLDER "hosts"

/* In a server's folder. Only the second ever changes. */
#define SERVER_MAIN_FILE "nats.conf"
#define SERVER_USERS_FILE "users.conf"

typedef struct {
    const GPtrArray *names;  /* char * */
    const GArray *labels;    /* char *: "KEY=VALUE"; or NULL */
    const GArray *addresses; /* char *; or NULL */
} Enrolment;

/* `servers` holds Peer. The folder must be missing or empty. */
bool fleet_create(const char *folder, const GArray *servers, GError **error);

/* Each changes nothing if it refuses one of the hosts. */
bool fleet_enrol(const char *folder, const Enrolment *enrolment, GError **error);
bool fleet_revoke(const char *folder, const GPtrArray *names, GError **error);

/* Keeps the labels that are not named, and drops one with no value. Addresses replace the old. */
bool fleet_relabel(const char *folder, const Enrolment *enrolment, GError **error);

/* Where a host's credentials are written. */
char *fleet_host_file(const char *folder, const char *host);
