/* The cgroup hooks: they note who makes each socket and where it sends, and fail or steer
 * `connect`. */
#pragma once

#include "kernel/steer.h"

enum { CALL_REFUSED, CALL_ALLOWED };

/* The process as the agent numbers it, or 0 if that cannot be told. */
static __always_inline __u32 current_pid(void)
{
    if (pids_unknown)
        return 0;
    if (!pid_namespace_inode)
        return bpf_get_current_pid_tgid() >> 32;
    struct bpf_pidns_info ids = {0};
    bpf_get_ns_current_pid_tgid(pid_namespace_device, pid_namespace_inode, &ids, sizeof ids);
    return ids.tgid;
}

static __always_inline void owner_note(struct bpf_sock *socket)
{
    struct owner *owner = bpf_sk_storage_get(&owners, socket, 0, BPF_SK_STORAGE_GET_F_CREATE);
    if (!owner)
        return;
    for (int level = 0; level < CGROUP_DEPTH; level++)
        owner->cgroups[level] = bpf_get_current_ancestor_cgroup_id(level);
    owner->pid = current_pid();
    owner->uid = (__u32)bpf_get_current_uid_gid();
    owner->born = generation;

    __u64 name[2] = {0};
    __u64 ids = bpf_get_current_pid_tgid();
    bpf_get_current_comm(name, sizeof name);
    owner->spared = name_is_spared(name);
    if ((__u32)ids == ids >> 32)
        __builtin_memcpy(owner->name, name, sizeof name);
}

static __always_inline int destination_note(struct bpf_sock_addr *call, bool ipv4)
{
    struct destination *named = this_cpu(&destinations);
    if (named) {
        named->cookie = bpf_get_socket_cookie(call);
        named->port = bpf_ntohs((__u16)call->user_port);
        call_read_address(call, ipv4, named->address);
    }
    return CALL_ALLOWED;
}

struct attempt {
    struct endpoints ends;
    __u64 netns, now;
    int error;
};

/* A TCP connection is refused more truly by a reset, so the classifier does that. */
__noinline int rule_refuse(__u32 slot, struct attempt *attempt, const struct owner *owner)
{
    struct rule *rule = rule_at(slot);
    if (!attempt || rule->effect != EFFECT_REFUSE || attempt->now >= rule->strike_until ||
        !(rule->flags & RULE_OUT) || (rule->netns && rule->netns != attempt->netns) ||
        (rule->error == ECONNREFUSED && attempt->ends.protocol == IPPROTO_TCP))
        return 0;
    if (!rule_covers_traffic(slot, &attempt->ends, 0) || bpf_get_prandom_u32() >= rule->share ||
        ((rule->flags & RULE_OWNED) && !rule_covers_owner(slot, owner)))
        return 0;
    count(&rule->matched, 1);
    if (rule_rolls(rule, false)) {
        count(&rule->affected, 1);
        attempt->error = rule->error;
    }
    return 0;
}

struct attempt_walk {
    struct attempt *attempt;
    const struct owner *owner;
};

static long refuse_step(__u32 slot, struct attempt_walk *walk)
{
    rule_refuse(slot, walk->attempt, walk->owner);
    return 0;
}

/* Returns 0, or the negative errno that the call is to fail with. */
__noinline int connect_refuse(const struct inquiry *inquiry, const struct owner *owner)
{
    if (!inquiry)
        return 0;
    struct attempt attempt = {inquiry->ends, inquiry->netns, bpf_ktime_get_ns(), 0};
    struct attempt_walk walk = {&attempt, owner};
    bpf_loop(rule_limit, refuse_step, &walk, 0);
    return -attempt.error;
}

static __always_inline int connect_judge(struct bpf_sock_addr *call, bool ipv4)
{
    struct owner *owner = bpf_sk_storage_get(&owners, call->sk, 0, 0);
    if (owner && owner->detour.role == ROLE_STEERED)
        owner->detour.role = ROLE_NONE;
    if (owner && (owner->spared || owner->detour.role != ROLE_NONE))
        return CALL_ALLOWED;
    struct inquiry inquiry = {
        .ends = {.local_port = (__u16)call->sk->src_port,
                 .peer_port = bpf_ntohs((__u16)call->user_port),
                 .protocol = (__u16)call->protocol},
        .netns = bpf_get_netns_cookie(call),
    };
    if (traffic_is_vital(&inquiry.ends, false))
        return CALL_ALLOWED;
    call_read_address(call, ipv4, inquiry.ends.peer);

    /* The verifier wants proof that it is an errno. */
    long error = connect_refuse(&inquiry, owner);
    barrier_var(error);
    if (error < 0 && error >= -4095) {
        bpf_set_retval((int)error);
        return CALL_REFUSED;
    }
    if (inquiry.ends.protocol == IPPROTO_TCP)
        connect_steer(call, ipv4, &inquiry, owner);
    return CALL_ALLOWED;
}
