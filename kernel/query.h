/* Answers the injector about an idle connection, which sends no packet to strike. */
#pragma once

#include "kernel/flow.h"

/* The frame is a TCP segment from the peer, with a `struct question` in place of its sequence
 * numbers. If the rule covers the connection, the answer is TC_ACT_OK, and a `struct answer` in
 * that place. */
__noinline int query_answer(struct __sk_buff *skb, struct scratch *scratch)
{
    if (!scratch)
        return TC_ACT_SHOT;
    struct packet *packet = &scratch->packet;
    struct question question;
    packet->ingress = true;
    if (!packet_read(skb, packet, true))
        return TC_ACT_SHOT;
    __u32 offset = packet->transport + offsetof(struct tcp_start, sequence);
    if (bpf_skb_load_bytes(skb, offset, &question, sizeof question) < 0)
        return TC_ACT_SHOT;
    packet->wire.device = (__u16)question.device;
    flow_judge(skb, 0);

    struct rule *rule = rule_at(question.rule);
    if (!rule_set_has(&scratch->flow.rules, question.rule) ||
        bpf_ktime_get_ns() >= rule->strike_until)
        return TC_ACT_SHOT;
    struct bpf_sock *socket = receiver_find(skb, packet);
    if (!socket)
        return TC_ACT_SHOT;
    const struct bpf_tcp_sock *tcp = socket->state != BPF_TCP_LISTEN ? bpf_tcp_sock(socket) : 0;
    if (tcp) {
        struct answer answer = {bpf_htonl(tcp->rcv_nxt), bpf_htonl(tcp->snd_nxt),
                                bpf_htonl(tcp->snd_una)};
        bpf_skb_store_bytes(skb, offset, &answer, sizeof answer, 0);
        count(&rule->matched, 1);
        count(&rule->affected, 1);
    }
    bpf_sk_release(socket);
    return tcp ? TC_ACT_OK : TC_ACT_SHOT;
}
