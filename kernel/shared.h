/* What the BPF programs and the injector agree on. */
#pragma once

#include <linux/types.h>

/* Each is a power of two, so that a mask proves an index to the verifier. */
#define MAX_RULES 1024
#define MAX_CLAUSES 32768
#define MAX_DEVICES 4096
#define QUANTILES 1024
#define AGENT_TAGS 64

#define MAX_MEMBERS 262144
#define MAX_DOORS 1024

#define CGROUP_DEPTH 16
#define NAME_SIZE 16

/* A chance is compared with a random 32-bit number. */
#define CERTAIN (1ULL << 32)

/* A quantile is a multiple of the jitter, in these parts. */
#define QUANTILE_SCALE 1024

/* A hook's stub tells the classifier where it stands, in tc_classid: a place and a device slot. */
enum place {
    PLACE_EGRESS,
    PLACE_INGRESS,
    PLACE_VETH,  /* the far end of a kernel line */
    PLACE_TAP,   /* the way back from the TAP line */
    PLACE_QUERY, /* no hook: the injector asks about an idle connection */
};
#define PLACE_SHIFT 12

struct question {
    __u32 rule, device; /* slots */
};

/* The target's sequence numbers. Its peer expects one from `unacknowledged` to `to_send`. */
struct answer {
    __be32 to_receive, to_send, unacknowledged;
};

enum effect {
    EFFECT_DROP,
    EFFECT_REFUSE,
    EFFECT_RESET,
    EFFECT_LOSE,
    EFFECT_CORRUPT,
    EFFECT_DUPLICATE,
    EFFECT_REORDER,
    EFFECT_SHAPE, /* through the rule's own kernel line */
    EFFECT_DELAY, /* through the TAP line */
    EFFECT_INTERCEPT,
};

/* Sets of effects, as bits. */
#define EFFECTS_PER_WIRE_PACKET                                                                    \
    (1 << EFFECT_LOSE | 1 << EFFECT_CORRUPT | 1 << EFFECT_DUPLICATE | 1 << EFFECT_REORDER)
#define EFFECTS_ON_TAP (1 << EFFECT_REORDER | 1 << EFFECT_DELAY)

enum distribution { DISTRIBUTION_UNIFORM, DISTRIBUTION_NORMAL, DISTRIBUTION_PARETO, DISTRIBUTIONS };

enum clause_kind {
    CLAUSE_PEER,
    CLAUSE_EXCEPT,
    CLAUSE_PORT,
    CLAUSE_PROTOCOL,
    CLAUSE_DEVICE,
    CLAUSE_NAME
};

/* One alternative of one of a rule's traffic keys. Slot 0 ends a list.
 *
 * CLAUSE_NAME only keeps most other DNS queries from the interceptor. Its address is a pattern's
 * first and last bytes, `low` and `high` of them, as name_ends_add gathers them. */
struct clause {
    __u64 address[2]; /* IPv4 is mapped; a device's name stands here too */
    __u16 low, high;  /* ports, or a protocol */
    __u16 next;
    __u8 prefix;
    __u8 kind;
};

enum rule_flags {
    RULE_OUT = 1 << 0,
    RULE_IN = 1 << 1,
    RULE_OWNED = 1 << 2,      /* only the target's sockets, and not a whole namespace */
    RULE_BY_PROCESS = 1 << 3, /* the cgroup, if there is one, is not enough */
    RULE_BY_NAME = 1 << 4,    /* with RULE_BY_USER: new processes that need no help to be known */
    RULE_BY_USER = 1 << 5,
    RULE_ONE_END = 1 << 6,   /* where both ends of a flow match, only one counts as the target */
    RULE_DATAGRAMS = 1 << 7, /* UDP is intercepted as well as TCP */
    RULE_NAMED = 1 << 8,     /* it has a CLAUSE_NAME */
};

struct rule {
    /* It strikes until the first time. Until the second, its line still carries its flows, so that
     * no packet overtakes those that it holds. Both are CLOCK_MONOTONIC. */
    __u64 strike_until, carry_until;

