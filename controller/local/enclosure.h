/* The cgroup that makes a command, and all that it starts, a target. It is `squall-command-ID`,
 * under the caller's own cgroup. A file in the state folder records it and is locked while its run
 * lives, so that a later command can remove what a killed controller left. */
#pragma once

#include <sys/types.h>

#include "common/cleanup.h"
#include "common/error.h"

typedef struct Enclosure Enclosure;

/* Makes the cgroup, and moves the process into it. */
Enclosure *enclosure_new(const char *id, pid_t pid, GError **error);

/* Below the root of the hierarchy, as a target names it. */
const char *enclosure_cgroup(const Enclosure *enclosure);

/* Moves any process that is still inside to the parent, and removes the cgroup. Frees the enclosure
 * in any case. A failure says what is still in place. */
bool enclosure_remove(Enclosure *enclosure, GError **error);

/* Removes those whose runs are gone, and appends a sentence for each to one of the two arrays,
 * which may be NULL. */
void enclosures_sweep(json_t *undone, json_t *left);
