/* Turns a TCP packet into a reset. */
#pragma once

#include "kernel/divert.h"

/* Replaces one 32-bit word of the TCP header. */
static __always_inline void tcp_replace(struct __sk_buff *skb, const struct packet *packet,
                                        __u32 offset, __be32 from, __be32 to)
{
    bpf_l4_csum_replace(skb, packet->transport + TCP_CHECKSUM_OFFSET, from, to, sizeof to);
    bpf_skb_store_bytes(skb, packet->transport + offset, &to, sizeof to, 0);
}

/* Makes it a reset of the same connection and direction. A SYN counts as one byte. */
__noinline int packet_make_reset(struct __sk_buff *skb, const struct packet *packet)
{
    union {
        struct tcp_start header;
        __be32 words[4];
    } tcp;
    if (!packet || bpf_skb_load_bytes(skb, packet->transport, &tcp, sizeof tcp) < 0)
        return false;
    __be32 before = tcp.words[3];
    tcp.header.flags = TCP_RST | TCP_ACK;
    tcp_replace(skb, packet, 3 * sizeof before, before, tcp.words[3]);
    if (packet->tcp_flags & TCP_SYN)
        tcp_replace(skb, packet, sizeof before, tcp.header.sequence,
                    bpf_htonl(bpf_ntohl(tcp.header.sequence) + 1));
    return true;
}

/* Swaps two neighbouring fields, which leaves every checksum as it was. */
static __always_inline void fields_swap(struct __sk_buff *skb, __u32 offset, __u32 size)
{
    __u8 both[2 * sizeof(struct in6_addr)];
    if (bpf_skb_load_bytes(skb, offset, both, 2 * size) < 0)
        return;
    bpf_skb_store_bytes(skb, offset, both + size, size, 0);
    bpf_skb_store_bytes(skb, offset + size, both, size, 0);
}

/* Sends a reset back to where it came from. */
__noinline int packet_reflect(struct __sk_buff *skb, const struct packet *packet)
{
    if (!packet)
        return TC_ACT_SHOT;
    const struct device *device = device_at(packet->wire.device);
    if (device->flags & DEVICE_ETHERNET)
        fields_swap(skb, 0, ETH_ALEN);
    if (packet->ipv4)
        fields_swap(skb, packet->network + offsetof(struct iphdr, saddr), sizeof(__be32));
    else
        fields_swap(skb, packet->network + offsetof(struct ipv6hdr, saddr),
                    sizeof(struct in6_addr));
    fields_swap(skb, packet->transport, sizeof(__be16));
    fields_swap(skb, packet->transport + offsetof(struct tcp_start, sequence), sizeof(__be32));

    /* On loopback, a trip through ingress sheds the state that NAT keeps for the other direction.
     */
    if (device->flags & DEVICE_LOOPBACK) {
        stamp_set(skb, stamp_base(true) | STAMP_RETURNED | STAMP_UNROUTED);
        return (int)bpf_redirect(device->ifindex, BPF_F_INGRESS);
    }
    stamp_set(skb, stamp_base(!packet->ingress) | STAMP_RETURNED);
    return (int)bpf_redirect(device->ifindex, packet->ingress ? 0 : BPF_F_INGRESS);
}

/* A window or keep-alive probe has no data, and is numbered one below what its receiver expects. So
 * a bare segment is sent on with the next number as well. */
static __always_inline void reset_send_on(struct __sk_buff *skb, const struct packet *packet,
                                          __u32 ifindex, __u64 flags)
{
    struct tcp_start header;
    bpf_clone_redirect(skb, ifindex, flags);
    if (bpf_skb_load_bytes(skb, packet->transport, &header, sizeof header) < 0 ||
        (skb->len > ETH_ZLEN && skb->len > packet->transport + (header.length >> 4) * 4U))
        return;
    __be32 next = bpf_htonl(bpf_ntohl(header.sequence) + 1);
    tcp_replace(skb, packet, offsetof(struct tcp_start, sequence), header.sequence, next);
    bpf_clone_redirect(skb, ifindex, flags);
    tcp_replace(skb, packet, offsetof(struct tcp_start, sequence), next, header.sequence);
}

/* Answers with a reset, and sends one onward too unless the packet was only opening. */
__noinline int packet_reset(struct __sk_buff *skb, const struct packet *shared)
{
    if (!shared)
        return TC_ACT_SHOT;
    /* The copy passes through the classifier before this goes on, and the scratch with it. */
    struct packet packet = *shared;
    if (!packet_make_reset(skb, &packet))
        return TC_ACT_SHOT;
    if (!packet_opens(&packet)) {
        const struct device *device = device_at(packet.wire.device);
        bool inward = packet.ingress && !(device->flags & DEVICE_LOOPBACK);
        stamp_set(skb, stamp_base(packet.ingress) | STAMP_RETURNED);
        reset_send_on(skb, &packet, device->ifindex, inward ? BPF_F_INGRESS : 0);
    }
    return packet_reflect(skb, &packet);
}
