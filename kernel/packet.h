/* Reads a packet's headers. */
#pragma once

#include "kernel/state.h"

#include <linux/if_ether.h>
#include <linux/in.h>
#include <linux/in6.h>
#include <linux/ip.h>
#include <linux/ipv6.h>

enum { TCP_SYN = 0x02, TCP_RST = 0x04, TCP_ACK = 0x10 };

enum { MAX_VLAN_TAGS = 2, MAX_EXTENSION_HEADERS = 8 };

/* The start of a TCP header. The other transports have their ports in the same place. */
struct tcp_start {
    __be16 source, destination;
    __be32 sequence, acknowledged;
    __u8 length, flags;
    __be16 window;
};
#define TCP_CHECKSUM_OFFSET 16

/* What the network header says of the datagram that a packet is part of. */
struct datagram {
    __u32 id;
    bool fragmented, headless;
};

static __always_inline void address_map(__u64 address[2], __be32 ipv4)
{
    __be32 words[2] __attribute__((aligned(8))) = {bpf_htonl(0xffff), ipv4};
    address[0] = 0;
    __builtin_memcpy(&address[1], words, sizeof words);
}

static __always_inline __be32 address_unmap(const __u64 address[2])
{
    return ((const __be32 *)address)[3];
}

static __always_inline bool address_is_mapped(const __u64 address[2])
{
    return address[0] == 0 && ((const __be32 *)address)[2] == bpf_htonl(0xffff);
}

static __always_inline bool address_equal(const __u64 one[2], const __u64 other[2])
{
    return ((one[0] ^ other[0]) | (one[1] ^ other[1])) == 0;
}

static __always_inline bool address_is_link_local(const __u64 address[2])
{
    return bpf_be64_to_cpu(address[0]) >> 54 == 0xfe80 >> 6;
}

static __always_inline bool protocol_has_ports(__u16 protocol)
{
    return protocol == IPPROTO_TCP || protocol == IPPROTO_UDP || protocol == IPPROTO_SCTP ||
           protocol == IPPROTO_UDPLITE;
}

/* The same from both ends. */
static __always_inline __u64 connection_hash(const struct endpoints *ends, __u64 salt)
{
    __u64 both = end_hash(ends->local, ends->local_port) + end_hash(ends->peer, ends->peer_port);
    return mix(mix(both, salt), ends->protocol);
}

static __always_inline void addresses_set(struct packet *packet, const __u64 source[2],
                                          const __u64 destination[2])
{
    for (int half = 0; half < 2; half++) {
        packet->wire.local[half] = packet->ingress ? destination[half] : source[half];
        packet->wire.peer[half] = packet->ingress ? source[half] : destination[half];
    }
}

/* Returns the protocol after any VLAN tags that stand in the frame itself. */
static __always_inline __be16 link_read(struct __sk_buff *skb, struct packet *packet, bool ethernet)
{
    __be16 protocol = (__be16)skb->protocol;
    packet->network = ethernet ? ETH_HLEN : 0;
    for (int tag = 0; tag < MAX_VLAN_TAGS; tag++) {
        if (protocol != bpf_htons(ETH_P_8021Q) && protocol != bpf_htons(ETH_P_8021AD))
            break;
        if (bpf_skb_load_bytes(skb, packet->network + 2, &protocol, sizeof protocol) < 0)
            return 0;
        packet->network += 4;
    }
    return protocol;
}

static __always_inline bool ipv4_read(struct __sk_buff *skb, struct packet *packet,
                                      struct datagram *datagram)
{
    struct iphdr header;
    if (bpf_skb_load_bytes(skb, packet->network, &header, sizeof header) < 0 ||
        header.version != 4 || header.ihl < 5)
        return false;
    __u64 source[2];
    __u64 destination[2];
    address_map(source, header.saddr);
    address_map(destination, header.daddr);
    addresses_set(packet, source, destination);
    packet->wire.protocol = header.protocol;
    packet->transport = packet->network + header.ihl * 4;
    datagram->id = header.id;
    datagram->fragmented = header.frag_off & bpf_htons(0x3fff);
    datagram->headless = header.frag_off & bpf_htons(0x1fff);
    return true;
}

static __always_inline bool ipv6_is_extension(__u16 protocol)
{
    return protocol == IPPROTO_HOPOPTS || protocol == IPPROTO_ROUTING ||
           protocol == IPPROTO_DSTOPTS || protocol == IPPROTO_FRAGMENT || protocol == IPPROTO_AH;
}

/* Global functions are verified once and alone, which keeps loading quick. They may be handed a
 * null pointer, as far as the verifier knows, and must return an int. */
__noinline int ipv6_skip_extension(struct __sk_buff *skb, struct packet *packet,
                                   struct datagram *datagram)
{
    struct {
        __u8 next, length;
        __be16 fragment;
        __u32 id;
    } header;
    if (!packet || !datagram ||
        bpf_skb_load_bytes(skb, packet->transport, &header, sizeof header) < 0)
        return false;

