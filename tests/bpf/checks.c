#include "checks.h"

#include <linux/pkt_cls.h>

int rig_set_up(void **state)
{
    *state = rig_new();
    return 0;
}

int rig_tear_down(void **state)
{
    rig_free(*state);
    return 0;
}

Rig *rig_take(void **state)
{
    if (!*state)
        skip();
    rig_reset(*state);
    return *state;
}

Packet packet_between(Family family, uint8_t protocol, uint16_t near_port, uint16_t far_port)
{
    return (Packet){
        .source = family == IPV4 ? NEAR4 : NEAR6,
        .destination = family == IPV4 ? FAR4 : FAR6,
        .protocol = family == IPV6 && protocol == IPPROTO_ICMP ? IPPROTO_ICMPV6 : protocol,
        .source_port = near_port,
        .destination_port = far_port,
        .tcp_flags = TH_ACK,
    };
}

bool frame_is_struck(const Rig *rig, Way way, Frame frame)
{
    Frame after = frame;
    int verdict = rig_run(rig, way, &after);
    if (verdict == TC_ACT_REDIRECT)
        return true;
    assert_int_equal(verdict, TC_ACT_UNSPEC);
    assert_int_equal(after.length, frame.length);
    assert_memory_equal(after.bytes, frame.bytes, frame.length);
    return false;
}

bool packet_is_struck(const Rig *rig, Way way, Packet packet)
{
    return frame_is_struck(rig, way, frame_build(packet));
}
