/* The observer's programs, loaded once for each `calls` probe or survey. They share the network
 * programs' rules and owners, and let every packet and every system call pass. */
#include "kernel/contacts.h"

char licence[] SEC("license") = "Dual MIT/GPL";

enum { PASS = 1, TCP_FIN = 0x01 };

/* Anything shorter may be a piece of a request line. */
enum { SHORTEST_BODY = 16 };

/* Further requests are short and apart, and come more than once. The parts of one seldom are. */
enum { LONGEST_REQUEST = 1024, REQUESTS_APART_NS = 5000000, PARTS_EXCUSED = 1 };

/* Set before loading. Unless it is 0, the calls that the target serves there are the ones watched.
 * Their trails are kept as the client would: what is `sent` comes in. */
const volatile __u16 served_port;

__noinline int trail_judge(struct trail *trail, const struct owner *owner, struct endpoints *ends)
{
    if (!trail || !ends)
        return 0;
    trail->generation = generation;
    if (owner && owner->detour.role == ROLE_STEERED) {
        ends->peer[0] = owner->detour.shown.address[0];
        ends->peer[1] = owner->detour.shown.address[1];
        ends->peer_port = (__u16)owner->detour.shown.port;
    }
    if (!trail_is_targets(trail, owner))
        trail->bearing = BEARING_NONE;
    else if (trail->opener == OPENER_PEER)
        trail->bearing =
            served_port && ends->local_port == served_port ? BEARING_WATCHED : BEARING_SERVED;
    else if (served_port)
        trail->bearing = BEARING_OTHER;
    else
        trail->bearing =
            rule_covers_traffic(watched_slot, ends, 0) ? BEARING_WATCHED : BEARING_OTHER;
    if (surveying && trail->bearing != BEARING_NONE && !trail->enrolled)
        trail_enrol(trail, ends);
    return 0;
}

/* An old connection was accepted if its own address has a listener. */
__noinline int opener_guess(struct __sk_buff *skb, const struct endpoints *ends)
{
    if (!ends)
        return OPENER_UNKNOWN;
    struct bpf_sock_tuple tuple = {0};
    __u32 size = sizeof tuple.ipv6;
    if (address_is_mapped(ends->local)) {
        size = sizeof tuple.ipv4;
        tuple.ipv4.daddr = address_unmap(ends->local);
        tuple.ipv4.dport = bpf_htons(ends->local_port);
    } else {
        __builtin_memcpy(tuple.ipv6.daddr, ends->local, sizeof ends->local);
        tuple.ipv6.dport = bpf_htons(ends->local_port);
    }
    struct bpf_sock *listener = bpf_sk_lookup_tcp(skb, &tuple, size, BPF_F_CURRENT_NETNS, 0);
    if (!listener)
        return surveying && ports_look_served(ends->local_port, ends->peer_port, first_ephemeral)
                   ? OPENER_PEER
                   : OPENER_LOCAL;
    bpf_sk_release(listener);
    return OPENER_PEER;
}

/* A process that has exited leaves the rule before its sockets have all closed, so a connection
 * that is the target's stays so. */
static __always_inline void trail_review(struct trail *trail, struct __sk_buff *skb,
                                         struct bpf_sock *socket)
{
    if (trail->generation == generation || trail->bearing == BEARING_WATCHED)
        return;
    struct endpoints ends = {.protocol = IPPROTO_TCP};
    socket_read_ends(socket, &ends);
    if (trail->opener == OPENER_UNKNOWN)
        trail->opener = opener_guess(skb, &ends);
    trail->cookie = bpf_get_socket_cookie(skb);
    trail_judge(trail, bpf_sk_storage_get(&owners, socket, 0, 0), &ends);
}

static __always_inline bool is_after(__u32 sequence, __u32 other)
{
    return (__s32)(sequence - other) > 0;
}

/* Whether it may say something that the segments before it have not. */
static __always_inline bool trail_turns(struct trail *trail, bool outbound)
{
    bool early = trail->speech == SPEECH_TLS && trail->segments < EARLY_SEGMENTS;
    trail->segments += early;
    return early || trail->asking != outbound;
}

