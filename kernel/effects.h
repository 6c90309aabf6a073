/* Applies the rules that a packet matched. It goes through up to three stages, and may leave each
 * on a line and come back:
 *
 *   1. at the hook: which rules are in force, and whether one stops the packet outright;
 *   2. rule by rule: loss, damage, copies and kernel lines, after the splitter if one of these
 *      works on wire packets;
 *   3. the sum of the other delays, on the TAP line.
 */
#pragma once

#include "kernel/flow.h"
#include "kernel/reset.h"

#define EFFECTS_THAT_STOP (1 << EFFECT_DROP | 1 << EFFECT_REFUSE | 1 << EFFECT_RESET)

/* Drops a packet as a wire would, by sending it to no device. With TC_ACT_SHOT a local sender is
 * told and tries again at once, and tcx takes TC_ACT_STOLEN for "go on". */
static __always_inline int packet_vanish(void)
{
    return (int)bpf_redirect(0, 0);
}

struct rule_walk {
    struct __sk_buff *skb;
    struct scratch *scratch;
    const struct rule_set *set;
};

/* Moves the cursor past the next rule of the set, and returns its slot, or MAX_RULES. */
static __always_inline __u32 rule_walk_next(const struct rule_walk *walk)
{
    __u32 slot = (__u32)rule_set_next(walk->set, walk->scratch->cursor);
    walk->scratch->cursor = slot + 1;
    return slot;
}

static __always_inline __u32 wire_packets(const struct __sk_buff *skb)
{
    __u32 segments = skb->gso_segs;
    return skb->gso_size && segments ? segments : 1;
}

/* On loopback and in a router, a rule may match both ends of a connection. The end that it meets
 * first is the target's, so that a round trip gains the delay once. */
static __always_inline bool rule_claims_end(const struct rule *rule, const struct endpoints *wire)
{
    __u64 key = connection_hash(wire, rule->since);
    __u8 end = end_hash(wire->local, wire->local_port) < end_hash(wire->peer, wire->peer_port);
    const __u8 *claimed = bpf_map_lookup_elem(&connections, &key);
    if (claimed)
        return *claimed == end;
    bpf_map_update_elem(&connections, &key, &end, BPF_NOEXIST);
    return true;
}

static __always_inline bool rule_suits_packet(const struct rule *rule, const struct packet *packet)
{
    if (!(rule->flags & (packet->ingress ? RULE_IN : RULE_OUT)) ||
        (packet->repeated && !(rule->wanted & 1 << CLAUSE_DEVICE)))
        return false;
    /* Only the connect hook can give any other error. */
    if (rule->effect == EFFECT_REFUSE)
        return packet_opens(packet) && rule->error == ECONNREFUSED;
    if (rule->effect == EFFECT_RESET)
        return (packet->tcp_flags & (TCP_SYN | TCP_ACK | TCP_RST)) == TCP_ACK;
    bool both_ends =
        !(rule->flags & RULE_OWNED) || (device_at(packet->wire.device)->flags & DEVICE_LOOPBACK);
    return !(rule->flags & RULE_ONE_END) || !both_ends || rule_claims_end(rule, &packet->wire);
}

/* A rule can meet its target's packets on a device that only another fault has hooked. */
static __always_inline bool device_has_lines(const struct device *device, __u32 effects)
{
    return (device->tap || !(effects & EFFECTS_ON_TAP)) &&
           (device->splitter || !(effects & EFFECTS_PER_WIRE_PACKET));
}

/* Stage 1, for one rule of the flow. */
__noinline int rule_admit(struct scratch *scratch, __u32 slot)
{
    struct rule *rule = rule_at(slot);
    if (!scratch || scratch->now >= rule->carry_until || !rule_suits_packet(rule, &scratch->packet))
        return 0;
    __u32 effect = 1U << rule->effect;
    __u32 packets = scratch->now < rule->strike_until ? scratch->packets : 0;
    count(&rule->matched, packets);

    /* Without a line, loss can still take whole packets. */
    bool divertible =
        scratch->divertible && device_has_lines(device_at(scratch->route.device), effect);
    if ((effect & EFFECTS_THAT_STOP) || (!divertible && effect == 1 << EFFECT_LOSE)) {
        if (!packets || !rule_rolls(rule, scratch->packet.ingress))
            return 0;
        count(&rule->affected, packets);
        scratch->route.effects |= effect & EFFECTS_THAT_STOP ? effect : 1 << EFFECT_DROP;
    } else if (!divertible) {
        count(&rule->spared, packets);
    } else {
        scratch->route.effects |= effect;
        scratch->route.digest = mix(scratch->route.digest, (__u64)rule->since << 1 | !packets);
        if (packets || rule->effect == EFFECT_SHAPE)
            rule_set_add(&scratch->route.rules, slot);
    }
    return 0;
}

