/* The classifier finds the addresses and ports behind every header, and reads past none. */
#include "checks.h"

#include <linux/if_ether.h>
#include <netinet/icmp6.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/ip_icmp.h>

#define BOTH_PEERS "peer: ['" FAR4 ":7000', '[" FAR6 "]:7000']"

/* Under a rule of BOTH_PEERS, a packet of this shape is struck for those ports and addresses only.
 */
static void assert_told_apart(const Rig *rig, Packet packet)
{
    assert_struck(rig, packet);
    assert_spared(rig, packet_reverse(packet));
    packet.destination_port++;
    assert_spared(rig, packet);
}

static void each_transport_with_ports(void **state)
{
    Rig *rig = rig_take(state);
    rig_add_rule(rig, BOTH_PEERS);
    const uint8_t protocols[] = {IPPROTO_TCP, IPPROTO_UDP, IPPROTO_SCTP, IPPROTO_UDPLITE};
    for (Family family = IPV4; family < FAMILIES; family++) {
        for (size_t i = 0; i < G_N_ELEMENTS(protocols); i++)
            assert_told_apart(rig, packet_between(family, protocols[i], 40000, 7000));
        assert_spared(rig, packet_between(family, IPPROTO_GRE, 40000, 7000));
    }
}

static void vlan_and_qinq(void **state)
{
    Rig *rig = rig_take(state);
    rig_add_rule(rig, BOTH_PEERS);
    const uint16_t stacks[][2] = {
        {ETH_P_8021Q}, {ETH_P_8021AD}, {ETH_P_8021AD, ETH_P_8021Q}, {ETH_P_8021Q, ETH_P_8021Q}};
    for (Family family = IPV4; family < FAMILIES; family++) {
        Packet packet = packet_between(family, IPPROTO_TCP, 40000, 7000);
        for (size_t i = 0; i < G_N_ELEMENTS(stacks); i++) {
            memcpy(packet.tags, stacks[i], sizeof stacks[i]);
            assert_told_apart(rig, packet);
        }
        packet.tags[2] = ETH_P_8021Q;
        assert_spared(rig, packet);
    }
}

static void ipv4_options_of_every_length(void **state)
{
    Rig *rig = rig_take(state);
    rig_add_rule(rig, BOTH_PEERS);
    Packet packet = packet_between(IPV4, IPPROTO_UDP, 40000, 7000);
    for (packet.options = 0; packet.options <= MAX_IPOPTLEN; packet.options += 4)
        assert_told_apart(rig, packet);
}

static void ipv6_extension_headers(void **state)
{
    Rig *rig = rig_take(state);
    rig_add_rule(rig, BOTH_PEERS);
    const uint16_t chain[] = {HOP_BY_HOP, IPPROTO_DSTOPTS, IPPROTO_ROUTING, IPPROTO_FRAGMENT,
                              IPPROTO_AH, IPPROTO_DSTOPTS, IPPROTO_ROUTING, IPPROTO_DSTOPTS};
    for (size_t options = 0; options <= 160; options += 40) {
        Packet alone = packet_between(IPV6, IPPROTO_TCP, 40000, 7000);
        alone.options = options;
        Packet chained = alone;
        for (size_t i = 0; i < G_N_ELEMENTS(chain); i++) {
            alone.extensions[0] = chained.extensions[i] = chain[i];
            assert_told_apart(rig, alone);
            assert_told_apart(rig, chained);
        }
    }
}

static void too_long_a_chain_still_has_its_addresses(void **state)
{
    Rig *rig = rig_take(state);
    Packet packet = packet_between(IPV6, IPPROTO_TCP, 40000, 7000);
    for (size_t i = 0; i < G_N_ELEMENTS(packet.extensions); i++)
        packet.extensions[i] = IPPROTO_DSTOPTS;
    rig_add_rule(rig, BOTH_PEERS);
    assert_spared(rig, packet);
    rig_add_rule(rig, "peer: '[" FAR6 "]'");
    assert_struck(rig, packet);
}

