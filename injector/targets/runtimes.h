/* What container runtimes and engines keep on disk. No daemon is asked, so none can hang. Files
 * that ordinary users may write, as rootless engines do, are not read. */
#pragma once

#include "injector/targets/process.h"

typedef struct Runtimes Runtimes;

/* `root` is the folder that holds run, etc and var: "/", but for tests. Reads the engines'
 * settings. */
Runtimes *runtimes_new(const char *root);
void runtimes_free(Runtimes *runtimes);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Runtimes, runtimes_free)

/* The folder of each container that runc or crun has, for whichever engine: char *. A folder is
 * named by the container's id. The container need not be running. */
GPtrArray *runtimes_list_folders(const Runtimes *runtimes);

/* False if that container is not running. Its cgroup is as the runtime wrote it, and may be "". */
bool runtimes_read_state(const Runtimes *runtimes, const char *folder, Process *init,
                         char **cgroup);

/* If the container goes by `name`, returns the fullest name that it has, else NULL. `folder` may be
 * NULL. In Kubernetes it goes by CONTAINER, POD/CONTAINER and NAMESPACE/POD/CONTAINER. */
char *runtimes_match_name(Runtimes *runtimes, const char *id, const char *folder, const char *name);