    __u64 chance, chance_after_hit;
    __u64 delay, jitter; /* nanoseconds */
    __u32 since;         /* the generation that first had it, or 0 in a free slot */
    __u16 flags;
    __u8 effect;
    __u8 distribution;
    __u16 error; /* of EFFECT_REFUSE */
    __u16 clauses;
    __u32 wanted; /* bits of enum clause_kind: one clause of each must match */
    __u64 share;  /* of flows, as a chance */
    __u64 seed;
    __u64 netns; /* a cookie, or 0 for any */
    __u64 cgroup;
    __u64 name[2];
    __u32 uid;

    /* Written as packets pass. */
    __u8 last_hit[2];
    __u64 matched;
    __u64 affected;
    __u64 spared;   /* matched, but could not be diverted safely */
    __u64 overflow; /* lost because a line was full */
};

struct rule_set {
    __u64 words[MAX_RULES / 64];
};

enum device_flags {
    DEVICE_ETHERNET = 1 << 0,
    DEVICE_LOOPBACK = 1 << 1,
    DEVICE_PORT = 1 << 2,     /* of a bridge or bond, which sees the namespace's packets itself */
    DEVICE_REWRITES = 1 << 3, /* a bridge, which may apply NAT before its ingress hook */
};

/* A hooked device, with the lines of its namespace. */
struct device {
    __u64 netns;
    __u64 name[2], first_name[2]; /* now, and when it was hooked */
    __u32 ifindex;
    __u32 flags;
    __u32 tap;
    __u32 splitter; /* a veth without offloads, which cuts packets to their size on the wire */
};

/* One end's view of a flow. Ports are in host order, and IPv4 addresses are mapped. */
struct endpoints {
    __u64 local[2], peer[2];
    __u16 local_port, peer_port;
    __u16 device;
    __u16 protocol;
};

struct end {
    __u64 address[2];
    __u64 port;
};

/* An intercepted connection is two. One is a private leg between the target and the interceptor,
 * which no network fault strikes. The other takes the target's place on the network. */
enum role {
    ROLE_NONE,
    ROLE_STEERED,   /* the target's end of a leg */
    ROLE_TO_SERVER, /* the interceptor's end of a leg to the target's listener */
    ROLE_ONWARD,    /* calls the peer for the target */
    ROLE_ASKING,    /* the same for one datagram, whose answer is struck as the target gets it */
};

struct detour {
    struct end shown; /* the peer that the target is to see */
    __u64 dice;
    __u32 device, mark; /* as the target had set them on its socket */
    __u64 role;
};

/* Who a socket belongs to. A listener's is copied to each connection that it accepts. */
struct owner {
    /* Known if the socket was made while the hooks were attached. */
    __u64 cgroups[CGROUP_DEPTH];
    __u64 name[2]; /* empty unless the main thread made it */
    __u32 pid, uid;
    __u32 born; /* the generation then */

    __u32 spared;
    __u64 inodes[2]; /* written by the injector: the socket's, and its listener's */

    struct detour detour;
};

/* A listener of the interceptor. It stands in front of the target's listener on `end`, or, on
 * loopback's address with no port, takes the connections that targets make. */
struct door {
    __u64 netns;
    struct end end;
};

/* Dice that fall within any share of flows. */
#define LOADED_DICE (~0ULL)

/* All that decides which rules intercept a connection, but for its owner. */
struct inquiry {
    struct endpoints ends;
    __u64 netns;
    __u64 door; /* a door_id if it is inbound */
    __u64 dice; /* for `flows`, where the ends do not yet tell one connection from another */
};

struct arrival {
    struct inquiry inquiry;
    struct owner owner;
};

/* The injector asks whether a rule covers a connection, at any time. */
struct hearing {
    __u8 frame[16]; /* a test run wants room for an Ethernet header */
    struct arrival arrival;
    __u32 rule;
    __u32 anyone; /* judge by its addresses and dice alone */
};

