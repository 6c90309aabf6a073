/* Whether a rule covers a flow: its target, and its traffic keys. */
#pragma once

#include "kernel/packet.h"

static __always_inline bool rule_has_member(const struct rule *rule, __u32 kind, __u64 id)
{
    struct member member = {.id = id, .rule = rule->since, .kind = kind};
    return id != 0 && bpf_map_lookup_elem(&members, &member);
}

static __always_inline bool owner_is_under(const struct owner *owner, __u64 cgroup)
{
    for (int level = 0; level < CGROUP_DEPTH; level++)
        if (owner->cgroups[level] == cgroup)
            return true;
    return false;
}

static __always_inline bool owner_is_spared(const struct owner *owner)
{
    return owner->spared || owner->detour.role == ROLE_STEERED ||
           owner->detour.role == ROLE_TO_SERVER;
}

__noinline int rule_covers_owner(__u32 slot, const struct owner *owner)
{
    const struct rule *rule = rule_at(slot);
    if (!owner)
        return false;
    if (rule_has_member(rule, MEMBER_SOCKET, owner->inodes[0]) ||
        rule_has_member(rule, MEMBER_SOCKET, owner->inodes[1]))
        return true;
    if (rule->cgroup && !owner_is_under(owner, rule->cgroup))
        return false;
    if (!(rule->flags & RULE_BY_PROCESS))
        return rule->cgroup != 0;

    /* An older socket may have changed hands since it was made, so only its inode counts. */
    if (owner->born < rule->since)
        return false;
    if (rule_has_member(rule, MEMBER_PROCESS, owner->pid))
        return true;
    if ((rule->flags & RULE_BY_NAME) && !address_equal(owner->name, rule->name))
        return false;
    if ((rule->flags & RULE_BY_USER) && owner->uid != rule->uid)
        return false;
    return (rule->flags & (RULE_BY_NAME | RULE_BY_USER)) != 0;
}

static __always_inline bool clause_has_port(const struct clause *clause, __u16 protocol, __u16 port)
{
    if (!protocol_has_ports(protocol))
        port = 0;
    return port >= clause->low && port <= clause->high;
}

static __always_inline bool half_has_prefix(__u64 half, __u64 wanted, int bits)
{
    if (bits <= 0)
        return true;
    return bpf_be64_to_cpu(half ^ wanted) >> (bits >= 64 ? 0 : 64 - bits) == 0;
}

__noinline int clause_covers(__u32 slot, const struct endpoints *ends)
{
    const struct clause *clause = &clauses[bounded(slot, MAX_CLAUSES)];
    if (!ends)
        return false;
    switch (clause->kind) {
    case CLAUSE_PORT:
        return clause_has_port(clause, ends->protocol, ends->local_port);
    case CLAUSE_PROTOCOL:
        return clause->low == ends->protocol || clause->high == ends->protocol;
    case CLAUSE_NAME:
        return false;
    case CLAUSE_DEVICE:
        return address_equal(clause->address, device_at(ends->device)->name) ||
               address_equal(clause->address, device_at(ends->device)->first_name);
    default:
        return clause_has_port(clause, ends->protocol, ends->peer_port) &&
               (address_is_mapped(clause->address) || !address_is_mapped(ends->peer)) &&
               half_has_prefix(ends->peer[0], clause->address[0], clause->prefix) &&
               half_has_prefix(ends->peer[1], clause->address[1], clause->prefix - 64);
    }
}

struct clause_walk {
    const struct endpoints *wire, *dialled;
    __u32 slot, met;
};

static long clause_step(__u32 index, struct clause_walk *walk)
{
    (void)index;
    const struct clause *clause = &clauses[bounded(walk->slot, MAX_CLAUSES)];
    if (clause_covers(walk->slot, walk->wire) ||
        (walk->dialled && clause_covers(walk->slot, walk->dialled)))
        walk->met |= 1U << clause->kind;
    walk->slot = clause->next;
    return walk->slot == 0;
}

/* Under NAT a flow has two sets of addresses, and a key may name either. `dialled` may be null. */
__noinline int rule_covers_traffic(__u32 slot, const struct endpoints *wire,
                                   const struct endpoints *dialled)
{
    const struct rule *rule = rule_at(slot);
    struct clause_walk walk = {wire, dialled, rule->clauses, 0};
    if (walk.slot)
        bpf_loop(MAX_CLAUSES, clause_step, &walk, 0);
    return walk.met == rule->wanted;
}

/* Inbound SSH and DHCP keep the host within reach. On loopback, both ends are this host's. */
static __always_inline bool traffic_is_vital(const struct endpoints *ends, bool loopback)
{
    __u16 local = ends->local_port;
    __u16 peer = ends->peer_port;
    if (ends->protocol == IPPROTO_TCP)
        return local == 22 || (loopback && peer == 22);
    return ends->protocol == IPPROTO_UDP &&
           (((local == 67 || local == 68) && (peer == 67 || peer == 68)) ||
            ((local == 546 || local == 547) && (peer == 546 || peer == 547)));
}

static __always_inline bool rule_set_has(const struct rule_set *set, __u32 slot)
{
    return set->words[bounded(slot / 64, MAX_RULES / 64)] >> (slot % 64) & 1;
}

static __always_inline void rule_set_add(struct rule_set *set, __u32 slot)
{
    set->words[bounded(slot / 64, MAX_RULES / 64)] |= 1ULL << (slot % 64);
}

/* BPF has no instruction for it, so this counts the bits below the lowest that is set. */
static __always_inline __u32 lowest_bit(__u64 word)
{
    return (__u32)__builtin_popcountll((word & -word) - 1);
}

/* The first slot of the set that is not below `from`, or MAX_RULES. */
__noinline int rule_set_next(const struct rule_set *set, __u32 from)
{
    if (!set)
        return MAX_RULES;
    for (__u32 word = 0; word < MAX_RULES / 64 && word * 64 < rule_limit; word++) {
        if (from >= word * 64 + 64)
            continue;
        __u64 bits = set->words[word];
        if (from > word * 64)
            bits &= ~0ULL << (from % 64);
        if (bits)
            return (int)(word * 64 + lowest_bit(bits));
    }
    return MAX_RULES;
}

static __always_inline bool rule_rolls(struct rule *rule, bool ingress)
{
    __u8 *last_hit = &rule->last_hit[bounded(ingress, 2)];
    __u64 chance = *last_hit ? rule->chance_after_hit : rule->chance;
    bool hit = chance >= CERTAIN || bpf_get_prandom_u32() < chance;
    *last_hit = hit;
    return hit;
}

static __always_inline void count(__u64 *counter, __u32 packets)
{
    __sync_fetch_and_add(counter, packets);
}
