#include "common/bus/envelope.h"
#include "common/bus/inbox.h"
#include "tests/unit/checks.h"

static void a_flood_neither_delays_nor_displaces_others(void **state G_GNUC_UNUSED)
{
    g_autoptr(GBytes) data = g_bytes_new_take(g_malloc0(ENVELOPE_MAX_BODY), ENVELOPE_MAX_BODY);
    Inbox *inbox = inbox_new();
    enum { LOUD_HOSTS = 20, EACH = 500 };
    for (int i = 0; i < LOUD_HOSTS * EACH; i++) {
        g_autofree char *subject = g_strdup_printf("squall.from.loud%d.1.%d", i / EACH, i);
        inbox_put(inbox, letter_new(subject, NULL, g_bytes_ref(data)));
    }
    inbox_put(inbox, letter_new("squall.from.quiet.1.1", NULL, g_bytes_ref(data)));
    size_t taken = 0, place = 0;
    for (Letter *letter; (letter = inbox_take(inbox)); letter_free(letter), taken++)
        if (strstr(letter->subject, "quiet"))
            place = taken;
    assert_int_equal(place, LOUD_HOSTS);
    assert_in_range(taken, LOUD_HOSTS, INBOX_BYTES / ENVELOPE_MAX_BODY + LOUD_HOSTS + 1);
    inbox_free(inbox);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_flood_neither_delays_nor_displaces_others)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
