/* An open network namespace, and how to work in it. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "common/error.h"

/* Holding one keeps the namespace alive. */
typedef struct {
    int fd;
    ino_t inode;
    uint64_t cookie; /* unique until reboot, unlike the inode */
    char *path;      /* by which it was opened */
    char *label;     /* for people: "netns shop", "the netns of PID 812", "the agent's netns" */
} Netns;

/* The one way into a namespace: runs `work` there, on a short-lived thread, and waits for it. */
typedef bool (*NetnsWork)(void *context, GError **error);
bool netns_enter(const Netns *netns, NetnsWork work, void *context, GError **error);

/* A close-on-exec socket that belongs to the namespace, or -1. */
int netns_socket(const Netns *netns, int domain, int type, int protocol, GError **error);
