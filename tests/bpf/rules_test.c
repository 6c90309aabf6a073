/* Which flows a rule takes, which it never does, and when it lapses. */
#include "checks.h"

#include <arpa/inet.h>
#include <bpf/bpf.h>
#include <linux/if_ether.h>
#include <linux/pkt_cls.h>
#include <netinet/icmp6.h>

#define MLD2_LISTENER_REPORT 143

static Packet packet_to(const char *address)
{
    Packet packet = packet_between(strchr(address, ':') ? IPV6 : IPV4, IPPROTO_UDP, 40000, 7000);
    packet.destination = address;
    return packet;
}

/* For each length, a peer that differs in one bit is spared if that bit is in the prefix. */
static void assert_prefixes(Rig *rig, int family, const char *network, int bits)
{
    for (int length = 0; length <= bits; length++) {
        uint8_t address[16] = {0};
        char text[INET6_ADDRSTRLEN];
        inet_pton(family, network, address);
        for (int bit = length; bit < bits; bit++)
            address[bit / 8] &= ~(0x80 >> bit % 8);
        inet_ntop(family, address, text, sizeof text);
        rig_reset(rig);
        rig_add_rule(rig, "peer: '%s%s%s/%d'", bits > 32 ? "[" : "", text, bits > 32 ? "]" : "",
                     length);
        assert_struck(rig, packet_to(text));

        const int flips[] = {0, MAX(length - 1, 0), MIN(length, bits - 1), bits - 1};
        for (size_t i = 0; i < G_N_ELEMENTS(flips); i++) {
            address[flips[i] / 8] ^= 0x80 >> flips[i] % 8;
            inet_ntop(family, address, text, sizeof text);
            assert_flow(rig, packet_to(text), flips[i] >= length);
            address[flips[i] / 8] ^= 0x80 >> flips[i] % 8;
        }
    }
}

static void prefixes_of_every_length_at_their_edges(void **state)
{
    Rig *rig = rig_take(state);
    assert_prefixes(rig, AF_INET, "198.51.100.165", 32);
    assert_prefixes(rig, AF_INET6, "2001:db8:a5a5:5a5a:c3c3:3c3c:9669:6996", 128);
}

static void a_prefix_stays_in_its_family(void **state)
{
    Rig *rig = rig_take(state);
    rig_add_rule(rig, "peer: 0.0.0.0/0");
    assert_struck(rig, packet_to(FAR4));
    assert_spared(rig, packet_to(FAR6));
    rig_reset(rig);
    rig_add_rule(rig, "peer: '[::]/0'");
    assert_struck(rig, packet_to(FAR6));
    assert_spared(rig, packet_to(FAR4));
    rig_add_rule(rig, "peer: ':7000'");
    assert_struck(rig, packet_to(FAR4));
}

static void port_ranges_at_their_edges(void **state)
{
    Rig *rig = rig_take(state);
    rig_add_rule(rig, "port: [1, 8000-8100, 65535]");
    const uint16_t inside[] = {1, 8000, 8100, 65535};
    const uint16_t outside[] = {2, 7999, 8101, 65534};
    for (size_t i = 0; i < G_N_ELEMENTS(inside); i++) {
        assert_struck(rig, packet_between(IPV4, IPPROTO_TCP, inside[i], outside[i]));
        assert_spared(rig, packet_between(IPV4, IPPROTO_TCP, outside[i], inside[i]));
    }
}

static void every_key_must_match_and_an_exception_wins(void **state)
{
    Rig *rig = rig_take(state);
    rig_add_rule(rig, "peer: 198.51.100.0/24, except: [198.51.100.9, ':53'], port: 40000, "
                      "protocol: udp, device: eth0");
    assert_struck(rig, packet_to(FAR4));
    assert_spared(rig, packet_to("198.51.101.2"));
    assert_spared(rig, packet_to("198.51.100.9"));
    assert_spared(rig, packet_between(IPV4, IPPROTO_UDP, 40000, 53));
    assert_spared(rig, packet_between(IPV4, IPPROTO_UDP, 40001, 7000));
    assert_spared(rig, packet_between(IPV4, IPPROTO_TCP, 40000, 7000));
    rig->device = RIG_SECOND_ETHERNET;
    assert_spared(rig, packet_to(FAR4));
}

