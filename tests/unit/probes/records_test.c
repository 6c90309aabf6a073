#include "probes/net/records.h"
#include "tests/unit/probes/recorder.h"

/* The question `a.`, and two answers that point back at it: an MX and a TXT of two parts. */
static const unsigned char reply[] = "\0\7\x81\x80\0\1\0\2\0\0\0\0"
                                     "\1a\0\0\xff\0\1"
                                     "\xc0\x0c\0\x0f\0\1\0\0\0\0\0\4\0\5\xc0\x0c"
                                     "\xc0\x0c\0\x10\0\1\0\0\0\0\0\4\1x\1y";
enum { LENGTH = sizeof reply - 1 };

static void test_only_the_type_asked_for_is_read(G_GNUC_UNUSED void **state)
{
    g_autoptr(GPtrArray) mail = records_read(reply, LENGTH, ns_t_mx);
    g_autoptr(GPtrArray) texts = records_read(reply, LENGTH, ns_t_txt);
    g_autoptr(GPtrArray) addresses = records_read(reply, LENGTH, ns_t_a);
    assert_true(mail->len == 1 && texts->len == 1 && addresses->len == 0);
    assert_string_equal(mail->pdata[0], "5 a");
    assert_string_equal(texts->pdata[0], "xy");
}

static void test_a_damaged_reply_is_malformed(G_GNUC_UNUSED void **state)
{
    for (size_t length = 0; length < LENGTH; length++)
        assert_null(records_read(reply, length, ns_t_mx));
    g_autofree unsigned char *overrun = g_memdup2(reply, LENGTH);
    overrun[LENGTH - 2] = 2;
    assert_null(records_read(overrun, LENGTH, ns_t_txt));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_only_the_type_asked_for_is_read),
        cmocka_unit_test(test_a_damaged_reply_is_malformed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
