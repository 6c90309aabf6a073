/* Walking the cgroup v2 tree. A cgroup is named by its full path. */
#pragma once

#include "injector/targets/process.h"

/* The full path of what a user calls `name`: a path below `root` or a full path already, either
 * with or without the leading slash. The cgroup need not exist. */
char *cgroup_path(const char *root, const char *name);

/* The id by which the kernel and BPF programs know it, or 0 if there is no such cgroup. */
uint64_t cgroup_id(const char *path);

/* Whether `inner` is `outer` or lies below it. */
bool cgroup_contains(const char *outer, const char *inner);

/* From the text of /proc/PID/cgroup: the cgroup in the v1 hierarchy of that controller, or with ""
 * in v2. NULL if there is no such hierarchy. */
char *cgroup_listed(const char *membership, const char *controller);

/* Calls `visit` for each cgroup below `path`, and goes into those for which it returns true. */
typedef bool (*CgroupVisitor)(void *context, const char *path, const char *name);
void cgroup_walk(const char *path, CgroupVisitor visit, void *context);

/* Each process with a thread in the cgroup or below it, once: pid_t, rising. A cgroup that is gone
 * has none. */
GArray *cgroup_members(const char *path, GError **error);