static void each_direction_alone(void **state)
{
    Rig *rig = rig_take(state);
    for (Way way = OUTBOUND; way <= INBOUND; way++) {
        rig_reset(rig);
        const Rule *rule = rig_add_rule(rig, "direction: %s", way == INBOUND ? "in" : "out");
        Packet packet = packet_to(FAR4);
        assert_int_equal(packet_is_struck(rig, OUTBOUND, packet), way == OUTBOUND);
        assert_int_equal(packet_is_struck(rig, INBOUND, packet_reverse(packet)), way == INBOUND);
        assert_int_equal(rule->shared->matched, 1);
        assert_int_equal(rule->shared->affected, 1);
    }
}

static Rig *rig_take_partitioned(void **state)
{
    Rig *rig = rig_take(state);
    rig_add_rule(rig, "direction: both");
    return rig;
}

static void arp_and_other_frames_than_ip_are_spared(void **state)
{
    const Rig *rig = rig_take_partitioned(state);
    Frame ip = frame_build(packet_to(FAR4));
    const uint16_t types[] = {ETH_P_IP, ETH_P_ARP, ETH_P_LLDP, ETH_P_SLOW, ETH_P_PAE};
    for (size_t i = 0; i < G_N_ELEMENTS(types); i++) {
        Frame frame = frame_wrap(types[i], ip.bytes + ip.network, ip.length - ip.network);
        assert_int_equal(frame_is_struck(rig, OUTBOUND, frame), types[i] == ETH_P_IP);
        assert_int_equal(frame_is_struck(rig, INBOUND, frame), types[i] == ETH_P_IP);
    }
}

static void of_all_icmp_only_discovery_is_spared(void **state)
{
    const Rig *rig = rig_take_partitioned(state);
    for (int type = 0; type <= UINT8_MAX; type++) {
        bool discovery =
            (type >= MLD_LISTENER_QUERY && type <= ND_REDIRECT) || type == MLD2_LISTENER_REPORT;
        for (Family family = IPV4; family < FAMILIES; family++) {
            Packet packet = packet_between(family, IPPROTO_ICMP, 0, 0);
            packet.icmp_type = (uint8_t)type;
            assert_flow(rig, packet, family == IPV4 || !discovery);
            packet.extensions[0] = HOP_BY_HOP;
            assert_flow(rig, packet, family == IPV4 || !discovery);
        }
    }
}

static void dhcp_is_spared(void **state)
{
    const Rig *rig = rig_take_partitioned(state);
    for (Family family = IPV4; family < FAMILIES; family++) {
        uint16_t client = family == IPV4 ? 68 : 546;
        uint16_t server = family == IPV4 ? 67 : 547;
        assert_spared(rig, packet_between(family, IPPROTO_UDP, client, server));
        assert_spared(rig, packet_between(family, IPPROTO_UDP, server, client));
        assert_spared(rig, packet_between(family, IPPROTO_UDP, server, server));
        assert_struck(rig, packet_between(family, IPPROTO_UDP, 40000, server));
        assert_struck(rig, packet_between(family, IPPROTO_TCP, client, server));
    }
    Packet discover = {"0.0.0.0", "255.255.255.255", IPPROTO_UDP, 68, 67, .payload = 300};
    assert_spared(rig, discover);
}

static void only_inbound_ssh_is_spared(void **state)
{
    Rig *rig = rig_take_partitioned(state);
    rig_add_rule(rig, "port: 22");
    for (Family family = IPV4; family < FAMILIES; family++) {
        Packet session = packet_between(family, IPPROTO_TCP, 22, 40000);
        Packet outbound = packet_between(family, IPPROTO_TCP, 40000, 22);
        rig->device = RIG_ETHERNET;
        assert_spared(rig, session);
        session.tcp_flags = TH_SYN;
        assert_spared(rig, session);
        assert_struck(rig, outbound);
        assert_struck(rig, packet_between(family, IPPROTO_UDP, 22, 40000));
        rig->device = RIG_LOOPBACK;
        assert_spared(rig, outbound);
    }
}

