/* A target, resolved on this host at one moment. */
#pragma once

#include "common/policy.h"
#include "injector/targets/netns.h"
#include "injector/targets/process.h"

typedef struct {
    /* Process, by rising id: all that match every key and that no policy protects. Essential ones
     * are included. */
    GArray *processes;

    /* Those that match but that a policy protects, and the first such rule, for the refusal. A
     * protected `netns` or `cgroup` sets `protection` even when it holds no process. */
    GArray *protected;
    char *protection;

    /* Set by `netns` and `everything`: nothing outside this namespace belongs to the target. */
    Netns *netns;

    /* Set by `cgroup`, `unit` and `container`: the innermost of them, by its kernel id. */
    uint64_t cgroup_id;
    bool by_cgroup; /* whether any of those keys is given, even if it matches nothing now */

    /* Whether `pid`, `process`, `args`, `user` or `listens` picks among the processes. */
    bool by_process;
    uid_t uid; /* of `user`, if that is given: the effective id */

    /* The main process of a `unit` or `container`, or 0. */
    pid_t main_pid;

    /* If the target matches nothing, the reason. A namespace needs no process, but a cgroup does.
     * Also set if all that it matches is protected. While something that it names does not exist,
     * `netns` and `cgroup_id` are both unset. */
    char *empty;
} Selection;

/* Whether the target is a whole namespace, whoever is in it. */
static inline bool selection_is_namespace(const Selection *selection)
{
    return selection->netns && !selection->by_process && !selection->by_cgroup;
}

/* The namespaces that the target is in now: Netns. */
GPtrArray *selection_namespaces(const Selection *selection, GError **error);

/* Remembers what is slow to look up, so that resolving again every 100 ms is cheap. */
typedef struct Selector Selector;

/* Borrows both arguments. `policies` holds Policy. */
Selector *selector_new(const Target *target, const GPtrArray *policies);
void target_selector_free(Selector *selector);

/* Fails if the host cannot be asked, and with ERROR_REFUSED if a name is ambiguous.
 * New and ended processes show at once. Among many processes, an old one that changes its name,
 * user or namespace may take a second to show. */
Selection *selector_resolve(Selector *selector, GError **error);

void selection_free(Selection *selection);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Selection, selection_free)
