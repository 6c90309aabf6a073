/* Network namespaces. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "common/cleanup.h"
#include "common/netns.h"

/* Where `ip netns` keeps its names. */
#define NETNS_DIRECTORY "/run/netns"

/* Each Netns from here is counted by reference. */

/* By the name that `ip netns` gave it, or by path. ERROR_REFUSED if there is none. */
Netns *netns_open(const char *name, GError **error);

/* That of a process, or the agent's own for 0. */
Netns *netns_of_process(pid_t pid, GError **error);

/* Those of an array of Process, each once: Netns. A process that has just ended is no failure. */
GPtrArray *netns_of_processes(const GArray *processes, GError **error);

Netns *netns_ref(Netns *netns);
void netns_unref(Netns *netns);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Netns, netns_unref)

/* For the journal: enough for another process to find the same namespace again. */
json_t *netns_record(const Netns *netns);

/* Sets `*found` to NULL if the namespace is gone. Fails if that cannot be told, as without rights.
 */
bool netns_find(const json_t *record, Netns **found, GError **error);
