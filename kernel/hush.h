/* Most packets are a bystander's, or belong to no call that a survey follows. A socket's hush lets
 * those pass without a look at its storage, which is several misses of the cache away. It lapses
 * when the rules change, or another socket takes its place. */
#pragma once

#include "kernel/trail.h"

enum { HUSHES = 65536, LONGEST_DOZE = 128 };

/* A doze is a hush both ways, until the socket's count of data segments sent reaches an alarm. */
enum hush { HUSH_NONE, HUSH_INBOUND, HUSH_BOTH, HUSH_DOZE };

/* From the top: the cookie, the generation, the alarm's low byte and the kind. */
enum { HUSH_KIND_BITS = 2, HUSH_STATE_BITS = HUSH_KIND_BITS + 8 };

MAP(BPF_MAP_TYPE_ARRAY, __u32, __u64, HUSHES, 0) hushes SEC(".maps");

/* Cookies are handed out in runs, so a pool of connections shares a few lines of the cache. */
static __always_inline __u64 *hush_find(__u64 cookie)
{
    __u32 index = cookie % HUSHES;
    return bpf_map_lookup_elem(&hushes, &index);
}

static __always_inline __u64 hush_tag(__u64 cookie, __u32 judged)
{
    return (cookie << 16 | (__u16)judged) << HUSH_STATE_BITS;
}

static __always_inline __u32 hush_doze(__u8 alarm)
{
    return alarm << HUSH_KIND_BITS | HUSH_DOZE;
}

static __always_inline void hush_set(__u64 cookie, __u32 judged, __u32 state)
{
    __u64 *place = hush_find(cookie);
    __u64 value = hush_tag(cookie, judged) | state;
    if (place && *place != value)
        *place = value;
}

static __always_inline bool alarm_is_ahead(struct __sk_buff *skb, __u8 alarm)
{
    struct bpf_sock *socket = skb->sk;
    const struct bpf_tcp_sock *tcp = socket ? bpf_tcp_sock(socket) : 0;
    return tcp && (__u8)(alarm - tcp->data_segs_out - 1) < LONGEST_DOZE;
}

static __always_inline bool packet_is_hushed(struct __sk_buff *skb, bool outbound)
{
    __u64 cookie = bpf_get_socket_cookie(skb);
    const __u64 *place = hush_find(cookie);
    if (!place)
        return false;
    __u64 state = *place ^ hush_tag(cookie, generation);
    if (state >> HUSH_STATE_BITS)
        return false;
    if (!outbound)
        return state != HUSH_NONE;
    return state == HUSH_BOTH || (state % (1 << HUSH_KIND_BITS) == HUSH_DOZE &&
                                  alarm_is_ahead(skb, state >> HUSH_KIND_BITS));
}
