/* Network namespaces. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "common/cleanup.h"
#include "common/error.h"

/* Where `ip netns` keeps its names. */
#define NETNS_DIRECTORY "/run/netns"

/* Counted by reference. Holding one keeps the namespace alive. */
typedef struct {
    int fd;
    ino_t inode;
    uint64_t cookie; /* unique until reboot, unlike the inode */
    char *path;      /* by which it was opened */
    char *label;     /* for people: "netns shop", "the netns of PID 812", "the agent's netns" */
} Netns;

/* By the name that `ip netns` gave it, or by path. ERROR_REFUSED if there is none. */
Netns *netns_open(const char *name, GError **error);

/* That of a process, or the agent's own for 0. */
Netns *netns_of_process(pid_t pid, GError **error);

Netns *netns_ref(Netns *netns);
void netns_unref(Netns *netns);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Netns, netns_unref)

/* The one way into a namespace: runs `work` there, on a short-lived thread, and waits for it. */
typedef bool (*NetnsWork)(void *context, GError **error);
bool netns_enter(const Netns *netns, NetnsWork work, void *context, GError **error);

/* A close-on-exec socket that belongs to the namespace, or -1. */
int netns_socket(const Netns *netns, int domain, int type, int protocol, GError **error);

/* For the journal: enough for another process to find the same namespace again. */
json_t *netns_record(const Netns *netns);

/* Sets `*found` to NULL if the namespace is gone. Fails if that cannot be told, as without rights.
 */
bool netns_find(const json_t *record, Netns **found, GError **error);
