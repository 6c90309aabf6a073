/* The network programs: one classifier for every tc hook, and the socket hooks that inform it. */
#include "kernel/datagram.h"
#include "kernel/effects.h"
#include "kernel/glance.h"
#include "kernel/query.h"
#include "kernel/sockets.h"

char licence[] SEC("license") = "Dual MIT/GPL";

/* A stamp from the other direction is from an earlier part of the packet's path, except that an
 * inbound packet returns to loopback by way of egress. */
static __always_inline __u32 stamp_take(struct __sk_buff *skb, const struct device *device,
                                        bool ingress)
{
    __u32 stamp = skb->tc_index & STAMP_BITS;
    if (!(stamp & STAMP_PRESENT))
        return 0;
    if (((stamp & STAMP_INGRESS) != 0) == ingress ||
        (!ingress && (stamp & STAMP_RETURNED) && (device->flags & DEVICE_LOOPBACK)))
        return stamp;
    stamp_set(skb, 0);
    return 0;
}

/* True for a packet that a device above this one will show, if it is for this namespace at all. */
static __always_inline bool packet_is_passing(const struct __sk_buff *skb,
                                              const struct device *device, bool ingress)
{
    return (device->flags & DEVICE_PORT) || (ingress && skb->pkt_type == PACKET_OTHERHOST);
}

static __always_inline int hook_receive_back(struct __sk_buff *skb, const struct device *device,
                                             bool ingress, __u32 stamp)
{
    if (stamp == (stamp_base(ingress) | STAMP_RETURNED | STAMP_UNROUTED)) {
        stamp_set(skb, stamp_base(ingress) | STAMP_RETURNED);
        return loopback_enter(skb, device->ifindex);
    }
    if (stamp == (stamp_base(ingress) | STAMP_RETURNED))
        stamp_set(skb, ingress && packet_is_passing(skb, device, true) ? 0 : stamp_base(ingress));
    if (ingress || !(stamp & STAMP_INGRESS))
        return TC_ACT_UNSPEC;
    /* The other programs on loopback's egress have seen an inbound packet already. TC_ACT_OK makes
     * the class its tc_index. */
    skb->tc_classid = skb->tc_index;
    return TC_ACT_OK;
}

static __always_inline int hook_classify(struct __sk_buff *skb, __u32 slot, bool ingress)
{
    const struct device *device = device_at(slot);
    __u32 stamp = stamp_take(skb, device, ingress);
    if (stamp & STAMP_RETURNED)
        return hook_receive_back(skb, device, ingress, stamp);
    struct glance glance = glance_take(skb, slot, ingress);
    if (glance_is_known(&glance))
        return TC_ACT_UNSPEC;

    struct scratch *scratch = this_cpu(&scratches);
    if (!scratch)
        return TC_ACT_UNSPEC;
    struct packet *packet = &scratch->packet;
    packet->ingress = ingress;
    packet->wire.device = (__u16)slot;
    if (!packet_read(skb, packet, device->flags & DEVICE_ETHERNET))
        return TC_ACT_UNSPEC;
    const struct flow *flow = flow_find(skb, scratch);
    __u32 flags = flow->flags;
    glance_file(&glance, flow == &scratch->flow, flags & (FLOW_MATCHED | FLOW_ASKS));
    if ((flags & FLOW_ASKS) && !ingress && !stamp && datagram_take(skb))
        return packet_vanish();
    if (!(flags & FLOW_MATCHED) || (ingress && (flags & FLOW_OUT_ONLY)))
        return TC_ACT_UNSPEC;

    packet->repeated = stamp == stamp_base(ingress) || packet_is_passing(skb, device, ingress);
    return journey_start(skb, scratch, flow);
}

/* Reached only from a stub. TC_ACT_UNSPEC hands the packet to the next filter. */
SEC("tc")
int squall_classify(struct __sk_buff *skb)
{
    __u32 place = skb->tc_classid >> PLACE_SHIFT;
    __u32 slot = skb->tc_classid & (MAX_DEVICES - 1);
    skb->tc_classid = 0;
    if (place <= PLACE_INGRESS)
        return hook_classify(skb, slot, place == PLACE_INGRESS);
    if (place == PLACE_QUERY)
        return query_answer(skb, this_cpu(&scratches));
    return journey_resume(skb, this_cpu(&scratches), place == PLACE_TAP);
}

SEC("cgroup/sock_create")
int squall_socket(struct bpf_sock *socket)
{
    owner_note(socket);
    return CALL_ALLOWED;
}

SEC("cgroup/sendmsg4")
int squall_send4(struct bpf_sock_addr *call)
{
    return destination_note(call, true);
}

SEC("cgroup/sendmsg6")
int squall_send6(struct bpf_sock_addr *call)
{
    return destination_note(call, false);
}

SEC("cgroup/connect4")
int squall_connect4(struct bpf_sock_addr *call)
{
    return connect_judge(call, true);
}

SEC("cgroup/connect6")
int squall_connect6(struct bpf_sock_addr *call)
{
    return connect_judge(call, false);
}

SEC("sockops")
int squall_leg(struct bpf_sock_ops *event)
{
    leg_follow(event);
    return CALL_ALLOWED;
}

SEC("cgroup/getpeername4")
int squall_peer4(struct bpf_sock_addr *call)
{
    peer_restore(call, true);
    return CALL_ALLOWED;
}

SEC("cgroup/getpeername6")
int squall_peer6(struct bpf_sock_addr *call)
{
    peer_restore(call, false);
    return CALL_ALLOWED;
}

/* Reached only from a stub. */
SEC("sk_lookup")
int squall_lookup(struct bpf_sk_lookup *lookup)
{
    lookup_steer(lookup);
    return SK_PASS;
}

/* On no hook: the injector runs it on a `struct hearing`. */
SEC("tc")
int squall_hear(struct __sk_buff *skb)
{
    struct hearing hearing;
    return bpf_skb_load_bytes(skb, 0, &hearing, sizeof hearing) == 0 &&
           (hearing.anyone
                ? rule_covers_inquiry(hearing.rule, &hearing.arrival.inquiry)
                : rule_intercepts(hearing.rule, &hearing.arrival.inquiry, &hearing.arrival.owner));
}
