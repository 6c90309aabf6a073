/* Hands a target's datagram to the interceptor. Its socket is left as it is: one that was pointed
 * at the interceptor would stay so after the fault. */
#pragma once

#include "kernel/steer.h"

#define UDP_HEADER 8
#define DNS_HEADER 12
#define DNS_NAME_BYTES 256

struct name_walk {
    const struct taken_datagram *taken;
    __u64 ends[2];
    __u32 next; /* where the next label's length stands, or the clause in hand */
    __u32 met;
};

static long name_step(__u32 index, struct name_walk *walk)
{
    __u8 byte = walk->taken->payload[DNS_HEADER + bounded(index, DNS_NAME_BYTES)];
    if (index == walk->next) {
        walk->next += byte + 1;
        if (byte == 0)
            return 1;
        byte = '.';
    }
    if (index > 0)
        name_ends_add(walk->ends, index - 1, byte);
    return 0;
}

static __always_inline bool bytes_agree(__u64 one, __u64 other, __u32 count)
{
    return count >= 8 ? one == other : ((one ^ other) & ((1ULL << 8 * count) - 1)) == 0;
}

static long pattern_step(__u32 index, struct name_walk *walk)
{
    (void)index;
    const struct clause *clause = &clauses[bounded(walk->next, MAX_CLAUSES)];
    walk->met = clause->kind == CLAUSE_NAME &&
                bytes_agree(clause->address[0], walk->ends[0], clause->low) &&
                bytes_agree(clause->address[1], walk->ends[1], clause->high);
    walk->next = clause->next;
    return walk->met || walk->next == 0;
}

/* Counts the query that it lets pass. */
__noinline int rule_may_name(__u32 slot, const struct taken_datagram *taken)
{
    struct rule *rule = rule_at(slot);
    if (!taken || !(rule->flags & RULE_NAMED))
        return true;
    struct name_walk walk = {taken, {0}, 0, false};
    bpf_loop(DNS_NAME_BYTES, name_step, &walk, 0);
    walk.next = rule->clauses;
    bpf_loop(MAX_CLAUSES, pattern_step, &walk, 0);
    count(&rule->matched, !walk.met);
    return (int)walk.met;
}

struct datagram_walk {
    const struct taken_datagram *taken;
    __u32 whole, found;
};

static long datagram_step(__u32 slot, struct datagram_walk *walk)
{
    const struct arrival *arrival = &walk->taken->arrival;
    if (!rule_steers(slot, &arrival->inquiry, &arrival->owner) ||
        (walk->whole && !rule_may_name(slot, walk->taken)))
        return 0;
    walk->found = slot;
    return 1;
}

/* A fragment, or a batch of datagrams, is not as long as its header says. */
static __always_inline bool datagram_copy(struct __sk_buff *skb, const struct packet *packet,
                                          struct taken_datagram *taken)
{
    __be16 header[UDP_HEADER / 2] = {0};
    bpf_skb_load_bytes(skb, packet->transport, header, sizeof header);
    taken->wire = packet->wire;
    taken->ifindex = skb->ifindex;
    taken->length = skb->len - packet->transport - UDP_HEADER;
    __u64 last = taken->length - 1;
    barrier_var(last);
    return !skb->gso_size && bpf_ntohs(header[2]) == taken->length + UDP_HEADER &&
           last < LONGEST_DATAGRAM &&
           bpf_skb_load_bytes(skb, packet->transport + UDP_HEADER, taken->payload, last + 1) == 0;
}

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
    arrival->owner.detour.mark = skb->mark;
    struct datagram_walk walk = {taken, datagram_copy(skb, packet, taken), MAX_RULES};
    bpf_loop(rule_limit, datagram_step, &walk, 0);
    if (walk.found >= MAX_RULES)
        return false;
    __u64 size = offsetof(struct taken_datagram, payload) + taken->length;
    barrier_var(size);
    if (walk.whole && !doors_shut && size <= sizeof *taken &&
        bpf_ringbuf_output(&datagrams, taken, size, 0) == 0)
        return true;
    count(&rule_at(walk.found)->spared, 1);
    return false;
}
