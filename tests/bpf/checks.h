/* What the tests of the classifier share. A program's tests use one rig, since loading is slow. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <netinet/tcp.h>

#include "rig.h"

#define NEAR4 "192.0.2.1"
#define FAR4 "198.51.100.2"
#define NEAR6 "2001:db8::1"
#define FAR6 "2001:db8:1::2"

typedef enum { IPV4, IPV6, FAMILIES } Family;

int rig_set_up(void **state);
int rig_tear_down(void **state);

/* The program's rig, with no rule. Skips the test if there is none. */
Rig *rig_take(void **state);

/* From the near address to the far one. */
Packet packet_between(Family family, uint8_t protocol, uint16_t near_port, uint16_t far_port);

/* Whether it is dropped. Otherwise it must go on to the next filter, unchanged. */
bool frame_is_struck(const Rig *rig, Way way, Frame frame);
bool packet_is_struck(const Rig *rig, Way way, Packet packet);

/* For an outbound packet, and then for its answer. */
#define assert_flow(rig, packet, struck)                                                           \
    do {                                                                                           \
        assert_int_equal(packet_is_struck(rig, OUTBOUND, packet), struck);                         \
        assert_int_equal(packet_is_struck(rig, INBOUND, packet_reverse(packet)), struck);          \
    } while (false)
#define assert_struck(rig, packet) assert_flow(rig, packet, true)
#define assert_spared(rig, packet) assert_flow(rig, packet, false)
