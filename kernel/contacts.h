/* The observer's survey. It counts what each contact of the target does, and lets ever fewer of a
 * busy one's calls be reported, each with the number that it stands for. */
#pragma once

#include "kernel/hush.h"
#include "kernel/language.h"
#include "kernel/trail.h"

enum { DNS_PORT = 53, DNS_LENGTH_BYTES = 2, UDP_HEAD = 8 };

/* The segments of a connection that are read for its protocol. */
enum { LOOKS = 4 };

/* A doze is counted when it ends, so the last may be lost. It is at most this part of a streak. */
enum { STREAK_PER_DOZE = 32 };

/* The datagrams between one socket and one peer. */
struct exchange {
    __u64 asked_at; /* 0 unless an answer is being timed */
    __u32 weight;
    __u16 contact;
    bool served, dns;
};

/* Set before loading. After each `sampling_step` of turns, one more is left out between samples. */
const volatile __u32 sampling_step = 1;

/* Zeroed variables would join those that are shared with the network programs. */
__u32 first_ephemeral = 1;
__u32 next_contact = 1;

MAP(BPF_MAP_TYPE_HASH, struct contact, struct enrolment, MAX_CONTACTS, 0) contacts SEC(".maps");
MAP(BPF_MAP_TYPE_PERCPU_ARRAY, __u32, struct tally, MAX_CONTACTS, 0) tallies SEC(".maps");
MAP(BPF_MAP_TYPE_LRU_HASH, __u64, struct exchange, 16384, 0) exchanges SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, 1 << 21);
} dns_answers SEC(".maps");

static __always_inline struct tally *tally_at(__u32 slot)
{
    return bpf_map_lookup_elem(&tallies, &slot);
}

static __always_inline __u16 contact_enrol(const struct endpoints *ends, bool served)
{
    struct contact contact = {.port = ends->local_port, .transport = ends->protocol, .served = 1};
    if (!served)
        contact =
            (struct contact){{ends->peer[0], ends->peer[1]}, ends->peer_port, ends->protocol, 0};
    const struct enrolment *known = bpf_map_lookup_elem(&contacts, &contact);
    if (!known && next_contact < MAX_CONTACTS) {
        struct enrolment fresh = {bpf_ktime_get_ns(), __sync_fetch_and_add(&next_contact, 1)};
        if (fresh.slot < MAX_CONTACTS)
            bpf_map_update_elem(&contacts, &contact, &fresh, BPF_NOEXIST);
        known = bpf_map_lookup_elem(&contacts, &contact);
    }
    return known ? (__u16)known->slot : 0;
}

/* Counts a turn, and those that were `slept` through before it. Returns how many it is to stand
 * for, or 0 if it is no sample. */
static __always_inline __u32 turn_draw(__u32 slot, bool served, __u32 slept)
{
    struct tally *tally = tally_at(slot);
    if (!tally)
        return 0;
    tally->turns += slept + 1;
    tally->slept += slept;
    if (served || !slot)
        return 0;
    __u32 weight = tally->unreported += slept + 1;
    if ((__u64)bpf_get_prandom_u32() * (tally->turns / sampling_step + 1) >=
        (__u64)CERTAIN * (slept + 1))
        return 0;
    tally->unreported = 0;
    return weight;
}

/* For a TCP connection that has been found to be the target's. */
static __always_inline void trail_enrol(struct trail *trail, const struct endpoints *ends)
{
    bool served = trail->bearing == BEARING_SERVED;
    trail->enrolled = true;
    trail->contact = contact_enrol(ends, served);
    trail->resolves = !served && ends->peer_port == DNS_PORT;
    trail->segments_in = ~0U;
    struct tally *tally = tally_at(trail->contact);
    if (!tally)
        return;
    trail->looks = tally->language ? LOOKS : 0;
    if (!trail->netns)
        return;
    count(&tally->connections, 1);
    trail->opening = !served;
    if (!served)
        trail->weight = turn_draw(trail->contact, false, 0);
}

__noinline int dns_answer_send(struct __sk_buff *skb, __u32 offset)
{
    if (dns_sort_read(skb, offset) != DNS_ANSWER)
        return 0;
    struct dns_answer *answer = bpf_ringbuf_reserve(&dns_answers, sizeof *answer, 0);
    if (!answer) {
        struct burst_totals *total = this_cpu(&totals);
        if (total)
            count(&total->lost_answers, 1);
        return 0;
    }
    __u32 length = skb->len - offset;
    length = bounded((length < LONGEST_ANSWER ? length : LONGEST_ANSWER) - 1, LONGEST_ANSWER) + 1;
    answer->at = bpf_ktime_get_ns();
    answer->length = bpf_skb_load_bytes(skb, offset, answer->bytes, length) == 0 ? length : 0;
    bpf_ringbuf_submit(answer, BPF_RB_NO_WAKEUP);
    return 0;
}

