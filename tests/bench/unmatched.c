/* Prints what the classifier costs a packet that no rule matches, in nanoseconds: outbound and then
 * inbound, for IPv4 and then IPv6, and last the first packet of a new flow. */
#include <netinet/tcp.h>
#include <stdlib.h>

#include "tests/bpf/rig.h"

#define RUNS 1000000

int main(int count, char **words)
{
    Rig *rig = count == 2 ? rig_new() : NULL;
    if (!rig) {
        fputs("usage, as root: unmatched RULES\n", stderr);
        return EXIT_FAILURE;
    }
    for (int rule = 0; rule < g_ascii_strtoll(words[1], NULL, 10); rule++)
        rig_add_rule(rig, "peer: \"10.%d.%d.0/24:443\"", rule / 256, rule % 256);

    Packet packets[] = {
        {"192.0.2.1", "198.51.100.2", IPPROTO_TCP, 40000, 80, .tcp_flags = TH_ACK},
        {"2001:db8::1", "2001:db8:1::2", IPPROTO_TCP, 40000, 80, .tcp_flags = TH_ACK}};
    for (size_t family = 0; family < G_N_ELEMENTS(packets); family++) {
        Frame out = frame_build(packets[family]);
        Frame in = frame_build(packet_reverse(packets[family]));
        printf("%ld %ld ", rig_time(rig, OUTBOUND, &out, RUNS), rig_time(rig, INBOUND, &in, RUNS));
    }
    packets[0].tcp_flags = TH_SYN;
    Frame opening = frame_build(packets[0]);
    printf("%ld\n", rig_time(rig, INBOUND, &opening, RUNS / 100));
    rig_free(rig);
    return EXIT_SUCCESS;
}
