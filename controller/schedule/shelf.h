/* The experiments of a folder, kept up to date. */
#pragma once

#include "controller/experiment.h"

typedef struct {
    char *file;             /* its path below the folder */
    char *path;             /* absolute */
    Experiment *experiment; /* the last good one, or NULL */
    char *problem;          /* why the file as it stands is not that one, or NULL */
} Shelved;

typedef struct Shelf Shelf;

Shelf *shelf_open(const char *folder, GError **error);
void shelf_free(Shelf *shelf);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Shelf, shelf_free)

/* Reads what has changed. Earlier pointers into the shelf are then void. */
void shelf_refresh(Shelf *shelf);

/* Shelved, in the order of their files. */
const GPtrArray *shelf_items(const Shelf *shelf);

/* By an experiment's name, and never by a path. ERROR_REFUSED if there is no good one. */
const Shelved *shelf_find(const Shelf *shelf, const char *name, GError **error);