static Packet fragment_of(Packet packet, uint16_t id, uint16_t offset, bool more)
{
    packet.extensions[0] = IPPROTO_FRAGMENT;
    packet.fragment.id = id;
    packet.fragment.offset = offset;
    packet.fragment.more = more;
    return packet;
}

static void fragments_share_the_fate_of_the_first(void **state)
{
    Rig *rig = rig_take(state);
    rig_add_rule(rig, BOTH_PEERS);
    for (Family family = IPV4; family < FAMILIES; family++) {
        Packet aimed = packet_between(family, IPPROTO_UDP, 40000, 7000);
        Packet other = packet_between(family, IPPROTO_UDP, 40000, 7001);
        for (uint16_t offset = 0; offset <= 2400; offset += 1200) {
            assert_struck(rig, fragment_of(aimed, 1, offset, offset < 2400));
            assert_spared(rig, fragment_of(other, 2, offset, offset < 2400));
        }
        assert_spared(rig, fragment_of(other, 1, 0, true));
        assert_spared(rig, fragment_of(other, 1, 1200, false));
    }
}

static void fragments_share_a_protocol_that_is_behind_an_extension(void **state)
{
    Rig *rig = rig_take(state);
    rig_add_rule(rig, BOTH_PEERS ", protocol: udp");
    Packet packet = packet_between(IPV6, IPPROTO_UDP, 40000, 7000);
    packet.extensions[1] = IPPROTO_DSTOPTS;
    assert_struck(rig, fragment_of(packet, 3, 0, true));
    assert_struck(rig, fragment_of(packet, 3, 1200, false));
}

static void a_stray_fragments_payload_is_not_taken_for_ports(void **state)
{
    Rig *rig = rig_take(state);
    for (Family family = IPV4; family < FAMILIES; family++) {
        Packet packet = packet_between(family, IPPROTO_UDP, 40000, 7000);
        Frame whole = frame_build(packet);
        Frame stray = frame_build(fragment_of(packet, 4, 1200, false));
        memcpy(stray.bytes + stray.transport, whole.bytes + whole.transport, 8);
        rig_reset(rig);
        rig_add_rule(rig, BOTH_PEERS);
        assert_false(frame_is_struck(rig, OUTBOUND, stray));
        rig_add_rule(rig, "protocol: udp");
        assert_true(frame_is_struck(rig, OUTBOUND, stray));
    }
}

/* Behind a tag, since newer kernels refuse to run an untagged frame without a whole IP header. */
static Frame frame_to_cut(Family family, uint8_t protocol)
{
    Packet packet = packet_between(family, protocol, 40000, 7000);
    packet.tags[0] = ETH_P_8021Q;
    packet.options = 8;
    packet.extensions[0] = HOP_BY_HOP;
    packet.extensions[1] = IPPROTO_FRAGMENT;
    return frame_build(packet);
}

/* Each cut follows the whole frame, so that what that left in the classifier's memory would show.
 */
static void assert_struck_from(const Rig *rig, Frame whole, size_t shortest)
{
    for (Frame cut = whole; cut.length >= ETH_HLEN; cut.length--) {
        assert_true(frame_is_struck(rig, OUTBOUND, whole));
        if (frame_is_struck(rig, OUTBOUND, cut) != (cut.length >= shortest))
            fail_msg("wrong at %zu bytes of %zu", cut.length, whole.length);
    }
}

static void a_frame_cut_at_any_length_has_no_invented_port(void **state)
{
    Rig *rig = rig_take(state);
    rig_add_rule(rig, BOTH_PEERS);
    for (Family family = IPV4; family < FAMILIES; family++) {
        Frame tcp = frame_to_cut(family, IPPROTO_TCP);
        Frame udp = frame_to_cut(family, IPPROTO_UDP);
        assert_struck_from(rig, tcp, tcp.transport + offsetof(struct tcphdr, th_sum));
        assert_struck_from(rig, udp, udp.transport + 2 * sizeof(uint16_t));
    }
}