static long admit_step(__u32 index, struct rule_walk *walk)
{
    (void)index;
    __u32 slot = rule_walk_next(walk);
    if (slot >= MAX_RULES)
        return 1;
    rule_admit(walk->scratch, slot);
    return 0;
}

/* Flips one bit past the network header. The receiver's checksum must be what finds it. */
static __always_inline bool packet_corrupt(struct __sk_buff *skb, __u32 payload)
{
    __u32 random = bpf_get_prandom_u32();
    __u32 length = skb->len;
    if (length <= payload)
        return false;
    __u32 offset = payload + (random >> 3) % (length - payload);
    __u8 byte = 0;
    if (bpf_skb_load_bytes(skb, offset, &byte, 1) < 0)
        return false;
    byte ^= 1 << (random & 7);
    bpf_csum_level(skb, BPF_CSUM_LEVEL_RESET);
    return bpf_skb_store_bytes(skb, offset, &byte, 1, BPF_F_RECOMPUTE_CSUM) == 0;
}

static __always_inline __u32 line_find(const struct rule *rule, const struct route *route)
{
    const struct device *device = device_at(route->device);
    struct line_key key = {device->netns, rule->since, (device->flags & DEVICE_LOOPBACK) != 0};
    const struct line_ends *ends = bpf_map_lookup_elem(&lines, &key);
    return ends ? ends->ifindex[bounded(route->ingress, 2)] : 0;
}

/* While a packet waits on a kernel line, a rule may end and its slot go to another. */
static __always_inline bool route_knows(const struct route *route, const struct rule *rule)
{
    return rule->since <= route->generation;
}

/* Stage 2, for one rule of the route. True if the packet goes no further for now. */
__noinline int rule_strike(struct __sk_buff *skb, struct scratch *scratch, __u32 slot)
{
    struct rule *rule = rule_at(slot);
    if (!scratch || (1U << rule->effect & EFFECTS_ON_TAP) || !route_knows(&scratch->route, rule))
        return false;
    bool striking = scratch->now < rule->strike_until;
    scratch->ticket.next_rule = slot + 1;

    if (rule->effect == EFFECT_SHAPE) {
        scratch->line = scratch->now < rule->carry_until ? line_find(rule, &scratch->route) : 0;
        if (striking)
            count(scratch->line ? &rule->affected : &rule->spared, scratch->packets);
        return scratch->line != 0;
    }
    if (!striking || !rule_rolls(rule, scratch->route.ingress))
        return false;

    bool done = true;
    if (rule->effect == EFFECT_CORRUPT)
        done = packet_corrupt(skb, scratch->route.payload);
    else if (rule->effect == EFFECT_DUPLICATE) /* the copy comes in again, for the next rule */
        done = ticket_write(skb, &scratch->ticket) &&
               bpf_clone_redirect(skb, skb->ifindex, BPF_F_INGRESS) == 0;
    else
        scratch->dropped = true;
    count(&rule->affected, done);
    return scratch->dropped;
}

static long strike_step(__u32 index, struct rule_walk *walk)
{
    (void)index;
    __u32 slot = rule_walk_next(walk);
    return slot >= MAX_RULES || rule_strike(walk->skb, walk->scratch, slot);
}

static __always_inline __u64 rule_draw_delay(const struct rule *rule)
{
    __u32 distribution = rule->distribution;
    if (!rule->jitter || distribution >= DISTRIBUTIONS)
        return rule->delay;
    __s64 quantile = quantiles[distribution][bounded(bpf_get_prandom_u32(), QUANTILES)];
    __s64 delay = (__s64)rule->delay + quantile * (__s64)(rule->jitter / QUANTILE_SCALE);
    return delay > 0 ? (__u64)delay : 0;
}

/* Stage 3, for one rule of the route. */
__noinline int rule_hold(struct scratch *scratch, __u32 slot)
{
    struct rule *rule = rule_at(slot);
    if (!scratch || !(1U << rule->effect & EFFECTS_ON_TAP) || scratch->now >= rule->strike_until ||
        !route_knows(&scratch->route, rule) || !rule_rolls(rule, scratch->route.ingress))
        return 0;
    if (rule->effect == EFFECT_REORDER)
        scratch->ticket.flow |= TICKET_UNORDERED;
    scratch->held = true;
    scratch->delay += rule_draw_delay(rule);
    count(&rule->affected, scratch->packets);
    return 0;
}

