/* The flow table. The rules are tried once for each flow, with what its socket tells of it, and
 * every other packet costs one look-up, however many rules there are. */
#pragma once

#include "kernel/divert.h"

#define SALT_REWRITTEN 0

static __always_inline void owner_copy(struct scratch *scratch, struct bpf_sock *socket)
{
    const struct owner *owner = bpf_sk_storage_get(&owners, socket, 0, 0);
    if (owner)
        scratch->owner = *owner;
    scratch->owner_known = true;
}

static __always_inline void socket_read_addresses(const struct bpf_sock *socket, bool ipv4,
                                                  __u64 local[2], __u64 peer[2])
{
    if (ipv4) {
        address_map(local, socket->src_ip4);
        address_map(peer, socket->dst_ip4);
        return;
    }
    /* The verifier allows these fields to be read only a word at a time, at fixed offsets. */
#pragma unroll
    for (int word = 0; word < 4; word++) {
        ((__u32 *)local)[word] = ((const volatile __u32 *)socket->src_ip6)[word];
        ((__u32 *)peer)[word] = ((const volatile __u32 *)socket->dst_ip6)[word];
    }
}

static __always_inline bool address_is_unset(const __u64 address[2], bool ipv4)
{
    return ipv4 ? address_unmap(address) == 0 : (address[0] | address[1]) == 0;
}

/* The flow as its socket sees it, which is the wire's view wherever the socket has none. */
static __always_inline void dialled_read(const struct bpf_sock *socket, struct scratch *scratch)
{
    struct endpoints *dialled = &scratch->flow.dialled;
    bool ipv4 = scratch->packet.ipv4;
    __u64 local[2];
    __u64 peer[2];
    socket_read_addresses(socket, ipv4, local, peer);

    dialled->local_port = (__u16)socket->src_port;
    if (!address_is_unset(local, ipv4))
        __builtin_memcpy(dialled->local, local, sizeof local);

    const struct destination *named = this_cpu(&destinations);
    if (socket->dst_port) {
        __builtin_memcpy(dialled->peer, peer, sizeof peer);
        dialled->peer_port = bpf_ntohs(socket->dst_port);
    } else if (named && named->cookie == scratch->flow.cookie) {
        __builtin_memcpy(dialled->peer, named->address, sizeof peer);
        dialled->peer_port = named->port;
    }
}

/* A forwarded packet may still carry the socket of another namespace. The kernel's own sockets send
 * resets and last acknowledgements, and a tunnel's packet carries the socket of the one inside. */
__noinline int sender_learn(struct __sk_buff *skb, struct scratch *scratch)
{
    struct bpf_sock *socket = skb->sk;
    if (!scratch || !socket || skb->ingress_ifindex)
        return 0;
    struct bpf_sock *full = bpf_sk_fullsock(socket);
    if (!full)
        full = bpf_get_listener_sock(socket);
    if (!full)
        return 0;
    __u16 protocol = scratch->packet.wire.protocol;
    bool raw = full->type == SOCK_RAW;
    if (protocol == IPPROTO_TCP ? full->type != SOCK_STREAM : !raw && full->protocol != protocol)
        return 0;

    owner_copy(scratch, full);
    if (!scratch->owner.born)
        for (int level = 0; level < CGROUP_DEPTH; level++)
            scratch->owner.cgroups[level] = bpf_skb_ancestor_cgroup_id(skb, level);
    scratch->flow.dialled = scratch->packet.wire;
    if (!raw && protocol_has_ports(protocol))
        dialled_read(socket, scratch);
    return 0;
}

/* A listener on every address would seem to own a packet that is only passing through. */
__noinline int packet_is_forwarded(struct __sk_buff *skb, const struct packet *packet)
{
    if (!packet)
        return false;
    struct bpf_fib_lookup route = {.ifindex = skb->ifindex};
    if (packet->ipv4) {
        route.family = AF_INET;
        route.ipv4_src = address_unmap(packet->wire.peer);
        route.ipv4_dst = address_unmap(packet->wire.local);
    } else {
        route.family = AF_INET6;
        __builtin_memcpy(route.ipv6_src, packet->wire.peer, sizeof route.ipv6_src);
        __builtin_memcpy(route.ipv6_dst, packet->wire.local, sizeof route.ipv6_dst);
    }
    long result = bpf_fib_lookup(skb, &route, sizeof route, 0);
    return result == BPF_FIB_LKUP_RET_SUCCESS || result == BPF_FIB_LKUP_RET_NO_NEIGH ||
           result == BPF_FIB_LKUP_RET_FRAG_NEEDED;
}

