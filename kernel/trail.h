/* What the observer keeps of each socket, and how it reports. */
#pragma once

#include "kernel/sighting.h"
#include "kernel/steer.h"

/* A TLS handshake and its tickets are over within so many segments. */
enum { EARLY_SEGMENTS = 32 };

enum bearing { BEARING_NONE, BEARING_WATCHED, BEARING_SERVED, BEARING_OTHER };
enum opener { OPENER_UNKNOWN, OPENER_LOCAL, OPENER_PEER };
enum speech { SPEECH_UNKNOWN, SPEECH_HTTP1, SPEECH_HTTP2, SPEECH_TLS };

struct trail {
    __u64 cookie;
    __u64 netns; /* 0 if the connection is older than the observer: a packet hook cannot ask */
    __u64 asked_at;
    __u32 generation;
    __u32 sent, received; /* the sequence numbers that follow all that has been seen */
    __u32 burst;          /* where the target's last burst began */
    __u8 bearing, opener, speech, segments, parts;
    bool numbered, asking, announced, left, released;

    /* Of a survey. */
    bool enrolled, opening, spoken, resolves, sampled, dozing;
    __u8 looks;
    __u16 contact;
    __u32 weight;                    /* of the call in hand; 0 if it is no sample */
    __u32 segments_in, segments_out; /* with data, when the target last sent some */
    __u32 turned_at;                 /* `segments_out` at the last turn */
    __u32 streak;                    /* turns in a row whose request was one segment */
    __u32 slept;                     /* turns that its contact has yet to count */
};

struct segment {
    __u32 sequence, acknowledged;
    __u32 offset, length; /* of the payload */
    __u32 flags;
};

/* Set before loading. */
const volatile bool whole_namespace, surveying;

/* Set once the programs are attached. */
__u32 watched_slot = MAX_RULES;

MAP(BPF_MAP_TYPE_SK_STORAGE, int, struct trail, 0, BPF_F_NO_PREALLOC) trails SEC(".maps");
MAP(BPF_MAP_TYPE_PERCPU_ARRAY, __u32, struct burst_totals, 1, 0) totals SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, 1 << 22);
} sightings SEC(".maps");

static __always_inline void loss_count(void)
{
    struct burst_totals *total = this_cpu(&totals);
    if (total)
        count(&total->lost, 1);
}

static __always_inline void sighting_output(struct sighting *sighting)
{
    sighting->at = bpf_ktime_get_ns();
    if (bpf_ringbuf_output(&sightings, sighting, sizeof *sighting, BPF_RB_NO_WAKEUP) < 0)
        loss_count();
}

static __always_inline void sighting_send(struct trail *trail, struct sighting *sighting)
{
    if (surveying && !trail->weight && !(trail->sampled && sighting->kind == SIGHTING_RELEASED))
        return;
    trail->sampled = true;
    sighting->socket = trail->cookie;
    sighting->contact = trail->contact;
    sighting->weight = trail->weight;
    sighting_output(sighting);
}

__noinline int trail_tell(struct trail *trail, __u32 kind, __u32 flags)
{
    struct sighting sighting = {.kind = kind, .flags = flags};
    if (trail) {
        trail->announced = true;
        sighting_send(trail, &sighting);
    }
    return 0;
}

static __always_inline bool trail_is_targets(const struct trail *trail, const struct owner *owner)
{
    const struct rule *rule = rule_at(watched_slot);
    if (watched_slot >= MAX_RULES ||
        (owner && (owner->spared || owner->detour.role > ROLE_STEERED)))
        return false;
    if (rule->netns && !trail->netns)
        return owner && rule_has_member(rule, MEMBER_SOCKET, owner->inodes[0]);
    if (rule->netns && rule->netns != trail->netns)
        return false;
    return whole_namespace || rule_covers_owner(watched_slot, owner);
}

/* The socket hooks see whole datagrams, from their network header on. */
static __always_inline bool network_read(struct __sk_buff *skb, struct packet *packet)
{
    struct datagram datagram = {0};
    return skb->protocol == bpf_htons(ETH_P_IP) ? ipv4_read(skb, packet, &datagram)
                                                : ipv6_read(skb, packet, &datagram);
}

__noinline int segment_read(struct __sk_buff *skb, struct segment *segment)
{
    struct packet packet = {0};
    struct tcp_start header;
    if (!segment || !network_read(skb, &packet) || packet.wire.protocol != IPPROTO_TCP ||
        bpf_skb_load_bytes(skb, packet.transport, &header, sizeof header) < 0)
        return false;
    segment->sequence = bpf_ntohl(header.sequence) + ((header.flags & TCP_SYN) != 0);
    segment->acknowledged = bpf_ntohl(header.acknowledged);
    segment->offset = packet.transport + (header.length >> 4) * 4;
    segment->length = skb->len - segment->offset;
    segment->flags = header.flags;
    return true;
}