static void a_rule_lapses_at_its_deadline_unaided(void **state)
{
    Rig *rig = rig_take(state);
    struct rule *rule = rig_add_rule(rig, "direction: both")->shared;
    assert_struck(rig, packet_to(FAR4));
    rule->strike_until = (uint64_t)(clock_now() + 20 * MILLISECOND);
    g_usleep(20000);
    assert_spared(rig, packet_to(FAR4));
    rule->carry_until = rule->strike_until;
    assert_spared(rig, packet_to(FAR4));
    assert_spared(rig, packet_to(FAR6));
    assert_int_equal(rule->matched, 2);
}

static void a_stub_without_the_classifier_passes_all_but_a_lines_packets(void **state)
{
    Rig *rig = rig_take_partitioned(state);
    int lifeline = bpf_map__fd(rig->network->bpf->maps.lifeline);
    int classifier = bpf_program__fd(rig->network->bpf->progs.squall_classify);
    assert_int_equal(bpf_map_delete_elem(lifeline, &(uint32_t){0}), 0);
    assert_spared(rig, packet_to(FAR4));

    Rig line = *rig;
    line.stubs[line.device][OUTBOUND] = rig->network->veth_stub;
    line.stubs[line.device][INBOUND] = rig->network->tap_stub;
    Frame frame = frame_build(packet_to(FAR4));
    assert_int_equal(rig_run(&line, OUTBOUND, &frame), TC_ACT_SHOT);
    assert_int_equal(rig_run(&line, INBOUND, &frame), TC_ACT_SHOT);

    assert_int_equal(bpf_map_update_elem(lifeline, &(uint32_t){0}, &classifier, BPF_ANY), 0);
    assert_struck(rig, packet_to(FAR4));
}

static void a_new_rule_in_an_old_slot_inherits_no_flow(void **state)
{
    Rig *rig = rig_take(state);
    unsigned slot = rig_add_rule(rig, "peer: " FAR4)->slot;
    assert_struck(rig, packet_to(FAR4));
    rig_reset(rig);
    assert_int_equal(rig_add_rule(rig, "peer: 198.51.100.3")->slot, slot);
    assert_false(packet_is_struck(rig, INBOUND, packet_reverse(packet_to(FAR4))));
}

static void a_packet_whose_route_cannot_be_filed_is_counted_as_spared(void **state)
{
    Rig *rig = rig_take(state);
    struct rule *rule = rig_add_rule(rig, "direction: out")->shared;
    rule->effect = EFFECT_DELAY;
    Frame frame = frame_build(packet_to(FAR4));
    assert_int_equal(rig_run(rig, OUTBOUND, &frame), TC_ACT_REDIRECT);

    int routes = bpf_map__fd(rig->network->bpf->maps.routes);
    uint32_t number = 0;
    assert_int_equal(bpf_map_get_next_key(routes, NULL, &number), 0);
    assert_int_equal(bpf_map_update_elem(routes, &number, &(struct route){0}, BPF_EXIST), 0);
    assert_false(packet_is_struck(rig, OUTBOUND, packet_to(FAR4)));
    assert_int_equal(rule->matched, 2);
    assert_int_equal(rule->affected, 1);
    assert_int_equal(rule->spared, 1);
}

/* As when its target has a socket in a namespace that only another fault has hooked. */
static void a_packet_is_spared_where_its_line_is_missing(void **state)
{
    const enum effect effects[] = {EFFECT_DELAY, EFFECT_CORRUPT, EFFECT_DUPLICATE, EFFECT_REORDER};
    for (size_t i = 0; i < G_N_ELEMENTS(effects); i++) {
        Rig *rig = rig_take(state);
        struct rule *rule = rig_add_rule(rig, "direction: out")->shared;
        rule->effect = (uint8_t)effects[i];
        rig->device = RIG_SECOND_ETHERNET;
        assert_false(packet_is_struck(rig, OUTBOUND, packet_to(FAR4)));
        assert_int_equal(rule->affected, 0);
        assert_int_equal(rule->spared, 1);
    }
}

