/* Running containers, by id, by the start of an id, or by name. */
#pragma once

#include "injector/targets/process.h"

typedef struct {
    char *id;
    char *cgroup; /* its full path */
    Process init;
} Container;

/* Follows one container, or its successors of the same name. */
typedef struct ContainerFinder ContainerFinder;

/* `files_root` is "/", but for tests. */
ContainerFinder *container_finder_new(const char *wanted, const char *cgroup_root,
                                      const char *files_root);
void container_finder_free(ContainerFinder *finder);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ContainerFinder, container_finder_free)

/* Sets `*found`, which lasts until the next call, or to NULL if no such container is running.
 * Refuses if several fit, naming them, and if the container has no cgroup of its own. */
bool container_find(ContainerFinder *finder, const Container **found, GError **error);