__noinline int trail_look(struct __sk_buff *skb, struct trail *trail, bool outbound)
{
    struct segment segment = {0};
    if (!trail || !segment_read(skb, &segment) || !segment.length)
        return 0;
    if (trail->resolves && !outbound)
        dns_answer_send(skb, segment.offset + DNS_LENGTH_BYTES);
    struct tally *tally = tally_at(trail->contact);
    if (tally && !tally->language && trail->looks < LOOKS)
        tally->language = language_read(skb, segment.offset);
    trail->looks += trail->looks < LOOKS;
    return 0;
}

/* While each request is one segment, the socket's counters say how many turns a doze has missed. */
static __always_inline void trail_wake(struct trail *trail, const struct bpf_tcp_sock *tcp)
{
    __u32 in = tcp->data_segs_in - trail->segments_in;
    __u32 out = tcp->data_segs_out - trail->segments_out;
    __u32 turns = in < out ? in : out;
    trail->dozing = false;
    trail->slept += turns;
    trail->streak += turns;
    trail->segments_in += turns;
    trail->segments_out = trail->turned_at = tcp->data_segs_out;
}

/* In segments, and no longer than the usual gap between samples. It is random, so that it cannot
 * keep step with a pattern in the calls. */
static __always_inline __u32 trail_draw_doze(const struct trail *trail)
{
    const struct tally *tally = tally_at(trail->contact);
    __u64 most = tally ? tally->turns / sampling_step : 0;
    if (most > trail->streak / STREAK_PER_DOZE)
        most = trail->streak / STREAK_PER_DOZE;
    if (most > LONGEST_DOZE)
        most = LONGEST_DOZE;
    return most > 1 ? bpf_get_prandom_u32() % most + 1 : 0;
}

/* The socket's own counters show a turn without a look at the packet. A TLS handshake can be
 * followed only whole, so a connection's opening is sampled as one. */
static __always_inline void trail_take_turn(struct trail *trail, const struct bpf_tcp_sock *tcp)
{
    __u32 heard = tcp->data_segs_in - trail->segments_in;
    trail->segments_out = tcp->data_segs_out;
    if (trail->weight && trail->asking)
        return;
    trail->segments_in = tcp->data_segs_in;
    if (trail->opening) {
        trail->opening =
            !trail->spoken || (trail->speech == SPEECH_TLS && trail->segments < EARLY_SEGMENTS);
        trail->spoken = true;
    }
    if (trail->opening || !heard)
        return;
    if (!trail->weight)
        trail->numbered = trail->asking = false;
    bool served = trail->bearing == BEARING_SERVED;
    __u32 request = served ? heard : tcp->data_segs_out - trail->turned_at;
    trail->streak = request == 1 ? trail->streak + 1 : 0;
    trail->turned_at = tcp->data_segs_out;
    trail->weight = turn_draw(trail->contact, served, trail->slept);
    trail->slept = 0;
}

/* Returns whether the packet is part of a call that is followed. */
static __always_inline bool trail_survey(struct __sk_buff *skb, struct trail *trail,
                                         const struct bpf_tcp_sock *tcp, bool outbound)
{
    if (trail->bearing == BEARING_NONE) {
        hush_set(trail->cookie, trail->generation, HUSH_BOTH);
        return false;
    }
    bool looks = trail->looks < LOOKS || trail->resolves;
    if (looks)
        trail_look(skb, trail, outbound);
    if (outbound && trail->dozing)
        trail_wake(trail, tcp);
    bool speaks = outbound && trail->segments_out != tcp->data_segs_out;
    if (speaks)
        trail_take_turn(trail, tcp);
    bool followed = trail->weight || trail->opening;

    /* A socket sends one packet at a time, so nothing can put back a hush that this lifts. */
    __u32 doze = speaks && !followed && !looks ? trail_draw_doze(trail) : 0;
    if (doze) {
        trail->dozing = true;
        hush_set(trail->cookie, generation, hush_doze(tcp->data_segs_out + doze));
    } else if (outbound) {
        hush_set(trail->cookie, generation, followed || looks ? HUSH_NONE : HUSH_INBOUND);
    }
    return followed;
}

