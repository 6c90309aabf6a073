/* Builds a bare TCP reset, over IPv4 or IPv6. */
#pragma once

#include <netinet/in.h>
#include <netinet/ip6.h>
#include <netinet/tcp.h>

#include <linux/if_ether.h>

typedef struct {
    struct in6_addr address; /* IPv4 is mapped */
    in_port_t port;          /* in network order */
} TcpEnd;

/* An Ethernet frame, with no addresses of its own. */
typedef struct {
    uint8_t bytes[ETH_HLEN + sizeof(struct ip6_hdr) + sizeof(struct tcphdr)];
    size_t length;
    size_t numbers; /* the offset of the sequence number, which the acknowledgement follows */
} Segment;

/* `numbers` are those two, as they will stand in the header. */
Segment segment_build(TcpEnd from, TcpEnd to, const uint32_t numbers[2]);
