/* The loaded network programs, which all network faults share. Everything in this folder runs on
 * the injector's worker unless it says otherwise. */
#pragma once

#include <stdatomic.h>

#include "injector/fault.h"
#include "injector/net/features.h"
#include "kernel/shared.h"

#include <network.skel.h>

/* A group of cgroup hooks, attached while any fault uses it. */
typedef enum {
    WATCH_OWNERS,   /* notes who makes each socket */
    WATCH_CONNECTS, /* fails or steers `connect` */
    WATCH_LEGS,     /* hides the interceptor from the target */
    WATCHES,
} Watch;

struct Network {
    Journal *journal;
    struct network_bpf *bpf;
    struct network_bpf__bss *shared; /* the programs' variables, mapped here */
    Features features;
    int lifeline;  /* a second descriptor of that map */
    int tag_claim; /* a socket */
    int veth_stub, tap_stub;

    GPtrArray *sites;        /* Site */
    atomic_size_t tap_bytes; /* held by all TAP lines */
    unsigned rule_count;
    GArray *free_clauses; /* uint16_t */
    unsigned clause_limit, last_device;

    GMutex feeds_lock;
    GSList *feeds; /* Feed: one for each observer of calls */

    struct {
        unsigned users;
        GPtrArray *links;
    } watches[WATCHES];
};

/* Widens the descriptor table, which takes a grace period once the process has threads. */
void network_reserve_descriptors(void);

/* A second descriptor, among the first that the kernel releases when the agent dies; or -1. It goes
 * from the highest down, and each link or line takes tens of milliseconds. */
int descriptor_duplicate_high(int fd);

/* Loads the programs on first use. ERROR_REFUSED, with the remedy, if this host cannot. */
Network *network_get(Injector *injector, GError **error);

/* Unloads them, unless a fault is prepared. */
void network_rest(Injector *injector);

bool network_watch(Network *network, Watch watch, GError **error);
void network_unwatch(Network *network, Watch watch);

/* Makes the classifier judge every flow afresh. */
void network_touch(Network *network);
