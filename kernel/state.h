/* The maps and variables of the network programs. */
#pragma once

#include <linux/bpf.h>
#include <linux/errno.h>
#include <linux/pkt_cls.h>
#include <stdbool.h>

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

#include "kernel/shared.h"

/* From headers that do not compile for BPF. */
enum { AF_INET = 2, AF_INET6 = 10, SOCK_STREAM = 1, SOCK_RAW = 3 };
enum { SOL_SOCKET = 1, SO_BINDTOIFINDEX = 62 };

enum flow_flags {
    FLOW_MATCHED = 1 << 0,
    FLOW_SPARED = 1 << 1,
    FLOW_REWRITTEN = 1 << 2, /* by NAT: the socket and the wire disagree */
    FLOW_SENT = 1 << 3,      /* it has gone out with these very addresses */
    FLOW_ASKS = 1 << 4,      /* its datagrams may be for the interceptor */
    FLOW_OUT_ONLY = 1 << 5,
};

/* What the rules came to for one flow on one device. */
struct flow {
    __u32 generation;
    __u16 epoch;
    __u16 flags;
    __u64 cookie; /* of the socket that last sent on it */
    struct endpoints dialled;
    struct rule_set rules;
};

/* The packet in hand. */
struct packet {
    struct endpoints wire;
    __u16 network, transport; /* offsets */
    __u8 tcp_flags;
    bool ingress, ipv4;
    bool repeated; /* another device has shown it, or will */
};

/* Working memory too large for the stack. A tc program is not interrupted by another. */
struct scratch {
    struct packet packet;

    /* While a flow is judged. */
    struct flow flow, earlier;
    struct owner owner;
    bool owner_known;

    /* While a packet is struck. */
    struct route route;
    struct ticket ticket;
    __u64 now, delay;
    __u32 cursor, packets, line;
    bool divertible, dropped, held;
};

/* The destination that a UDP socket has just named in sendmsg. */
struct destination {
    __u64 cookie;
    __u64 address[2];
    __u16 port;
};

struct fragment_key {
    __u64 addresses; /* a hash */
    __u32 id;
    __u32 protocol; /* 0 in IPv6, where the id is enough */
};

struct fragment_head {
    __u16 local_port, peer_port, protocol;
};

/* Set before loading. */
const volatile __u32 agent_tag;
const volatile __u64 pid_namespace_device, pid_namespace_inode; /* 0 in the first one */
const volatile bool pids_unknown; /* in another, on a kernel that cannot translate */
const volatile bool has_ipsec;

/* Written by the injector. `generation` rises with each change to whom a rule matches. The
 * initialisers fix their order, so that the observer's programs can share them. */
__u32 generation = 0;
__u32 epoch = 0;
__u32 rule_limit = 0; /* no rule has this slot or a higher */
__u32 doors_shut = 0; /* the interceptor has no room for more connections */
struct rule rules[MAX_RULES] = {0};
struct clause clauses[MAX_CLAUSES] = {0};
struct device devices[MAX_DEVICES] = {0};
__s16 quantiles[DISTRIBUTIONS][QUANTILES] = {0};

#define MAP(map_type, key_type, value_type, size, flags)                                           \
    struct {                                                                                       \
        __uint(type, map_type);                                                                    \
        __uint(max_entries, size);                                                                 \
        __uint(map_flags, flags);                                                                  \
        __type(key, key_type);                                                                     \
        __type(value, value_type);                                                                 \
    }

/* The stubs reach the classifier through this, and the kernel empties it when the agent is gone. */
MAP(BPF_MAP_TYPE_PROG_ARRAY, __u32, __u32, 1, 0) lifeline SEC(".maps");

MAP(BPF_MAP_TYPE_SK_STORAGE, int, struct owner, 0, BPF_F_NO_PREALLOC | BPF_F_CLONE)
owners SEC(".maps");
MAP(BPF_MAP_TYPE_HASH, struct member, __u8, MAX_MEMBERS, BPF_F_NO_PREALLOC) members SEC(".maps");
MAP(BPF_MAP_TYPE_HASH, struct line_key, struct line_ends, 8192, BPF_F_NO_PREALLOC)
lines SEC(".maps");
MAP(BPF_MAP_TYPE_LRU_HASH, struct endpoints, struct flow, 32768, 0) flows SEC(".maps");
MAP(BPF_MAP_TYPE_LRU_HASH, __u32, struct route, 8192, 0) routes SEC(".maps");
MAP(BPF_MAP_TYPE_LRU_HASH, struct fragment_key, struct fragment_head, 4096, 0)
fragments SEC(".maps");

/* Facts about both ends of a connection at once, by a salted connection_hash. */
MAP(BPF_MAP_TYPE_LRU_HASH, __u64, __u8, 16384, 0) connections SEC(".maps");

/* The kernel takes a door out of this when it closes, so nothing is steered to a dead agent. */
MAP(BPF_MAP_TYPE_SOCKHASH, struct door, __u64, MAX_DOORS, 0) doors SEC(".maps");

/* The owner of the socket that is opening a leg, by leg_id, until the other end takes it. */
MAP(BPF_MAP_TYPE_HASH, __u64, struct owner, 16384, BPF_F_NO_PREALLOC) legs SEC(".maps");

/* A socket look-up cannot tell its namespace. So each has a stub, which notes that and goes on. */
MAP(BPF_MAP_TYPE_PERCPU_ARRAY, __u32, __u64, 1, 0) lookup_netns SEC(".maps");
MAP(BPF_MAP_TYPE_PROG_ARRAY, __u32, __u32, 1, 0) lookup_line SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, 1 << 19);
} datagrams SEC(".maps");

MAP(BPF_MAP_TYPE_PERCPU_ARRAY, __u32, struct taken_datagram, 1, 0) datagram_drafts SEC(".maps");
MAP(BPF_MAP_TYPE_PERCPU_ARRAY, __u32, struct scratch, 1, 0) scratches SEC(".maps");
MAP(BPF_MAP_TYPE_PERCPU_ARRAY, __u32, struct destination, 1, 0) destinations SEC(".maps");

/* Linux 6.1 takes no map key or value through a global function's argument, so a function that
 * files part of the scratch fetches it with this. */
static __always_inline void *this_cpu(void *map)
{
    __u32 zero = 0;
    return bpf_map_lookup_elem(map, &zero);
}

/* The barrier keeps the compiler from dropping a mask that it can tell is needless. */
static __always_inline __u32 bounded(__u32 index, __u32 size)
{
    barrier_var(index);
    return index & (size - 1);
}

static __always_inline struct rule *rule_at(__u32 slot)
{
    return &rules[bounded(slot, MAX_RULES)];
}

static __always_inline const struct device *device_at(__u32 slot)
{
    return &devices[bounded(slot, MAX_DEVICES)];
}
