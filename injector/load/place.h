/* Where a load belongs: the cgroups and mounts of one process, which stands for the target. */
#pragma once

#include <sched.h>

#include "injector/targets/selection.h"

typedef enum {
    HIERARCHY_UNIFIED,
    HIERARCHY_CPU,
    HIERARCHY_CPUACCT,
    HIERARCHY_CPUSET,
    HIERARCHY_MEMORY,
    HIERARCHY_BLKIO,
    HIERARCHY_COUNT,
} Hierarchy;

typedef struct {
    Process anchor;
    char *membership;               /* the anchor's /proc/PID/cgroup */
    char *names[HIERARCHY_COUNT];   /* as that file spells them; NULL if the host has no such one */
    char *folders[HIERARCHY_COUNT]; /* NULL also if it is out of sight, and the agent is in it */
    uint64_t ids[HIERARCHY_COUNT];
    cpu_set_t cores; /* that any process of the target may use */
} Place;

/* The process that stands for the target: its main one, else the oldest. NULL if it has none. */
const Process *selection_anchor(const Selection *selection);

/* The target's place, or with no selection the agent's own. ERROR_REFUSED, with the remedy, if the
 * target has no process, or one of its cgroups is out of reach. */
Place *place_find(const Selection *selection, GError **error);

/* Whether its anchor is still of the target, and in the same cgroups. */
bool place_is_current(const Place *place, const Selection *selection);
bool place_has_same_cgroups(const Place *place, const Place *other);

/* The folder of the cgroup that a controller goes by: that of v1 if there is one. May be NULL. */
const char *place_folder(const Place *place, Hierarchy v1);

/* Whether a controller, by its hierarchy in v1 and its name in v2, applies to this very cgroup. */
bool place_has_controller(const Place *place, Hierarchy v1, const char *name);

/* Moves a child of this process in. */
bool place_admit(const Place *place, pid_t pid, GError **error);

/* A new file with no name, in a folder as the anchor sees it. -1 and ERROR_REFUSED on failure. */
int place_create_file(const Place *place, const char *folder, GError **error);

void place_free(Place *place);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Place, place_free)
