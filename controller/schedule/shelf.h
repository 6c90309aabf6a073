/* The experiments of a folder, kept up to date. */
#pragma once

#include "controller/experiment.h"

typedef struct {
    char *file;             /* its path below the folder */
    char *path;             /* absolute */
    Experiment *experiment; /* the last good one, or NULL */
    char *problem;          /* why the file as it stands is not that one, or NULL */
    bool clashes;           /* another file has its name, so neither may run */
} Shelved;

typedef struct Shelf Shelf;

Shelf *shelf_open(const char *folder, GError **error);
void shelf_free(Shelf *shelf);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Shelf, shelf_free)

/* Reads what has changed and has then been left alone for SHELF_SETTLE_TIME, so it takes two calls
 * to see an edit. Earlier pointers into the shelf are then void. */
#define SHELF_SETTLE_TIME (900 * MILLISECOND)
void shelf_refresh(Shelf *shelf);
void shelf_refresh_at(Shelf *shelf, Instant now);

/* Shelved, in the order of their files. A problem with the folder itself is the file ".". */
const GPtrArray *shelf_items(const Shelf *shelf);

/* By an experiment's name, and never by a path. ERROR_REFUSED if there is no good one. */
const Shelved *shelf_find(const Shelf *shelf, const char *name, GError **error);