    if (packet->wire.protocol == IPPROTO_FRAGMENT) {
        datagram->id = header.id;
        datagram->fragmented = true;
        datagram->headless = header.fragment & bpf_htons(0xfff8);
        packet->transport += sizeof header;
    } else if (packet->wire.protocol == IPPROTO_AH) {
        packet->transport += (header.length + 2) * 4;
    } else {
        packet->transport += (header.length + 1) * 8;
    }
    packet->wire.protocol = header.next;
    return !datagram->headless;
}

static __always_inline bool ipv6_read(struct __sk_buff *skb, struct packet *packet,
                                      struct datagram *datagram)
{
    struct {
        __u8 version, label[3];
        __be16 length;
        __u8 next, hop_limit;
        __u64 source[2], destination[2];
    } header;
    if (bpf_skb_load_bytes(skb, packet->network, &header, sizeof header) < 0 ||
        header.version >> 4 != 6)
        return false;
    addresses_set(packet, header.source, header.destination);
    packet->wire.protocol = header.next;
    packet->transport = packet->network + sizeof header;
    for (int count = 0; count < MAX_EXTENSION_HEADERS; count++)
        if (!ipv6_is_extension(packet->wire.protocol) ||
            !ipv6_skip_extension(skb, packet, datagram))
            break;
    return true;
}

static __always_inline void ports_set(struct packet *packet, __u16 source, __u16 destination)
{
    packet->wire.local_port = packet->ingress ? destination : source;
    packet->wire.peer_port = packet->ingress ? source : destination;
}

/* An echo's identifier serves as the port of the end that asks. Neighbour and multicast listener
 * discovery are never struck. */
static __always_inline bool icmp_read(struct __sk_buff *skb, struct packet *packet)
{
    struct {
        __u8 type, code;
        __be16 checksum, id;
    } header;
    if (bpf_skb_load_bytes(skb, packet->transport, &header, sizeof header) < 0)
        return true;
    if (header.type == (packet->ipv4 ? 8 : 128))
        ports_set(packet, bpf_ntohs(header.id), 0);
    else if (header.type == (packet->ipv4 ? 0 : 129))
        ports_set(packet, 0, bpf_ntohs(header.id));
    return packet->ipv4 || !((header.type >= 130 && header.type <= 137) || header.type == 143);
}

/* A header that is cut short leaves the ports at 0, which no rule names. */
static __always_inline bool transport_read(struct __sk_buff *skb, struct packet *packet)
{
    struct tcp_start header;
    if (packet->wire.protocol == IPPROTO_TCP) {
        if (bpf_skb_load_bytes(skb, packet->transport, &header, sizeof header) < 0)
            return true;
        packet->tcp_flags = header.flags;
    } else if (protocol_has_ports(packet->wire.protocol)) {
        if (bpf_skb_load_bytes(skb, packet->transport, &header, 2 * sizeof(__be16)) < 0)
            return true;
    } else {
        __u16 icmp = packet->ipv4 ? IPPROTO_ICMP : IPPROTO_ICMPV6;
        return packet->wire.protocol != icmp || icmp_read(skb, packet);
    }
    ports_set(packet, bpf_ntohs(header.source), bpf_ntohs(header.destination));
    return true;
}

/* Only a datagram's first fragment has the ports, and in IPv6 perhaps the protocol, so it leaves
 * them for the others. */
__noinline int fragment_share_ports(struct packet *packet, __u32 id, bool headless)
{
    if (!packet)
        return 0;
    struct endpoints *wire = &packet->wire;
    struct fragment_key key = {
        .addresses = mix(end_hash(wire->local, packet->ingress), end_hash(wire->peer, 0)),
        .id = id,
        .protocol = packet->ipv4 ? wire->protocol : 0,
    };
    struct fragment_head head = {wire->local_port, wire->peer_port, wire->protocol};
    if (!headless)
        return (int)bpf_map_update_elem(&fragments, &key, &head, BPF_ANY);
    const struct fragment_head *known = bpf_map_lookup_elem(&fragments, &key);
    if (known) {
        wire->local_port = known->local_port;
        wire->peer_port = known->peer_port;
        wire->protocol = known->protocol;
    }
    return 0;
}

/* Fills in a packet whose `ingress` and `wire.device` are set. False for one that is not IP, or is
 * never struck. */
__noinline int packet_read(struct __sk_buff *skb, struct packet *packet, bool ethernet)
{
    if (!packet)
        return false;
    struct datagram datagram = {0};
    __be16 protocol = link_read(skb, packet, ethernet);
    packet->ipv4 = protocol == bpf_htons(ETH_P_IP);
    packet->tcp_flags = 0;
    packet->wire.local_port = packet->wire.peer_port = 0;

    if (protocol == bpf_htons(ETH_P_IP)) {
        if (!ipv4_read(skb, packet, &datagram))
            return false;
    } else if (protocol != bpf_htons(ETH_P_IPV6) || !ipv6_read(skb, packet, &datagram)) {
        return false;
    }
    if (!datagram.headless && !transport_read(skb, packet))
        return false;
    if (datagram.fragmented)
        fragment_share_ports(packet, datagram.id, datagram.headless);
    return true;
}

static __always_inline bool packet_opens(const struct packet *packet)
{
    return (packet->tcp_flags & (TCP_SYN | TCP_ACK | TCP_RST)) == TCP_SYN;
}
