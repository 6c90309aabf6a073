/* What one Target matches on this host: a fault's target, or an entry of a policy's `protect`. */
#pragma once

#include "common/target.h"
#include "injector/targets/netns.h"
#include "injector/targets/process.h"

typedef struct {
    GArray *processes; /* Process, by rising id */
    Netns *netns;
    char *cgroup; /* the path of the innermost of `cgroup`, `unit` and `container` */
    uint64_t cgroup_id;
    pid_t main_pid;
    uid_t uid;
    pid_t unknown_pid; /* one of `pid` that named no process when it was first looked for */
    char *missing;     /* says what the target names that does not exist; nothing else is set */
} Match;

void match_free(Match *match);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Match, match_free)

bool target_picks_processes(const Target *target);
bool target_names_cgroup(const Target *target);

typedef struct Matcher Matcher;

/* Borrows the target, and touches nothing. */
Matcher *matcher_new(const Target *target);
void matcher_free(Matcher *matcher);

/* Considers only `among`, which holds Process by rising id, unless that is NULL. */
Match *matcher_run(Matcher *matcher, GArray *among, GError **error);
