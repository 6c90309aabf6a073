#include "lab.h"

#include <arpa/inet.h>

#include "injector/net/segment.h"

#define NO_ADDRESSES "000000000000000000000000"

/* Ports, sequence and acknowledgement numbers, length and flags, and window. */
#define TCP_START                                                                                  \
    "9c4001bb"                                                                                     \
    "fedcba98"                                                                                     \
    "01020304"                                                                                     \
    "5014"                                                                                         \
    "0000"

static Terminal end_parse(const char *address, uint16_t port)
{
    Terminal end = {.port = htons(port)};
    assert_int_equal(inet_pton(AF_INET6, address, &end.address), 1);
    return end;
}

static void assert_segment(const char *from, const char *to, const char *expected)
{
    const uint32_t numbers[] = {htonl(0xfedcba98), htonl(0x01020304)};
    Segment segment = segment_build(end_parse(from, 40000), end_parse(to, 443), numbers);
    g_autoptr(GString) text = g_string_new(NULL);
    for (size_t index = 0; index < segment.length; index++)
        g_string_append_printf(text, "%02x", segment.bytes[index]);
    assert_string_equal(text->str, expected);
    assert_memory_equal(segment.bytes + segment.numbers, numbers, sizeof numbers);
}

static void mapped_addresses_give_an_ipv4_reset(G_GNUC_UNUSED void **state)
{
    assert_segment("::ffff:192.0.2.1", "::ffff:198.51.100.7",
                   NO_ADDRESSES "0800"
                                "450000280000000040068e94"
                                "c0000201c6336407" TCP_START "681d0000");
}

static void other_addresses_give_an_ipv6_reset(G_GNUC_UNUSED void **state)
{
    assert_segment("2001:db8::1", "2001:db8:ffff::7",
                   NO_ADDRESSES "86dd"
                                "6000000000140640"
                                "20010db8000000000000000000000001"
                                "20010db8ffff00000000000000000007" TCP_START "f8df0000");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(mapped_addresses_give_an_ipv4_reset),
        cmocka_unit_test(other_addresses_give_an_ipv6_reset),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
