/* The cgroup v2 hierarchy, wherever it is mounted. */
#pragma once

#include "common/error.h"

/* A path to its root, which is found through another process when this process has no mount of it,
 * as under `ip netns exec`. ERROR_REFUSED, with the remedy, if there is none. */
char *cgroup_root(GError **error);

/* The same for the v1 hierarchy that has this controller, or NULL. */
char *cgroup_v1_root(const char *controller);

/* The part of that path that users know as the mount point. */
const char *cgroup_mount_point(const char *root);