/* The one short record that is all of a segment is the alert that closes a connection. */
static __always_inline bool sighting_is_alert(const struct sighting *sighting)
{
    enum { SEALED_ALERT = 19 };
    return sighting->records[0].type == RECORD_ALERT ||
           (sighting->records[0].type == RECORD_DATA && !sighting->records[1].type &&
            sighting->records[0].length == SEALED_ALERT);
}

static __always_inline bool tls_describe(struct __sk_buff *skb, __u32 offset,
                                         struct sighting *sighting)
{
    records_read(skb, offset, sighting);
    sighting->flags |= SIGHTING_TLS;
    return !sighting_is_alert(sighting);
}

/* False for bytes that ask nothing, such as the rest of a body that was answered early. */
static __always_inline bool request_describe(struct __sk_buff *skb, struct trail *trail,
                                             const struct segment *segment,
                                             struct sighting *sighting)
{
    __u32 offset = segment->offset;
    if (trail->speech == SPEECH_UNKNOWN && payload_starts(skb, offset, "PRI * H")) {
        trail->speech = SPEECH_HTTP2;
        offset += PREFACE_BYTES;
    }
    if (trail->speech == SPEECH_HTTP2)
        return frames_have_headers(skb, offset);
    if (trail->speech == SPEECH_TLS || record_read(skb, offset)) {
        trail->speech = SPEECH_TLS;
        return tls_describe(skb, offset, sighting);
    }
    sighting->fingerprint = request_read(skb, offset);
    if (!sighting->fingerprint)
        return trail->speech != SPEECH_HTTP1 || segment->length < SHORTEST_BODY;
    trail->speech = payload_starts(skb, offset, "CONNECT") ? SPEECH_UNKNOWN : SPEECH_HTTP1;
    sighting->flags |= SIGHTING_HTTP1;
    return true;
}

static __always_inline bool answer_describe(struct __sk_buff *skb, struct trail *trail,
                                            __u32 offset, struct sighting *sighting)
{
    if (trail->speech == SPEECH_HTTP2)
        return frames_have_headers(skb, offset);
    if (trail->speech == SPEECH_TLS)
        return tls_describe(skb, offset, sighting);
    __u32 status = response_read(skb, offset);
    sighting->status = status;
    if (status == 101)
        trail->speech = SPEECH_UNKNOWN;
    return !status_is_interim(status);
}

static __always_inline void burst_count(struct trail *trail)
{
    struct burst_totals *total = this_cpu(&totals);
    if (total && !trail->asking)
        count(trail->bearing == BEARING_SERVED ? &total->served : &total->other, 1);
    trail->asking = true;
}

static __always_inline void trail_note_overlap(struct trail *trail, __u32 length)
{
    __u64 now = bpf_ktime_get_ns();
    if (trail->asking && now - trail->asked_at < REQUESTS_APART_NS)
        return;
    trail->asked_at = now;
    if (!trail->asking || length > LONGEST_REQUEST)
        trail->parts = 0;
    else if (trail->parts < PARTS_EXCUSED)
        trail->parts++;
    else
        trail_tell(trail, SIGHTING_OVERLAPPED, 0);
}

__noinline int trail_send(struct __sk_buff *skb, struct trail *trail, const struct segment *segment)
{
    if (!trail || !segment)
        return 0;
    __u32 end = segment->sequence + segment->length;
    if (segment->flags & TCP_SYN) {
        /* Its process may have come to be known as the target's only since it dialled. */
        if (trail->bearing == BEARING_WATCHED && trail->netns && !trail->announced && !served_port)
            trail_tell(trail, SIGHTING_DIALLED, 0);
        if (!trail->left)
            trail->sent = segment->sequence;
    }
    trail->left = true;
    if (!segment->length || !is_after(end, trail->sent))
        return 0;
    if (trail->bearing == BEARING_WATCHED && trail->speech != SPEECH_HTTP1)
        trail_note_overlap(trail, end - trail->sent);
    trail->sent = end;
    if (trail->bearing != BEARING_WATCHED) {
        burst_count(trail);
        return 0;
    }
    struct sighting sighting = {.kind = SIGHTING_SENT};
    if (!trail_turns(trail, true) || !request_describe(skb, trail, segment, &sighting))
        return 0;
    trail->burst = segment->sequence;
    trail->asking = trail->announced = true;
    sighting_send(trail, &sighting);
    return 0;
}

