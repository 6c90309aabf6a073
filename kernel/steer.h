/* Steers chosen TCP connections into the interceptor, and hides the detour from the target. */
#pragma once

#include "kernel/flow.h"

static __always_inline void call_read_address(const struct bpf_sock_addr *call, bool ipv4,
                                              __u64 address[2])
{
    if (ipv4) {
        address_map(address, call->user_ip4);
        return;
    }
#pragma unroll
    for (int word = 0; word < 4; word++)
        ((__u32 *)address)[word] = ((const volatile __u32 *)call->user_ip6)[word];
}

static __always_inline void call_write_end(struct bpf_sock_addr *call, bool ipv4,
                                           const struct end *end)
{
    call->user_port = bpf_htons((__u16)end->port);
    if (ipv4) {
        call->user_ip4 = address_unmap(end->address);
        return;
    }
#pragma unroll
    for (int word = 0; word < 4; word++)
        ((volatile __u32 *)call->user_ip6)[word] = ((const __u32 *)end->address)[word];
}

/* By its addresses and dice alone. */
__noinline int rule_covers_inquiry(__u32 slot, const struct inquiry *inquiry)
{
    const struct rule *rule = rule_at(slot);
    return inquiry && rule->since && rule->effect == EFFECT_INTERCEPT &&
           (rule->flags & (inquiry->door ? RULE_IN : RULE_OUT)) &&
           (!rule->netns || rule->netns == inquiry->netns) &&
           (inquiry->ends.protocol == IPPROTO_TCP || (rule->flags & RULE_DATAGRAMS)) &&
           !traffic_is_vital(&inquiry->ends, false) &&
           (inquiry->dice == LOADED_DICE ||
            mix(connection_hash(&inquiry->ends, rule->seed), inquiry->dice) >> 32 < rule->share) &&
           rule_covers_traffic(slot, &inquiry->ends, 0);
}

static __always_inline bool rule_intercepts(__u32 slot, const struct inquiry *inquiry,
                                            const struct owner *owner)
{
    const struct rule *rule = rule_at(slot);
    if (!rule_covers_inquiry(slot, inquiry))
        return false;
    if (inquiry->door)
        return rule_has_member(rule, MEMBER_DOOR, inquiry->door);
    return !(rule->flags & RULE_OWNED) || rule_covers_owner(slot, owner);
}

/* The same, if the rule is in force. */
static __always_inline bool rule_steers(__u32 slot, const struct inquiry *inquiry,
                                        const struct owner *owner)
{
    const struct rule *rule = rule_at(slot);
    return rule->effect == EFFECT_INTERCEPT && bpf_ktime_get_ns() < rule->carry_until &&
           rule_intercepts(slot, inquiry, owner);
}

struct steering_walk {
    const struct inquiry *inquiry;
    const struct owner *owner;
    __u32 found;
};

static long steering_step(__u32 slot, struct steering_walk *walk)
{
    if (!rule_steers(slot, walk->inquiry, walk->owner))
        return 0;
    walk->found = slot;
    return 1;
}

/* The first rule in force that intercepts it, or null. */
static __always_inline struct rule *steering_find(const struct inquiry *inquiry,
                                                  const struct owner *owner)
{
    struct steering_walk walk = {inquiry, owner, MAX_RULES};
    bpf_loop(rule_limit, steering_step, &walk, 0);
    return walk.found < MAX_RULES ? rule_at(walk.found) : 0;
}

/* Sets `*end` to the door for calls to that address, or its port to 0 if there is none. */
static __always_inline void door_find_outbound(const struct inquiry *inquiry, struct end *end)
{
    struct door door = {inquiry->netns, {{0, bpf_cpu_to_be64(1)}, 0}};
    if (address_is_mapped(inquiry->ends.peer))
        address_map(door.end.address, bpf_htonl(INADDR_LOOPBACK));
    *end = door.end;
    struct bpf_sock *listener = bpf_map_lookup_elem(&doors, &door);
    if (listener) {
        end->port = listener->src_port;
        bpf_sk_release(listener);
    }
}