static void a_new_rule_in_an_old_slot_inherits_no_queued_packet(void **state)
{
    const enum effect effects[] = {EFFECT_DROP, EFFECT_DELAY};
    for (size_t i = 0; i < G_N_ELEMENTS(effects); i++) {
        Rig *rig = rig_take(state);
        struct rule *rate = rig_add_rule(rig, "peer: " FAR4)->shared;
        rate->effect = EFFECT_SHAPE;
        assert_int_equal(bpf_map_update_elem(bpf_map__fd(rig->network->bpf->maps.lines),
                                             &(struct line_key){1, rate->since, false},
                                             &(struct line_ends){{1, 1}}, BPF_ANY),
                         0);
        rig_add_rule(rig, "peer: " FAR4)->shared->effect = EFFECT_DELAY;
        Frame queued = frame_build(packet_to(FAR4));
        assert_int_equal(rig_run(rig, OUTBOUND, &queued), TC_ACT_REDIRECT);
        assert_int_equal(rate->affected, 1);

        g_ptr_array_remove_index(rig->rules, 1);
        const Rule *stranger = rig_add_rule(rig, "peer: 198.51.100.3");
        stranger->shared->effect = (uint8_t)effects[i];
        assert_int_equal(stranger->slot, 1);
        Rig line = *rig;
        line.stubs[line.device][INBOUND] = rig->network->veth_stub;
        assert_int_equal(rig_run(&line, INBOUND, &queued), TC_ACT_REDIRECT);
        assert_int_equal(stranger->shared->affected, 0);
    }
}

static void each_of_a_thousand_rules_takes_its_own_flow(void **state)
{
    Rig *rig = rig_take(state);
    for (int i = 0; i < 1000; i++)
        rig_add_rule(rig, "peer: '" FAR4 ":%d'", 10000 + i);
    /* The slots on both sides of each word of a rule set. */
    for (int i = 0; i < 1000; i++)
        if (i % 64 == 0 || i % 64 == 63 || i == 999)
            assert_struck(rig, packet_between(IPV4, IPPROTO_UDP, 40000, 10000 + i));
    assert_spared(rig, packet_between(IPV4, IPPROTO_UDP, 40000, 11000));
    for (int i = 0; i < 1000; i++) {
        const Rule *rule = g_ptr_array_index(rig->rules, i);
        assert_int_equal(rule->shared->affected, i % 64 == 0 || i % 64 == 63 || i == 999 ? 2 : 0);
    }
}

static void the_most_rules_can_share_a_flow_and_one_more_is_refused(void **state)
{
    Rig *rig = rig_take(state);
    for (int i = 0; i < MAX_RULES; i++)
        rig_add_rule(rig, "protocol: udp");
    assert_struck(rig, packet_to(FAR6));
    PTR_ARRAY_FOREACH (const Rule, rule, rig->rules)
        assert_int_equal(rule->shared->matched, 2);
    g_autoptr(GError) error = NULL;
    assert_null(rule_new(rig->network, &(struct rule){0}, &error));
    assert_int_equal(error_code(error), ERROR_REFUSED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(prefixes_of_every_length_at_their_edges),
        cmocka_unit_test(a_prefix_stays_in_its_family),
        cmocka_unit_test(port_ranges_at_their_edges),
        cmocka_unit_test(every_key_must_match_and_an_exception_wins),
        cmocka_unit_test(each_direction_alone),
        cmocka_unit_test(arp_and_other_frames_than_ip_are_spared),
        cmocka_unit_test(of_all_icmp_only_discovery_is_spared),
        cmocka_unit_test(dhcp_is_spared),
        cmocka_unit_test(only_inbound_ssh_is_spared),
        cmocka_unit_test(a_rule_lapses_at_its_deadline_unaided),
        cmocka_unit_test(a_stub_without_the_classifier_passes_all_but_a_lines_packets),
        cmocka_unit_test(a_new_rule_in_an_old_slot_inherits_no_flow),
        cmocka_unit_test(a_packet_whose_route_cannot_be_filed_is_counted_as_spared),
        cmocka_unit_test(a_packet_is_spared_where_its_line_is_missing),
        cmocka_unit_test(a_new_rule_in_an_old_slot_inherits_no_queued_packet),
        cmocka_unit_test(each_of_a_thousand_rules_takes_its_own_flow),
        cmocka_unit_test(the_most_rules_can_share_a_flow_and_one_more_is_refused),
    };
    return cmocka_run_group_tests(tests, rig_set_up, rig_tear_down);
}