static __always_inline void trail_take_bytes(struct __sk_buff *skb, struct trail *trail,
                                             const struct segment *segment)
{
    if (trail->bearing != BEARING_WATCHED) {
        trail->asking = false;
        return;
    }
    struct sighting sighting = {.kind = SIGHTING_RECEIVED};
    if (!trail_turns(trail, false) || !answer_describe(skb, trail, segment->offset, &sighting))
        return;
    if (is_after(segment->acknowledged, trail->burst))
        trail->asking = false;
    else
        sighting.flags |= SIGHTING_CROSSED;
    sighting_send(trail, &sighting);
}

/* What lies beyond a hole does not reach the target yet. */
__noinline int trail_receive(struct __sk_buff *skb, struct trail *trail,
                             const struct segment *segment)
{
    if (!trail || !segment)
        return 0;
    bool told = trail->bearing == BEARING_WATCHED && trail->announced;
    if (segment->flags & TCP_RST)
        return told ? trail_tell(trail, SIGHTING_HUNG_UP, SIGHTING_FAILED) : 0;
    if (segment->flags & TCP_SYN) {
        if (!trail->numbered)
            trail->received = segment->sequence;
        trail->numbered = true;
        return told ? trail_tell(trail, SIGHTING_CONNECTED, 0) : 0;
    }
    __u32 end = segment->sequence + segment->length;
    if (is_after(segment->sequence, trail->received))
        return 0;
    if (is_after(end, trail->received)) {
        trail->received = end;
        trail_take_bytes(skb, trail, segment);
    }
    if (told && (segment->flags & TCP_FIN))
        trail_tell(trail, SIGHTING_HUNG_UP, 0);
    return 0;
}

/* The socket's own numbers lag behind what waits in its backlog, but know of holes that have
 * been filled. */
static __always_inline void trail_catch_up(struct trail *trail, const struct bpf_tcp_sock *tcp)
{
    if (!trail->numbered) {
        trail->sent = tcp->snd_nxt;
        trail->burst = tcp->snd_una;
    }
    if (!trail->numbered || is_after(tcp->rcv_nxt, trail->received))
        trail->received = tcp->rcv_nxt;
    trail->numbered = true;
}

/* A request that completes the handshake, as under TCP_DEFER_ACCEPT, passes as the listener's
 * packet. Only the socket's counters show it, and they count a FIN as a byte. */
static __always_inline void served_catch_up(struct trail *trail, const struct bpf_tcp_sock *tcp)
{
    if (!trail->numbered) {
        trail->sent = tcp->rcv_nxt;
        trail->burst = tcp->rcv_nxt - 1;
        trail->asking = trail->netns && tcp->bytes_received > 1 && !tcp->bytes_acked;
        if (trail->asking)
            trail_tell(trail, SIGHTING_SENT, 0);
    }
    if (!trail->numbered || is_after(tcp->snd_nxt, trail->received))
        trail->received = tcp->snd_nxt;
    trail->numbered = true;
}

/* Whichever end closes first ends the connection's calls. */
__noinline int trail_serve(struct __sk_buff *skb, struct trail *trail,
                           const struct segment *segment, bool outbound)
{
    if (!trail || !segment)
        return 0;
    if (outbound)
        trail_receive(skb, trail, segment);
    else
        trail_send(skb, trail, segment);
    if (!(segment->flags & (TCP_FIN | TCP_RST)))
        return 0;
    if (trail->announced)
        trail_tell(trail, SIGHTING_RELEASED, outbound ? SIGHTING_FAILED : 0);
    trail->released = true;
    return 0;
}

static __always_inline void packet_observe(struct __sk_buff *skb, bool outbound)
{
    if (surveying && packet_is_hushed(skb, outbound))
        return;
    struct bpf_sock *socket = skb->sk;
    socket = socket ? bpf_sk_fullsock(socket) : 0;
    struct bpf_tcp_sock *tcp = socket ? bpf_tcp_sock(socket) : 0;
    if (surveying && !tcp && socket && socket->protocol == IPPROTO_UDP)
        datagram_survey(skb, socket, outbound);
    if (!tcp || socket->state == BPF_TCP_LISTEN)
        return;
    struct trail *trail = bpf_sk_storage_get(&trails, socket, 0, BPF_SK_STORAGE_GET_F_CREATE);
    if (!trail || trail->released)
        return;
    trail_review(trail, skb, socket);
    if (surveying ? !trail_survey(skb, trail, tcp, outbound) : trail->bearing == BEARING_NONE)
        return;
    struct segment segment = {0};
    if (!segment_read(skb, &segment))
        return;
    if (served_port && trail->bearing == BEARING_WATCHED) {
        served_catch_up(trail, tcp);
        trail_serve(skb, trail, &segment, outbound);
        return;
    }
    if (socket->state != BPF_TCP_SYN_SENT)
        trail_catch_up(trail, tcp);
    if (outbound)
        trail_send(skb, trail, &segment);
    else
        trail_receive(skb, trail, &segment);
}