static __always_inline bool loopback_listens(struct bpf_sock_addr *call,
                                             const struct endpoints *ends)
{
    struct bpf_sock_tuple tuple = {0};
    __u32 size = sizeof tuple.ipv6;
    if (address_is_mapped(ends->peer)) {
        size = sizeof tuple.ipv4;
        tuple.ipv4.saddr = tuple.ipv4.daddr = bpf_htonl(INADDR_LOOPBACK);
        tuple.ipv4.dport = bpf_htons(ends->peer_port);
    } else {
        tuple.ipv6.saddr[3] = tuple.ipv6.daddr[3] = bpf_htonl(1);
        tuple.ipv6.dport = bpf_htons(ends->peer_port);
    }
    struct bpf_sock *listener = bpf_sk_lookup_tcp(call, &tuple, size, BPF_F_CURRENT_NETNS, 0);
    if (!listener)
        return false;
    bpf_sk_release(listener);
    return true;
}

/* A socket that is bound to a device cannot reach loopback, so the interceptor's is bound instead.
 * The scope of a link-local address cannot be read here. */
static __always_inline void connect_steer(struct bpf_sock_addr *call, bool ipv4,
                                          struct inquiry *inquiry, struct owner *owner)
{
    inquiry->ends.local_port = 0;
    inquiry->dice = bpf_get_socket_cookie(call);
    struct rule *rule = steering_find(inquiry, owner);
    if (!rule)
        return;
    struct end door;
    door_find_outbound(inquiry, &door);
    /* A client of localhost must be refused at one address to go on to the other. */
    if (address_equal(door.address, inquiry->ends.peer) && !loopback_listens(call, &inquiry->ends))
        return;
    owner = bpf_sk_storage_get(&owners, call->sk, 0, BPF_SK_STORAGE_GET_F_CREATE);
    __u32 device = call->sk->bound_dev_if;
    int none = 0;
    if (!owner || !door.port || doors_shut || address_is_link_local(inquiry->ends.peer) ||
        (device && bpf_setsockopt(call, SOL_SOCKET, SO_BINDTOIFINDEX, &none, sizeof none) < 0)) {
        count(&rule->spared, 1);
        return;
    }
    owner->detour = (struct detour){
        .shown = {{inquiry->ends.peer[0], inquiry->ends.peer[1]}, inquiry->ends.peer_port},
        .dice = inquiry->dice,
        .device = device,
        .mark = call->sk->mark,
        .role = ROLE_STEERED,
    };
    call_write_end(call, ipv4, &door);
}

static __always_inline void peer_restore(struct bpf_sock_addr *call, bool ipv4)
{
    const struct owner *owner = bpf_sk_storage_get(&owners, call->sk, 0, 0);
    if (owner && owner->detour.role == ROLE_STEERED)
        call_write_end(call, ipv4, &owner->detour.shown);
}

/* While an IPv6 socket connects to a mapped address, only its IPv4 fields are complete. */
static __always_inline void socket_read_ends(const struct bpf_sock *socket, struct endpoints *ends)
{
    socket_read_addresses(socket, false, ends->local, ends->peer);
    if (socket->family == AF_INET || address_is_mapped(ends->peer))
        socket_read_addresses(socket, true, ends->local, ends->peer);
    ends->local_port = (__u16)socket->src_port;
    ends->peer_port = bpf_ntohs(socket->dst_port);
}

/* The end that opens a leg has its port only now. It leaves word for the other end: the
 * interceptor, or the socket that the target's listener is about to accept. */
