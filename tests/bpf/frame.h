/* Builds Ethernet frames. Checksums are left at 0, since the classifier reads none. */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>
#include <stddef.h>

/* The protocol number of hop-by-hop options is 0, which ends a list. */
enum { HOP_BY_HOP = 256 };

/* Only the addresses and the protocol are required. */
typedef struct {
    const char *source, *destination; /* of one family */
    uint8_t protocol;
    uint16_t source_port, destination_port; /* an ICMP message's identifier is the first */
    uint8_t tcp_flags;
    uint8_t icmp_type;
    size_t payload;

    uint16_t tags[3]; /* the types of its VLAN tags, outermost first */
    size_t options;   /* bytes of IPv4 options, or of each IPv6 extension header past its first 8 */
    uint16_t extensions[16];

    /* In IPv6 this fills the IPPROTO_FRAGMENT among `extensions`. With an offset, all that would
     * follow is payload. */
    struct {
        uint16_t id, offset;
        bool more;
    } fragment;
} Packet;

typedef struct {
    uint8_t bytes[2048];
    size_t length;
    size_t network, transport; /* offsets */
} Frame;

Frame frame_build(Packet packet);

/* A frame of another type than IP, with that payload. */
Frame frame_wrap(uint16_t type, const void *payload, size_t length);

/* The same flow, in the other direction. */
Packet packet_reverse(Packet packet);