static __always_inline void trail_release(struct trail *trail, __u32 state)
{
    __u32 failure = SIGHTING_FAILED | (trail->left ? 0 : SIGHTING_UNSENT);
    if (trail->announced)
        trail_tell(trail, SIGHTING_RELEASED, state == BPF_TCP_CLOSE ? failure : 0);
    trail->released = true;
}

/* This runs whether or not another hook fails the call, and before or after one that steers it. */
static __always_inline void connect_observe(struct bpf_sock_addr *call, bool ipv4)
{
    if (call->protocol != IPPROTO_TCP)
        return;
    struct trail *trail = bpf_sk_storage_get(&trails, call->sk, 0, BPF_SK_STORAGE_GET_F_CREATE);
    if (!trail) {
        loss_count();
        return;
    }
    trail_release(trail, BPF_TCP_CLOSE);
    *trail = (struct trail){.cookie = bpf_get_socket_cookie(call),
                            .netns = bpf_get_netns_cookie(call),
                            .opener = OPENER_LOCAL};
    if (surveying)
        hush_set(trail->cookie, 0, HUSH_NONE);
    struct endpoints ends = {.peer_port = bpf_ntohs((__u16)call->user_port),
                             .protocol = IPPROTO_TCP};
    call_read_address(call, ipv4, ends.peer);
    trail_judge(trail, bpf_sk_storage_get(&owners, call->sk, 0, 0), &ends);
    if (trail->bearing == BEARING_WATCHED)
        trail_tell(trail, SIGHTING_DIALLED, 0);
}

SEC("cgroup_skb/egress")
int squall_sent(struct __sk_buff *skb)
{
    packet_observe(skb, true);
    return PASS;
}

SEC("cgroup_skb/ingress")
int squall_received(struct __sk_buff *skb)
{
    packet_observe(skb, false);
    return PASS;
}

SEC("cgroup/connect4")
int squall_dial4(struct bpf_sock_addr *call)
{
    connect_observe(call, true);
    return PASS;
}

SEC("cgroup/connect6")
int squall_dial6(struct bpf_sock_addr *call)
{
    connect_observe(call, false);
    return PASS;
}

SEC("sockops")
int squall_accepted(struct bpf_sock_ops *event)
{
    struct bpf_sock *socket = event->sk;
    if (!socket || event->op != BPF_SOCK_OPS_PASSIVE_ESTABLISHED_CB)
        return PASS;
    struct trail *trail = bpf_sk_storage_get(&trails, socket, 0, BPF_SK_STORAGE_GET_F_CREATE);
    if (trail)
        *trail = (struct trail){.netns = bpf_get_netns_cookie(event), .opener = OPENER_PEER};
    return PASS;
}

/* Only in a survey. A UDP socket need never call `connect`. */
SEC("cgroup/sock_create")
int squall_made(struct bpf_sock *socket)
{
    if (socket->protocol != IPPROTO_UDP)
        return PASS;
    struct trail *trail = bpf_sk_storage_get(&trails, socket, 0, BPF_SK_STORAGE_GET_F_CREATE);
    if (trail)
        trail->netns = bpf_get_netns_cookie(socket);
    return PASS;
}

SEC("cgroup/sock_release")
int squall_released(struct bpf_sock *socket)
{
    struct trail *trail = bpf_sk_storage_get(&trails, socket, 0, 0);

    /* A server may close with its answer still unsent, so there the last packet tells. */
    if (trail && (!served_port || socket->state == BPF_TCP_CLOSE))
        trail_release(trail, socket->state);
    return PASS;
}
