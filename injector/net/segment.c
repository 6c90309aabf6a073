#include "injector/net/segment.h"

#include <netinet/ip.h>
#include <stddef.h>
#include <string.h>

/* A mapped address adds only 0xffff to the sum, which is nothing in one's complement. So the sum
 * over IPv6's pseudo-header is right for IPv4 too. */
static uint16_t tcp_checksum(TcpEnd from, TcpEnd to, struct tcphdr header)
{
    struct {
        struct in6_addr source, destination;
        uint16_t length, protocol;
        struct tcphdr header;
    } covered = {from.address, to.address, htons(sizeof header), htons(IPPROTO_TCP), header};
    uint16_t words[sizeof covered / sizeof(uint16_t)];
    memcpy(words, &covered, sizeof words);
    uint32_t sum = 0;
    for (size_t index = 0; index < sizeof words / sizeof *words; index++)
        sum += words[index];
    while (sum > UINT16_MAX)
        sum = (sum & UINT16_MAX) + (sum >> 16);
    return (uint16_t)~sum;
}

static void segment_append(Segment *segment, const void *header, size_t size)
{
    memcpy(segment->bytes + segment->length, header, size);
    segment->length += size;
}

/* A raw socket completes the IPv4 checksum. */
Segment segment_build(TcpEnd from, TcpEnd to, const uint32_t numbers[2])
{
    Segment segment = {0};
    struct tcphdr tcp = {.source = from.port,
                         .dest = to.port,
                         .seq = numbers[0],
                         .ack_seq = numbers[1],
                         .doff = sizeof tcp / 4,
                         .rst = 1,
                         .ack = 1};
    tcp.check = tcp_checksum(from, to, tcp);

    if (IN6_IS_ADDR_V4MAPPED(&to.address)) {
        struct iphdr ip = {.version = 4,
                           .ihl = sizeof ip / 4,
                           .tot_len = htons(sizeof ip + sizeof tcp),
                           .ttl = IPDEFTTL,
                           .protocol = IPPROTO_TCP,
                           .saddr = from.address.s6_addr32[3],
                           .daddr = to.address.s6_addr32[3]};
        segment_append(&segment, &(struct ethhdr){.h_proto = htons(ETH_P_IP)}, ETH_HLEN);
        segment_append(&segment, &ip, sizeof ip);
    } else {
        struct ip6_hdr ip = {
            .ip6_ctlun.ip6_un1 = {htonl(6U << 28), htons(sizeof tcp), IPPROTO_TCP, IPDEFTTL},
            .ip6_src = from.address,
            .ip6_dst = to.address};
        segment_append(&segment, &(struct ethhdr){.h_proto = htons(ETH_P_IPV6)}, ETH_HLEN);
        segment_append(&segment, &ip, sizeof ip);
    }
    segment.numbers = segment.length + offsetof(struct tcphdr, seq);
    segment_append(&segment, &tcp, sizeof tcp);
    return segment;
}
