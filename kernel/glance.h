/* Lets the packets of flows that match nothing pass without a single call. A fingerprint of the
 * header's bytes stands for the flow table's answer, until the rules change or the epoch ends. */
#pragma once

#include "kernel/packet.h"

#define GLANCE_BUCKETS 32768

/* One connection's fingerprints: for each direction, and each end, as both may be here. */
struct glance_bucket {
    __u64 prints[4];
};

MAP(BPF_MAP_TYPE_ARRAY, __u32, struct glance_bucket, GLANCE_BUCKETS, 0) glances SEC(".maps");

struct glance {
    struct glance_bucket *bucket; /* null for a packet that is out of the ordinary */
    __u64 print;
    __u32 index;
    bool opening;
};

/* Hashes the addresses of a whole datagram with a plain header, and returns what follows that. */
static __always_inline const void *glance_read_network(const struct __sk_buff *skb, bool ethernet,
                                                       __u64 ends[2], __u8 *protocol)
{
    const void *start = (const void *)(long)skb->data + (ethernet ? ETH_HLEN : 0);
    const void *end = (const void *)(long)skb->data_end;
    if (skb->protocol == bpf_htons(ETH_P_IP)) {
        const struct iphdr *ipv4 = start;
        if ((const void *)(ipv4 + 1) > end || ipv4->ihl != 5 ||
            (ipv4->frag_off & bpf_htons(0x3fff)))
            return 0;
        ends[0] = ipv4->saddr;
        ends[1] = ipv4->daddr;
        *protocol = ipv4->protocol;
        return ipv4 + 1;
    }
    const struct ipv6hdr *ipv6 = start;
    if (skb->protocol != bpf_htons(ETH_P_IPV6) || (const void *)(ipv6 + 1) > end)
        return 0;
    const __u64 *halves = (const __u64 *)&ipv6->saddr;
    ends[0] = mix(mix(1, halves[0]), halves[1]);
    ends[1] = mix(mix(1, halves[2]), halves[3]);
    *protocol = ipv6->nexthdr;
    return ipv6 + 1;
}

/* A TCP connection shows by its SYN that it is new. A UDP flow shows that only by its socket. */
static __always_inline struct glance glance_take(struct __sk_buff *skb, __u32 device, bool ingress)
{
    struct glance glance = {0};
    const void *end = (const void *)(long)skb->data_end;
    __u64 ends[2];
    __u8 protocol = 0;
    const struct tcp_start *header =
        glance_read_network(skb, device_at(device)->flags & DEVICE_ETHERNET, ends, &protocol);
    if (!header || (const void *)&header->sequence > end)
        return glance;
    __u64 source = mix(ends[0], (__u64)header->source << 32);
    __u64 destination = mix(ends[1], (__u64)header->destination << 32);
    __u64 sender = 0;
    if (protocol == IPPROTO_TCP && (const void *)(header + 1) <= end)
        glance.opening = header->flags & TCP_SYN;
    else if (protocol == IPPROTO_UDP)
        sender = ingress ? 0 : bpf_get_socket_cookie(skb);
    else
        return glance;

    __u32 bucket = mix(source + destination, device) % GLANCE_BUCKETS;
    glance.bucket = bpf_map_lookup_elem(&glances, &bucket);
    glance.index = ingress << 1 | (source < destination);
    glance.print = mix(mix(source, (__u64)generation << 32 | epoch), destination) ^
                   mix(sender << 20 | device << 8 | protocol, 0);
    return glance;
}

static __always_inline bool glance_is_known(const struct glance *glance)
{
    return glance->bucket && !glance->opening &&
           glance->bucket->prints[bounded(glance->index, 4)] == glance->print;
}

/* A flow that has just been judged may have changed hands, in both directions. */
static __always_inline void glance_file(const struct glance *glance, bool judged, bool matched)
{
    if (glance->bucket && judged)
        *glance->bucket = (struct glance_bucket){0};
    if (glance->bucket && !matched)
        glance->bucket->prints[bounded(glance->index, 4)] = glance->print;
}