/* The socket that an inbound packet is for, or its listener. The caller releases it. */
static __always_inline struct bpf_sock *receiver_find(struct __sk_buff *skb,
                                                      const struct packet *packet)
{
    const struct endpoints *wire = &packet->wire;
    struct bpf_sock_tuple tuple = {0};
    __u32 size = sizeof tuple.ipv6;
    if (packet->ipv4) {
        size = sizeof tuple.ipv4;
        tuple.ipv4.saddr = address_unmap(wire->peer);
        tuple.ipv4.daddr = address_unmap(wire->local);
        tuple.ipv4.sport = bpf_htons(wire->peer_port);
        tuple.ipv4.dport = bpf_htons(wire->local_port);
    } else {
        __builtin_memcpy(tuple.ipv6.saddr, wire->peer, sizeof wire->peer);
        __builtin_memcpy(tuple.ipv6.daddr, wire->local, sizeof wire->local);
        tuple.ipv6.sport = bpf_htons(wire->peer_port);
        tuple.ipv6.dport = bpf_htons(wire->local_port);
    }
    if (wire->protocol == IPPROTO_TCP)
        return bpf_sk_lookup_tcp(skb, &tuple, size, BPF_F_CURRENT_NETNS, 0);
    if (wire->protocol == IPPROTO_UDP)
        return bpf_sk_lookup_udp(skb, &tuple, size, BPF_F_CURRENT_NETNS, 0);
    return 0;
}

/* Under NAT the wire's addresses are not the socket's, so only outbound packets can tell. */
__noinline int receiver_learn(struct __sk_buff *skb, struct scratch *scratch)
{
    if (!scratch)
        return 0;
    if (!(device_at(scratch->packet.wire.device)->flags & DEVICE_LOOPBACK) &&
        ((scratch->earlier.flags & FLOW_REWRITTEN) || packet_is_forwarded(skb, &scratch->packet)))
        return 0;
    struct bpf_sock *socket = receiver_find(skb, &scratch->packet);
    if (!socket)
        return 0;
    owner_copy(scratch, socket);
    bpf_sk_release(socket);
    return 0;
}

/* On loopback only the sender can see that NAT is at work, so it tells the other end. */
__noinline int flow_is_rewritten(const struct scratch *scratch, bool loopback)
{
    if (!scratch)
        return false;
    __u64 wire = connection_hash(&scratch->packet.wire, SALT_REWRITTEN);
    __u64 dialled = connection_hash(&scratch->flow.dialled, SALT_REWRITTEN);
    __u8 yes = true;
    if (!loopback)
        return wire != dialled;
    if (wire != dialled) {
        bpf_map_update_elem(&connections, &wire, &yes, BPF_ANY);
        bpf_map_update_elem(&connections, &dialled, &yes, BPF_ANY);
    } else if (packet_opens(&scratch->packet) && !scratch->packet.ingress) {
        bpf_map_delete_elem(&connections, &wire);
    }
    return bpf_map_lookup_elem(&connections, &wire) != 0;
}

/* The id of the leg that the flow's peer would have opened. */
static __always_inline __u64 leg_from_peer(__u64 netns, const struct endpoints *ends)
{
    return leg_id(netns, end_hash(ends->peer, ends->peer_port),
                  end_hash(ends->local, ends->local_port));
}

/* Until a leg to the target's listener is open, no socket of the target's can say that it is one.
 */
__noinline int flow_opens_leg(const struct endpoints *wire)
{
    if (!wire)
        return false;
    __u64 id = leg_from_peer(device_at(wire->device)->netns, wire);
    return bpf_map_lookup_elem(&legs, &id) != 0;
}

