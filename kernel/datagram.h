/* Hands a target's datagram to the interceptor. Its socket is left as it is: one that was pointed
 * at the interceptor would stay so after the fault. */
#pragma once

#include "kernel/steer.h"

#define UDP_HEADER 8

/* True if the interceptor has the packet in hand, which then must go no further. */
__noinline int datagram_take(struct __sk_buff *skb)
{
    struct scratch *scratch = this_cpu(&scratches);
    struct taken_datagram *taken = this_cpu(&datagram_drafts);
    if (!scratch || !taken)
        return false;
    scratch->owner = (struct owner){0};
    scratch->owner_known = false;
    scratch->flow.cookie = bpf_get_socket_cookie(skb);
    sender_learn(skb, scratch);
    if (!scratch->owner_known || scratch->owner.detour.role != ROLE_NONE)
        return false;

    const struct packet *packet = &scratch->packet;
    struct arrival *arrival = &taken->arrival;
    arrival->owner = scratch->owner;
    arrival->inquiry = (struct inquiry){.ends = scratch->flow.dialled,
                                        .netns = device_at(packet->wire.device)->netns};
    struct rule *rule = steering_find(&arrival->inquiry, &arrival->owner);
    if (!rule)
        return false;

    /* A fragment, or a batch of datagrams, is not as long as its header says. */
    __be16 header[UDP_HEADER / 2] = {0};
    bpf_skb_load_bytes(skb, packet->transport, header, sizeof header);
    __u64 last = skb->len - packet->transport - UDP_HEADER - 1;
    barrier_var(last);

    taken->wire = packet->wire;
    taken->ifindex = skb->ifindex;
    taken->length = skb->len - packet->transport - UDP_HEADER;
    arrival->owner.detour.mark = skb->mark;
    bool whole = !skb->gso_size && bpf_ntohs(header[2]) == taken->length + UDP_HEADER;
    if (whole && !doors_shut && last < LONGEST_DATAGRAM &&
        bpf_skb_load_bytes(skb, packet->transport + UDP_HEADER, taken->payload, last + 1) == 0 &&
        bpf_ringbuf_output(&datagrams, taken, offsetof(struct taken_datagram, payload) + last + 1,
                           0) == 0)
        return true;
    count(&rule->spared, 1);
    return false;
}