static __always_inline void leg_follow(struct bpf_sock_ops *event)
{
    bool opens = event->op == BPF_SOCK_OPS_TCP_CONNECT_CB;
    struct bpf_sock *socket = event->sk;
    if (!socket || (!opens && event->op != BPF_SOCK_OPS_PASSIVE_ESTABLISHED_CB))
        return;
    __u64 netns = bpf_get_netns_cookie(event);
    struct endpoints ends;
    socket_read_ends(socket, &ends);
    if (opens) {
        const struct owner *owner = bpf_sk_storage_get(&owners, socket, 0, 0);
        __u64 id = leg_id(netns, end_hash(ends.local, ends.local_port),
                          end_hash(ends.peer, ends.peer_port));
        if (owner && (owner->detour.role == ROLE_STEERED || owner->detour.role == ROLE_TO_SERVER))
            bpf_map_update_elem(&legs, &id, owner, BPF_ANY);
        return;
    }
    __u64 id = leg_from_peer(netns, &ends);
    const struct owner *opener = bpf_map_lookup_elem(&legs, &id);
    if (!opener || opener->detour.role != ROLE_TO_SERVER)
        return;
    struct owner *owner = bpf_sk_storage_get(&owners, socket, 0, BPF_SK_STORAGE_GET_F_CREATE);
    if (owner)
        owner->detour = (struct detour){.shown = opener->detour.shown, .role = ROLE_STEERED};
    bpf_map_delete_elem(&legs, &id);
}

static __always_inline void lookup_read_ends(const struct bpf_sk_lookup *lookup,
                                             struct endpoints *ends)
{
#pragma unroll
    for (int word = 0; word < 4; word++) {
        ((__u32 *)ends->local)[word] = ((const volatile __u32 *)lookup->local_ip6)[word];
        ((__u32 *)ends->peer)[word] = ((const volatile __u32 *)lookup->remote_ip6)[word];
    }
    if (lookup->family == AF_INET) {
        address_map(ends->local, lookup->local_ip4);
        address_map(ends->peer, lookup->remote_ip4);
    }
    ends->local_port = (__u16)lookup->local_port;
    ends->peer_port = bpf_ntohs(lookup->remote_port);
}

/* The door on that very address, or else on every address of its family. The caller releases it. */
static __always_inline struct bpf_sock *door_find_inbound(struct inquiry *inquiry)
{
    const struct endpoints *ends = &inquiry->ends;
    struct door door = {inquiry->netns, {{ends->local[0], ends->local[1]}, ends->local_port}};
    struct bpf_sock *listener = bpf_map_lookup_elem(&doors, &door);
    if (!listener) {
        door.end.address[0] = door.end.address[1] = 0;
        if (address_is_mapped(ends->local))
            address_map(door.end.address, 0);
        listener = bpf_map_lookup_elem(&doors, &door);
    }
    inquiry->door = door_id(&door);
    return listener;
}

/* Gives a new connection to a door, with both addresses as they are, unless it is a leg. */
static __always_inline void lookup_steer(struct bpf_sk_lookup *lookup)
{
    const __u64 *netns = this_cpu(&lookup_netns);
    if (!netns || lookup->protocol != IPPROTO_TCP)
        return;
    struct inquiry inquiry = {.ends.protocol = IPPROTO_TCP, .netns = *netns};
    lookup_read_ends(lookup, &inquiry.ends);
    __u64 leg = leg_from_peer(inquiry.netns, &inquiry.ends);
    struct bpf_sock *listener = door_find_inbound(&inquiry);
    if (!listener)
        return;
    bpf_sk_release(listener);

    /* No reference may be held across a loop's callback on Linux 6.1, so it is taken twice. */
    struct rule *rule = bpf_map_lookup_elem(&legs, &leg) ? 0 : steering_find(&inquiry, 0);
    listener = rule && !doors_shut ? door_find_inbound(&inquiry) : 0;
    if (listener) {
        bpf_sk_assign(lookup, listener, 0);
        bpf_sk_release(listener);
    } else if (rule) {
        count(&rule->spared, 1);
    }
}