/* Whoever speaks first is the client. But an old socket may have been in mid-exchange, and the
 * exchanges of a server's many clients are forgotten. */
static __always_inline bool exchange_is_served(const struct trail *trail,
                                               const struct endpoints *ends, bool connected,
                                               bool outbound)
{
    if (trail->netns && trail->opener != OPENER_PEER)
        return !outbound;
    if (ports_look_served(ends->local_port, ends->peer_port, first_ephemeral))
        return true;
    if (connected || ports_look_served(ends->peer_port, ends->local_port, first_ephemeral))
        return false;
    return !outbound;
}

static __always_inline void exchange_send(struct __sk_buff *skb, struct exchange *exchange,
                                          __u32 offset)
{
    struct tally *tally = tally_at(exchange->contact);
    exchange->dns = dns_sort_read(skb, offset) == DNS_QUERY;
    if (tally && exchange->dns)
        tally->language = LANGUAGE_DNS;
    exchange->weight = turn_draw(exchange->contact, exchange->served, 0);
    exchange->asked_at = exchange->weight ? bpf_ktime_get_ns() : 0;
}

static __always_inline void exchange_receive(struct __sk_buff *skb, struct exchange *exchange,
                                             __u32 offset)
{
    struct tally *tally = tally_at(exchange->contact);
    if (tally)
        count(&tally->answers, 1);
    if (exchange->dns)
        dns_answer_send(skb, offset);
    struct sighting sighting = {.kind = SIGHTING_ECHOED,
                                .contact = exchange->contact,
                                .weight = exchange->weight,
                                .asked_at = exchange->asked_at};
    if (sighting.asked_at)
        sighting_output(&sighting);
    exchange->asked_at = 0;
}

/* NAT has been at an outbound packet, so its socket or its system call says whom it is for. */
static __always_inline void datagram_restore_peer(const struct trail *trail,
                                                  const struct bpf_sock *socket,
                                                  struct endpoints *ends)
{
    const struct destination *named = this_cpu(&destinations);
    if (socket->state == BPF_TCP_ESTABLISHED) {
        socket_read_ends(socket, ends);
    } else if (named && named->cookie == trail->cookie) {
        ends->peer[0] = named->address[0];
        ends->peer[1] = named->address[1];
        ends->peer_port = named->port;
    }
}

static __always_inline void datagram_survey(struct __sk_buff *skb, struct bpf_sock *socket,
                                            bool outbound)
{
    struct trail *trail = bpf_sk_storage_get(&trails, socket, 0, BPF_SK_STORAGE_GET_F_CREATE);
    if (!trail)
        return;
    if (trail->generation != generation && watched_slot < MAX_RULES) {
        trail->generation = generation;
        trail->cookie = bpf_get_socket_cookie(skb);
        trail->enrolled = trail_is_targets(trail, bpf_sk_storage_get(&owners, socket, 0, 0));
    }
    if (!trail->enrolled)
        return;
    struct packet packet = {.ingress = !outbound};
    if (!network_read(skb, &packet) || packet.wire.protocol != IPPROTO_UDP ||
        !transport_read(skb, &packet))
        return;
    struct endpoints *ends = &packet.wire;
    if (outbound)
        datagram_restore_peer(trail, socket, ends);
    ends->local_port = (__u16)socket->src_port;

    __u64 id = mix(end_hash(ends->peer, ends->peer_port), trail->cookie);
    struct exchange *exchange = bpf_map_lookup_elem(&exchanges, &id);
    if (!exchange) {
        bool served =
            exchange_is_served(trail, ends, socket->state == BPF_TCP_ESTABLISHED, outbound);
        if (!served && !outbound)
            return;
        if (served)
            trail->opener = OPENER_PEER;
        struct exchange fresh = {.contact = contact_enrol(ends, served), .served = served};
        bpf_map_update_elem(&exchanges, &id, &fresh, BPF_NOEXIST);
        exchange = bpf_map_lookup_elem(&exchanges, &id);
    }
    /* A turn is the client's datagram, whichever end that is. */
    if (exchange && exchange->served != outbound)
        exchange_send(skb, exchange, packet.transport + UDP_HEAD);
    else if (exchange && !outbound)
        exchange_receive(skb, exchange, packet.transport + UDP_HEAD);
}
