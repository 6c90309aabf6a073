/* Starts the keeper of a held command that has a filter. */
#pragma once

#include "controller/local/held_child.h"

typedef struct KeeperProcess KeeperProcess;

/* `cgroup` is the command's, by which the agent finds the keeper. */
KeeperProcess *keeper_process_start(Child *child, const char *cgroup, GError **error);

/* Removes its socket. The keeper lives on while the command or any descendant does. */
void keeper_process_free(KeeperProcess *process);
