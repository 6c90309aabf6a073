#include "injector/net/segment.h"

#include <netinet/icmp6.h>
#include <netinet/ip.h>
#include <netinet/ip_icmp.h>
#include <netinet/udp.h>
#include <stdbool.h>
#include <stddef.h>
#include <string.h>

/* Only the last part of a sum may have an odd length. */
static uint32_t sum_add(uint32_t sum, const void *bytes, size_t length)
{
    for (size_t at = 0; at < length; at += sizeof(uint16_t)) {
        uint16_t word = 0;
        memcpy(&word, (const char *)bytes + at, length - at > 1 ? sizeof word : 1);
        sum += word;
    }
    return sum;
}

static uint16_t sum_finish(uint32_t sum)
{
    while (sum > UINT16_MAX)
        sum = (sum & UINT16_MAX) + (sum >> 16);
    return (uint16_t)~sum;
}

/* A mapped address adds only 0xffff to the sum, which is nothing in one's complement. So the sum
 * over IPv6's pseudo-header is right for IPv4 too. */
static uint32_t sum_begin(Terminal from, Terminal to, uint8_t protocol, size_t length)
{
    uint32_t sum = (uint32_t)htons(protocol) + htons((uint16_t)length);
    return sum_add(sum_add(sum, &from.address, sizeof from.address), &to.address,
                   sizeof to.address);
}

static void segment_append(Segment *segment, const void *header, size_t size)
{
    memcpy(segment->bytes + segment->length, header, size);
    segment->length += size;
}

/* Up to the transport's header, for `length` bytes from there on. */
static Segment segment_begin(Terminal from, Terminal to, uint8_t protocol, size_t length)
{
    Segment segment = {0};
    if (IN6_IS_ADDR_V4MAPPED(&to.address)) {
        struct iphdr ip = {.version = 4,
                           .ihl = sizeof ip / 4,
                           .tot_len = htons((uint16_t)(sizeof ip + length)),
                           .ttl = IPDEFTTL,
                           .protocol = protocol,
                           .saddr = from.address.s6_addr32[3],
                           .daddr = to.address.s6_addr32[3]};
        ip.check = sum_finish(sum_add(0, &ip, sizeof ip));
        segment_append(&segment, &(struct ethhdr){.h_proto = htons(ETH_P_IP)}, ETH_HLEN);
        segment_append(&segment, &ip, sizeof ip);
    } else {
        struct ip6_hdr ip = {
            .ip6_ctlun.ip6_un1 = {htonl(6U << 28), htons((uint16_t)length), protocol, IPDEFTTL},
            .ip6_src = from.address,
            .ip6_dst = to.address};
        segment_append(&segment, &(struct ethhdr){.h_proto = htons(ETH_P_IPV6)}, ETH_HLEN);
        segment_append(&segment, &ip, sizeof ip);
    }
    return segment;
}

Segment segment_build(Terminal from, Terminal to, const uint32_t numbers[2])
{
    struct tcphdr tcp = {.source = from.port,
                         .dest = to.port,
                         .seq = numbers[0],
                         .ack_seq = numbers[1],
                         .doff = sizeof tcp / 4,
                         .rst = 1,
                         .ack = 1};
    tcp.check = sum_finish(sum_add(sum_begin(from, to, IPPROTO_TCP, sizeof tcp), &tcp, sizeof tcp));
    Segment segment = segment_begin(from, to, IPPROTO_TCP, sizeof tcp);
    segment.numbers = segment.length + offsetof(struct tcphdr, seq);
    segment_append(&segment, &tcp, sizeof tcp);
    return segment;
}

/* In UDP, a checksum of 0 would say that there is none. */
Segment segment_build_datagram(Terminal from, Terminal to, const void *payload, size_t length)
{
    size_t whole = sizeof(struct udphdr) + length;
    struct udphdr udp = {.source = from.port, .dest = to.port, .len = htons((uint16_t)whole)};
    uint32_t sum = sum_add(sum_begin(from, to, IPPROTO_UDP, whole), &udp, sizeof udp);
    udp.check = sum_finish(sum_add(sum, payload, length)) ?: UINT16_MAX;
    Segment segment = segment_begin(from, to, IPPROTO_UDP, whole);
    segment_append(&segment, &udp, sizeof udp);
    return segment;
}

/* Both versions have the same header here, but only ICMPv6 sums the addresses. */
Segment segment_build_refusal(Terminal from, Terminal to)
{
    bool ipv4 = IN6_IS_ADDR_V4MAPPED(&to.address);
    uint8_t protocol = ipv4 ? IPPROTO_ICMP : IPPROTO_ICMPV6;
    Segment cause = segment_build_datagram(to, from, NULL, 0);
    struct icmp6_hdr icmp = {.icmp6_type = ipv4 ? ICMP_DEST_UNREACH : ICMP6_DST_UNREACH,
                             .icmp6_code = ipv4 ? ICMP_PORT_UNREACH : ICMP6_DST_UNREACH_NOPORT};
    size_t quoted = cause.length - ETH_HLEN, whole = sizeof icmp + quoted;
    uint32_t sum = sum_add(ipv4 ? 0 : sum_begin(from, to, protocol, whole), &icmp, sizeof icmp);
    icmp.icmp6_cksum = sum_finish(sum_add(sum, cause.bytes + ETH_HLEN, quoted));
    Segment segment = segment_begin(from, to, protocol, whole);
    segment_append(&segment, &icmp, sizeof icmp);
    segment_append(&segment, cause.bytes + ETH_HLEN, quoted);
    return segment;
}
