/* Units of the system's systemd, found from the cgroup tree. */
#pragma once

#include "injector/targets/process.h"

/* The path of the unit's cgroup below `root`, or NULL if it is not running. A name with no type is
 * a service, and a template such as `getty@` stands for the slice that holds its instances. */
char *unit_find(const char *root, const char *name);

/* The main process among a unit's `members`, which holds pid_t by rising id. 0 for a slice. */
pid_t unit_main_pid(const char *cgroup, GArray *members);
