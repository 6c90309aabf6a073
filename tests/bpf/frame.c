#include "frame.h"

#include <arpa/inet.h>
#include <glib.h>
#include <linux/if_ether.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/ip_icmp.h>
#include <netinet/tcp.h>
#include <netinet/udp.h>

/* Without `bytes` it appends zeros. */
static void frame_append(Frame *frame, const void *bytes, size_t length)
{
    g_assert(frame->length + length <= sizeof frame->bytes);
    if (bytes)
        memcpy(frame->bytes + frame->length, bytes, length);
    frame->length += length;
}

static void frame_append_word(Frame *frame, uint16_t word)
{
    frame_append(frame, &(uint16_t){htons(word)}, sizeof word);
}

/* A test run takes a frame as if from loopback, whose address is all zeros. */
static Frame frame_start(const uint16_t *tags, size_t count, uint16_t type)
{
    Frame frame = {.length = offsetof(struct ethhdr, h_proto)};
    for (size_t i = 0; i < count && tags[i]; i++) {
        frame_append_word(&frame, tags[i]);
        frame_append_word(&frame, (uint16_t)(100 + i));
    }
    frame_append_word(&frame, type);
    frame.network = frame.transport = frame.length;
    return frame;
}

Frame frame_wrap(uint16_t type, const void *payload, size_t length)
{
    Frame frame = frame_start(NULL, 0, type);
    frame_append(&frame, payload, length);
    return frame;
}

static void address_parse(int family, const char *text, void *address)
{
    if (inet_pton(family, text, address) != 1)
        g_error("'%s' is not an address of the packet's family", text);
}

static void frame_append_transport(Frame *frame, const Packet *packet)
{
    uint16_t source = htons(packet->source_port);
    uint16_t destination = htons(packet->destination_port);
    struct tcphdr tcp = {
        .th_sport = source, .th_dport = destination, .th_off = 5, .th_flags = packet->tcp_flags};
    struct udphdr udp = {.uh_sport = source, .uh_dport = destination};
    udp.uh_ulen = htons((uint16_t)(sizeof udp + packet->payload));
    struct icmphdr icmp = {.type = packet->icmp_type, .un.echo.id = source};

    frame->transport = frame->length;
    if (packet->fragment.offset)
        frame_append(frame, NULL, sizeof tcp);
    else if (packet->protocol == IPPROTO_TCP)
        frame_append(frame, &tcp, sizeof tcp);
    else if (packet->protocol == IPPROTO_ICMP || packet->protocol == IPPROTO_ICMPV6)
        frame_append(frame, &icmp, sizeof icmp);
    else
        frame_append(frame, &udp, sizeof udp);
    frame_append(frame, NULL, packet->payload);
}

static Frame frame_build_ipv4(const Packet *packet)
{
    Frame frame = frame_start(packet->tags, G_N_ELEMENTS(packet->tags), ETH_P_IP);
    frame_append(&frame, NULL, sizeof(struct iphdr) + packet->options);
    frame_append_transport(&frame, packet);
    struct iphdr header = {
        .version = 4,
        .ihl = (frame.transport - frame.network) / 4,
        .tot_len = htons((uint16_t)(frame.length - frame.network)),
        .id = htons(packet->fragment.id),
        .frag_off = htons(packet->fragment.offset / 8 | (packet->fragment.more ? IP_MF : 0)),
        .ttl = 64,
        .protocol = packet->protocol,
    };
    address_parse(AF_INET, packet->source, &header.saddr);
    address_parse(AF_INET, packet->destination, &header.daddr);
    memcpy(frame.bytes + frame.network, &header, sizeof header);
    return frame;
}

static uint8_t packet_header_at(const Packet *packet, size_t index)
{
    bool extension = index < G_N_ELEMENTS(packet->extensions) && packet->extensions[index];
    return extension ? (uint8_t)packet->extensions[index] : packet->protocol;
}

static void frame_append_extensions(Frame *frame, const Packet *packet)
{
    for (size_t i = 0; i < G_N_ELEMENTS(packet->extensions) && packet->extensions[i]; i++) {
        uint8_t next = packet_header_at(packet, i + 1);
        if (packet->extensions[i] != IPPROTO_FRAGMENT) {
            size_t units = packet->options / (packet->extensions[i] == IPPROTO_AH ? 4 : 8);
            frame_append(frame, (uint8_t[8]){next, (uint8_t)units}, 8);
            frame_append(frame, NULL, packet->options);
            continue;
        }
        struct ip6_frag header = {
            .ip6f_nxt = next,
            .ip6f_offlg = htons(packet->fragment.offset | packet->fragment.more),
            .ip6f_ident = htonl(packet->fragment.id),
        };
        frame_append(frame, &header, sizeof header);
        if (packet->fragment.offset)
            return;
    }
}

static Frame frame_build_ipv6(const Packet *packet)
{
    Frame frame = frame_start(packet->tags, G_N_ELEMENTS(packet->tags), ETH_P_IPV6);
    struct ip6_hdr header = {0};
    frame_append(&frame, NULL, sizeof header);
    frame_append_extensions(&frame, packet);
    frame_append_transport(&frame, packet);
    header.ip6_vfc = 6 << 4;
    header.ip6_plen = htons((uint16_t)(frame.length - frame.network - sizeof header));
    header.ip6_nxt = packet_header_at(packet, 0);
    header.ip6_hlim = 64;
    address_parse(AF_INET6, packet->source, &header.ip6_src);
    address_parse(AF_INET6, packet->destination, &header.ip6_dst);
    memcpy(frame.bytes + frame.network, &header, sizeof header);
    return frame;
}

Frame frame_build(Packet packet)
{
    return strchr(packet.source, ':') ? frame_build_ipv6(&packet) : frame_build_ipv4(&packet);
}

Packet packet_reverse(Packet packet)
{
    Packet reverse = packet;
    reverse.source = packet.destination;
    reverse.destination = packet.source;
    reverse.source_port = packet.destination_port;
    reverse.destination_port = packet.source_port;
    return reverse;
}
