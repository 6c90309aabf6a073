/* Takes a packet off its path, onto a line, and puts it back. */
#pragma once

#include "kernel/match.h"

#include <linux/if_packet.h>

/* A stamp in tc_index tells a hook that it has met this packet before. The low bits are left to
 * other programs, some of which keep flags there. */
enum stamp {
    STAMP_PRESENT = 1 << 15,
    STAMP_INGRESS = 1 << 14,
    STAMP_RETURNED = 1 << 13, /* on its way back to the hook that diverted it */
    STAMP_UNROUTED = 1 << 12, /* on loopback, and in need of a route */
    STAMP_AGENT = (AGENT_TAGS - 1) << 6,
    STAMP_BITS = 0xffc0,
};

static __always_inline __u32 stamp_base(bool ingress)
{
    return STAMP_PRESENT | (ingress ? STAMP_INGRESS : 0) | (agent_tag << 6 & STAMP_AGENT);
}

static __always_inline void stamp_set(struct __sk_buff *skb, __u32 stamp)
{
    skb->tc_index = (skb->tc_index & ~(__u32)STAMP_BITS) | stamp;
}

/* Sends a stamped packet that has lost its route into loopback, where the stack takes an IPv4
 * packet from a local address only if it comes with one. */
static __always_inline int loopback_enter(struct __sk_buff *skb, __u32 ifindex)
{
    if (skb->protocol == bpf_htons(ETH_P_IP))
        return (int)bpf_redirect_neigh(ifindex, 0, 0, 0);
    return (int)bpf_redirect(ifindex, 0);
}

/* Gives a packet that is on a line back to the hook that it left. */
__noinline int route_return(struct __sk_buff *skb, const struct route *route)
{
    if (!route || bpf_skb_store_bytes(skb, 0, route->addresses, sizeof route->addresses, 0) < 0)
        return TC_ACT_SHOT;
    const struct device *device = device_at(route->device);
    skb->mark = route->mark;
    skb->priority = route->priority;
    stamp_set(skb, stamp_base(route->ingress) | STAMP_RETURNED);
    bpf_skb_change_type(skb, PACKET_HOST);
    if (device->flags & DEVICE_LOOPBACK)
        return loopback_enter(skb, device->ifindex);
    return (int)bpf_redirect(device->ifindex, route->ingress ? BPF_F_INGRESS : 0);
}

/* A line keeps a packet's bytes, mark and priority. This is false where the kernel needs more than
 * that to deliver it: its connection's NAT state, its route, tunnel key or IPsec state. */
__noinline int packet_is_divertible(struct __sk_buff *skb, const struct packet *packet,
                                    __u32 flow_flags)
{
    if (!packet)
        return false;
    if (device_at(packet->wire.device)->flags & DEVICE_LOOPBACK)
        return !(flow_flags & FLOW_REWRITTEN) && !address_is_link_local(packet->wire.local) &&
               !address_is_link_local(packet->wire.peer);
    if (packet->ingress) {
        /* Only an answer to the same addresses shows that the bridge has not changed them. */
        if ((device_at(packet->wire.device)->flags & DEVICE_REWRITES) && !(flow_flags & FLOW_SENT))
            return false;
        struct bpf_xfrm_state state;
        return skb->pkt_type != PACKET_LOOPBACK &&
               !(has_ipsec && bpf_skb_get_xfrm_state(skb, 0, &state, sizeof state, 0) == 0);
    }
    /* It fails with EPROTO for the key of an IPv6 tunnel, and with EINVAL if there is no key. */
    struct bpf_tunnel_key key;
    return bpf_skb_get_tunnel_key(skb, &key, sizeof key, 0) == -EINVAL;
}

static __always_inline bool frame_add_header(struct __sk_buff *skb)
{
    __be16 protocol = (__be16)skb->protocol;
    return bpf_skb_change_head(skb, ETH_HLEN, 0) == 0 &&
           bpf_skb_store_bytes(skb, 2 * ETH_ALEN, &protocol, sizeof protocol, 0) == 0;
}

/* Completes scratch->route, whose digest covers its rules so far, and files it under a number for
 * the ticket. On failure the packet is as it was. */
__noinline int route_open(struct __sk_buff *skb)
{
    struct scratch *scratch = this_cpu(&scratches);
    if (!scratch)
        return false;
    struct route *route = &scratch->route;
    const struct packet *packet = &scratch->packet;
    bool ethernet = device_at(route->device)->flags & DEVICE_ETHERNET;
    __u64 addresses[2] = {0};
    if (ethernet && bpf_skb_load_bytes(skb, 0, addresses, sizeof route->addresses) < 0)
        return false;
    __builtin_memcpy(route->addresses, addresses, sizeof route->addresses);
    route->generation = generation;
    route->mark = skb->mark;
    route->priority = skb->priority;
    route->payload = packet->transport + (ethernet ? 0 : ETH_HLEN);

    __u64 digest = mix(mix(route->digest, addresses[0]), addresses[1]);
    digest = mix(digest, (__u64)route->mark << 32 | route->priority);
    route->digest = mix(digest, (__u64)route->payload << 32 | route->device << 1 | route->ingress);

    __u32 number = (__u32)route->digest;
    const struct route *filed = bpf_map_lookup_elem(&routes, &number);
    if (filed ? filed->digest != route->digest
              : bpf_map_update_elem(&routes, &number, route, BPF_ANY) < 0)
        return false;

    __u64 flow = mix(connection_hash(&packet->wire, route->device << 1 | route->ingress),
                     end_hash(packet->wire.local, packet->wire.local_port));
    scratch->ticket = (struct ticket){.route = number, .flow = (__u32)flow & ~TICKET_UNORDERED};
    return ethernet || frame_add_header(skb);
}

static __always_inline bool ticket_write(struct __sk_buff *skb, const struct ticket *ticket)
{
    return bpf_skb_store_bytes(skb, 0, ticket, sizeof *ticket, 0) == 0;
}

static __always_inline int line_enter(struct __sk_buff *skb, const struct ticket *ticket,
                                      __u32 ifindex)
{
    return ticket_write(skb, ticket) ? (int)bpf_redirect(ifindex, 0) : TC_ACT_SHOT;
}
