/* Builds the few packets that Squall sends in another's name, over IPv4 or IPv6. */
#pragma once

#include <netinet/in.h>
#include <netinet/ip6.h>
#include <netinet/tcp.h>

#include <linux/if_ether.h>

typedef struct {
    struct in6_addr address; /* IPv4 is mapped */
    in_port_t port;          /* in network order */
} Terminal;

/* An Ethernet frame, with no addresses of its own. */
typedef struct {
    uint8_t bytes[ETH_HLEN + 2 * sizeof(struct ip6_hdr) + sizeof(struct tcphdr)];
    size_t length;
    size_t numbers; /* the offset of the sequence number, which the acknowledgement follows */
} Segment;

/* A bare TCP reset. `numbers` are those two, as they will stand in the header. */
Segment segment_build(Terminal from, Terminal to, const uint32_t numbers[2]);

/* The headers of a UDP datagram, which the payload is to follow. */
Segment segment_build_datagram(Terminal from, Terminal to, const void *payload, size_t length);

/* The ICMP message that a datagram from `to` has found no socket at `from`. */
Segment segment_build_refusal(Terminal from, Terminal to);
