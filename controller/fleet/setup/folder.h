/* A fleet's folder, while one command has it to itself. */
#pragma once

#include "common/error.h"

#define FLEET_AUTHORITY_FILE "authority.pem"
#define FLEET_ISSUED_FILE "issued.json"

#define MODE_SECRET 0600
#define MODE_PUBLIC 0644

typedef struct {
    const char *path;
    int fd; /* holds the lock */
} FleetFolder;

/* Waits for its turn. Borrows `path`. */
FleetFolder *fleet_folder_lock(const char *path, GError **error);
void fleet_folder_free(FleetFolder *folder);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(FleetFolder, fleet_folder_free)

bool fleet_folder_holds(const FleetFolder *folder, const char *name);
char *fleet_folder_path(const FleetFolder *folder, const char *name);

/* Makes a folder in it, for its owner only, unless that is there. */
bool fleet_folder_make(const FleetFolder *folder, const char *name, GError **error);

/* Replaces a file atomically and durably. */
bool fleet_folder_write(const FleetFolder *folder, const char *name, const char *text, int mode,
                        GError **error);

/* Makes durable what was written in other ways. */
bool fleet_folder_flush(const FleetFolder *folder, GError **error);