static long hold_step(__u32 index, struct rule_walk *walk)
{
    (void)index;
    __u32 slot = rule_walk_next(walk);
    if (slot >= MAX_RULES)
        return 1;
    rule_hold(walk->scratch, slot);
    return 0;
}

/* Stages 2 and 3, from the rule that the ticket names. */
__noinline int journey_continue(struct __sk_buff *skb, struct scratch *scratch)
{
    if (!scratch)
        return TC_ACT_SHOT;
    struct rule_walk walk = {skb, scratch, &scratch->route.rules};
    scratch->dropped = false;
    scratch->line = 0;
    scratch->delay = 0;

    if (scratch->route.effects & ~EFFECTS_ON_TAP) {
        scratch->cursor = scratch->ticket.next_rule;
        bpf_loop(MAX_RULES, strike_step, &walk, 0);
    }
    if (scratch->dropped)
        return packet_vanish();
    if (scratch->line)
        return line_enter(skb, &scratch->ticket, scratch->line);

    /* A packet that a delay does not pick still takes the line, to stay behind those that it did.
     */
    scratch->held = scratch->route.effects & 1 << EFFECT_DELAY;
    if (scratch->route.effects & EFFECTS_ON_TAP) {
        scratch->cursor = 0;
        bpf_loop(MAX_RULES, hold_step, &walk, 0);
    }
    if (!scratch->held)
        return route_return(skb, &scratch->route);
    __u64 delay = scratch->delay < LONGEST_HOLD ? scratch->delay : LONGEST_HOLD;
    scratch->ticket.due = (__u32)((scratch->now + delay) / 1000);
    return line_enter(skb, &scratch->ticket, device_at(scratch->route.device)->tap);
}

/* For a packet that could not be given a ticket after all. */
static long spare_step(__u32 index, struct rule_walk *walk)
{
    (void)index;
    __u32 slot = rule_walk_next(walk);
    if (slot >= MAX_RULES)
        return 1;
    struct rule *rule = rule_at(slot);
    if (walk->scratch->now < rule->strike_until)
        count(&rule->spared, walk->scratch->packets);
    return 0;
}

/* Stage 1, and as much of the rest as needs no line. */
__noinline int journey_start(struct __sk_buff *skb, struct scratch *scratch,
                             const struct flow *flow)
{
    if (!scratch || !flow)
        return TC_ACT_UNSPEC;
    const struct packet *packet = &scratch->packet;
    struct rule_walk walk = {skb, scratch, &flow->rules};
    scratch->route = (struct route){.device = packet->wire.device, .ingress = packet->ingress};
    scratch->now = bpf_ktime_get_ns();
    scratch->packets = wire_packets(skb);
    scratch->divertible = packet_is_divertible(skb, packet, flow->flags);
    scratch->cursor = 0;
    bpf_loop(MAX_RULES, admit_step, &walk, 0);

    __u32 effects = scratch->route.effects;
    /* A refused connection fails before its first packet could meet a partition. */
    bool refused = (effects & 1 << EFFECT_REFUSE) && !packet->ingress;
    if ((effects & 1 << EFFECT_DROP) && !refused)
        return packet_vanish();
    if (effects & EFFECTS_THAT_STOP)
        return packet_reset(skb, packet);
    if (!effects || !route_open(skb)) {
        walk.set = &scratch->route.rules;
        scratch->cursor = 0;
        if (effects)
            bpf_loop(MAX_RULES, spare_step, &walk, 0);
        if (!packet->repeated)
            stamp_set(skb, stamp_base(packet->ingress));
        return TC_ACT_UNSPEC;
    }
    if (effects & EFFECTS_PER_WIRE_PACKET)
        return line_enter(skb, &scratch->ticket, device_at(packet->wire.device)->splitter);
    return journey_continue(skb, scratch);
}

/* For a packet that comes off a line. One without a ticket is the line's own chatter. */
__noinline int journey_resume(struct __sk_buff *skb, struct scratch *scratch, bool last)
{
    if (!scratch || bpf_skb_load_bytes(skb, 0, &scratch->ticket, sizeof scratch->ticket) < 0)
        return TC_ACT_SHOT;
    __u32 number = scratch->ticket.route;
    const struct route *route = bpf_map_lookup_elem(&routes, &number);
    if (!route)
        return TC_ACT_SHOT;
    if (last)
        return route_return(skb, route);
    scratch->route = *route;
    scratch->now = bpf_ktime_get_ns();
    scratch->packets = wire_packets(skb);
    return journey_continue(skb, scratch);
}