static long flow_try_rule(__u32 slot, struct scratch **context)
{
    struct scratch *scratch = *context;
    const struct rule *rule = rule_at(slot);
    if (!rule->since)
        return 0;
    const struct endpoints *wire = &scratch->packet.wire;
    const struct endpoints *dialled = &scratch->flow.dialled;
    if (rule->netns && rule->netns != device_at(wire->device)->netns)
        return 0;
    if (!rule_covers_traffic(slot, wire, scratch->flow.flags & FLOW_REWRITTEN ? dialled : 0))
        return 0;
    if (rule->effect == EFFECT_INTERCEPT) {
        if ((rule->flags & RULE_DATAGRAMS) && wire->protocol == IPPROTO_UDP)
            scratch->flow.flags |= FLOW_ASKS;
        return 0;
    }
    if (connection_hash(wire, rule->seed) >> 32 >= rule->share)
        return 0;

    /* Without a socket to ask, what was last found still stands. */
    if ((rule->flags & RULE_OWNED) &&
        !(scratch->owner_known ? rule_covers_owner(slot, &scratch->owner)
                               : scratch->earlier.generation >= rule->since &&
                                     rule_set_has(&scratch->earlier.rules, slot)))
        return 0;
    rule_set_add(&scratch->flow.rules, slot);
    scratch->flow.flags |= FLOW_MATCHED;
    return 0;
}

/* Judges the packet's flow afresh, into scratch->flow and the table. */
__noinline int flow_judge(struct __sk_buff *skb, __u64 cookie)
{
    struct scratch *scratch = this_cpu(&scratches);
    if (!scratch)
        return 0;
    const struct endpoints *wire = &scratch->packet.wire;
    bool loopback = device_at(wire->device)->flags & DEVICE_LOOPBACK;
    const struct flow *earlier = bpf_map_lookup_elem(&flows, wire);
    if (earlier)
        scratch->earlier = *earlier;
    else
        scratch->earlier = (struct flow){.dialled = *wire};

    struct flow *flow = &scratch->flow;
    *flow = (struct flow){.generation = generation, .epoch = (__u16)epoch, .cookie = cookie};
    flow->dialled = scratch->earlier.dialled;
    scratch->owner = (struct owner){0};
    scratch->owner_known = false;
    if (!scratch->packet.ingress)
        sender_learn(skb, scratch);
    /* A line takes a packet's socket away: that of another agent, or of a device above this one. */
    if (scratch->packet.ingress || (!scratch->owner_known && (skb->tc_index & STAMP_PRESENT)))
        receiver_learn(skb, scratch);
    if (wire->protocol == IPPROTO_TCP && !scratch->owner.inodes[0])
        scratch->owner.inodes[0] = queued_socket_id(
            flow->dialled.local_port, flow->dialled.peer_port, address_unmap(flow->dialled.peer));

    if (!scratch->packet.ingress)
        flow->flags |= FLOW_SENT;
    else if (!packet_opens(&scratch->packet))
        flow->flags |= scratch->earlier.flags & FLOW_SENT;
    if (flow_is_rewritten(scratch, loopback))
        flow->flags |= FLOW_REWRITTEN;
    if (scratch->owner_known ? scratch->owner.detour.role == ROLE_ASKING
                             : scratch->earlier.flags & FLOW_OUT_ONLY)
        flow->flags |= FLOW_OUT_ONLY;
    if (traffic_is_vital(wire, loopback) || traffic_is_vital(&flow->dialled, loopback) ||
        (scratch->owner_known ? owner_is_spared(&scratch->owner)
                              : scratch->earlier.flags & FLOW_SPARED) ||
        (loopback && flow_opens_leg(wire))) {
        flow->flags |= FLOW_SPARED;
    } else {
        struct scratch *context = scratch;
        bpf_loop(rule_limit, flow_try_rule, &context, 0);
    }
    return (int)bpf_map_update_elem(&flows, wire, flow, BPF_ANY);
}

/* Addresses are reused. Outbound, a new socket shows that. Inbound, TCP shows it by opening, and
 * other protocols are looked up again in each epoch. */
static __always_inline bool flow_is_current(const struct flow *flow, const struct packet *packet,
                                            __u64 cookie)
{
    if (flow->generation != generation)
        return false;
    if (!packet->ingress)
        return cookie ? cookie == flow->cookie : (flow->flags & FLOW_SENT) && !packet_opens(packet);
    if (packet->wire.protocol == IPPROTO_TCP)
        return !packet_opens(packet);
    return flow->epoch == (__u16)epoch;
}

static __always_inline const struct flow *flow_find(struct __sk_buff *skb, struct scratch *scratch)
{
    __u64 cookie = scratch->packet.ingress ? 0 : bpf_get_socket_cookie(skb);
    const struct flow *flow = bpf_map_lookup_elem(&flows, &scratch->packet.wire);
    if (flow && flow_is_current(flow, &scratch->packet, cookie))
        return flow;
    flow_judge(skb, cookie);
    return &scratch->flow;
}