static void a_frame_cut_at_any_length_needs_its_addresses(void **state)
{
    Rig *rig = rig_take(state);
    rig_add_rule(rig, "direction: both");
    const uint8_t protocols[] = {IPPROTO_TCP, IPPROTO_UDP, IPPROTO_ICMP};
    for (size_t i = 0; i < G_N_ELEMENTS(protocols); i++) {
        Frame ipv4 = frame_to_cut(IPV4, protocols[i]);
        Frame ipv6 = frame_to_cut(IPV6, protocols[i]);
        assert_struck_from(rig, ipv4, ipv4.network + sizeof(struct iphdr));
        assert_struck_from(rig, ipv6, ipv6.network + sizeof(struct ip6_hdr));
    }
}

static void a_wrong_version_or_header_length_is_passed_on(void **state)
{
    Rig *rig = rig_take(state);
    rig_add_rule(rig, "direction: both");
    const uint8_t first_bytes[FAMILIES][2] = {{0x44, 0x65}, {0x40, 0x00}};
    for (Family family = IPV4; family < FAMILIES; family++) {
        Frame frame = frame_build(packet_between(family, IPPROTO_UDP, 40000, 7000));
        assert_true(frame_is_struck(rig, INBOUND, frame));
        for (size_t i = 0; i < 2; i++) {
            frame.bytes[frame.network] = first_bytes[family][i];
            assert_false(frame_is_struck(rig, INBOUND, frame));
        }
    }
}

static void icmp_has_a_peer_and_a_protocol_but_no_port(void **state)
{
    Rig *rig = rig_take(state);
    const uint8_t types[FAMILIES][3] = {{ICMP_ECHO, ICMP_ECHOREPLY, ICMP_DEST_UNREACH},
                                        {ICMP6_ECHO_REQUEST, ICMP6_ECHO_REPLY, ICMP6_DST_UNREACH}};
    for (Family family = IPV4; family < FAMILIES; family++) {
        Packet packet = packet_between(family, IPPROTO_ICMP, 7000, 7000);
        for (size_t i = 0; i < G_N_ELEMENTS(types[family]); i++) {
            packet.icmp_type = types[family][i];
            rig_reset(rig);
            rig_add_rule(rig, BOTH_PEERS);
            rig_add_rule(rig, "port: 7000");
            rig_add_rule(rig, "protocol: [tcp, udp]");
            assert_spared(rig, packet);
            rig_add_rule(rig, "peer: [" FAR4 ", '[" FAR6 "]'], protocol: icmp");
            assert_struck(rig, packet);
        }
    }
}

static void damaged_headers_get_a_verdict(void **state)
{
    Rig *rig = rig_take(state);
    rig_add_rule(rig, BOTH_PEERS);
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    int struck = 0;
    for (int round = 0; round < 1000; round++) {
        Frame frame = frame_to_cut(round % FAMILIES, IPPROTO_TCP);
        for (int damage = 0; damage < 2; damage++)
            frame.bytes[g_rand_int_range(random, ETH_HLEN, (int)frame.length)] =
                (uint8_t)g_rand_int(random);
        struck += frame_is_struck(rig, OUTBOUND, frame);
    }
    assert_in_range(struck, 200, 800);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_transport_with_ports),
        cmocka_unit_test(vlan_and_qinq),
        cmocka_unit_test(ipv4_options_of_every_length),
        cmocka_unit_test(ipv6_extension_headers),
        cmocka_unit_test(too_long_a_chain_still_has_its_addresses),
        cmocka_unit_test(fragments_share_the_fate_of_the_first),
        cmocka_unit_test(fragments_share_a_protocol_that_is_behind_an_extension),
        cmocka_unit_test(a_stray_fragments_payload_is_not_taken_for_ports),
        cmocka_unit_test(a_frame_cut_at_any_length_has_no_invented_port),
        cmocka_unit_test(a_frame_cut_at_any_length_needs_its_addresses),
        cmocka_unit_test(a_wrong_version_or_header_length_is_passed_on),
        cmocka_unit_test(icmp_has_a_peer_and_a_protocol_but_no_port),
        cmocka_unit_test(damaged_headers_get_a_verdict),
    };
    return cmocka_run_group_tests(tests, rig_set_up, rig_tear_down);
}