#define LONGEST_DATAGRAM 1472

/* A datagram that the classifier has taken off its path. */
struct taken_datagram {
    struct arrival arrival;
    struct endpoints wire;
    __u32 ifindex, length;
    __u8 payload[LONGEST_DATAGRAM];
};

static inline __attribute__((always_inline)) __u64 mix(__u64 hash, __u64 value)
{
    hash = (hash ^ value) * 0x9E3779B97F4A7C15ULL;
    return hash ^ hash >> 29;
}

static inline __attribute__((always_inline)) __u64 end_hash(const __u64 address[2], __u16 port)
{
    return mix(mix(mix(1, address[0]), address[1]), port);
}

static inline __attribute__((always_inline)) __u64 door_id(const struct door *door)
{
    return mix(end_hash(door->end.address, (__u16)door->end.port), door->netns);
}

/* Names a leg while it opens, by the end_hash of the end that connects and of the other. */
static inline __attribute__((always_inline)) __u64 leg_id(__u64 netns, __u64 from, __u64 to)
{
    return mix(mix(from, netns), to);
}

/* Takes the byte at `index` of a name into its first eight, and its last eight. */
static inline __attribute__((always_inline)) void name_ends_add(__u64 ends[2], __u32 index,
                                                                __u8 byte)
{
    __u64 lower = byte >= 'A' && byte <= 'Z' ? byte + 'a' - 'A' : byte;
    ends[0] |= index < 8 ? lower << 8 * index : 0;
    ends[1] = ends[1] << 8 | lower;
}

enum member_kind { MEMBER_PROCESS, MEMBER_SOCKET, MEMBER_DOOR };

/* A process or socket that the injector has found to belong to a rule's target. */
struct member {
    __u64 id;
    __u32 rule; /* its `since` */
    __u32 kind;
};

/* A connection that waits to be accepted has no inode yet, and goes by this instead. */
static inline __u64 queued_socket_id(__u16 port, __u16 peer_port, __be32 peer_address_end)
{
    return (__u64)port << 48 | (__u64)peer_port << 32 | peer_address_end;
}

struct line_key {
    __u64 netns;
    __u32 rule; /* its `since` */
    __u32 loopback;
};

/* The device that a packet enters, outbound and inbound. */
struct line_ends {
    __u32 ifindex[2];
};

/* Where a diverted packet came from, and which rules it matched. Many packets share one. */
struct route {
    __u64 digest;
    __u32 mark, priority;
    __u8 addresses[12]; /* the frame's own, which the ticket covers */
    __u16 device;
    __u16 ingress;
    __u32 effects;
    __u32 payload;    /* the offset of the transport header */
    __u32 generation; /* when it was filed: a later rule in one of its slots is a stranger */
    struct rule_set rules;
};

/* Stands in place of the Ethernet addresses while a packet is on a line. */
struct ticket {
    __u32 route;
    __u32 flow; /* a hash, and TICKET_UNORDERED */
    union {
        __u32 due;       /* on the TAP line: the low bits of CLOCK_MONOTONIC in microseconds */
        __u32 next_rule; /* on a kernel line */
    };
};

/* Later packets of the flow may overtake this one. */
#define TICKET_UNORDERED 1U

/* What a ticket's clock can express with room to spare. */
#define LONGEST_HOLD (1800 * 1000000000ULL)

/* Whether a `comm`, padded with zeros, is that of a process that is never struck. Squall's sockets
 * are its probes and its control link, and those of sshd are the way in. */
static inline __attribute__((always_inline)) int name_is_spared(const __u64 name[2])
{
    static const union {
        char text[NAME_SIZE];
        __u64 words[2];
    } spared[] = {{"squall"}, {"sshd"}, {"sshd-session"}, {"sshd-auth"}, {"dropbear"}};
    for (unsigned index = 0; index < sizeof spared / sizeof *spared; index++)
        if (name[0] == spared[index].words[0] && name[1] == spared[index].words[1])
            return 1;
    return 0;
}
