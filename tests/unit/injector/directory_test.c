#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "injector/discovery/directory.h"

#define RECORD(type) "\0" type "\0\1\0\0\0\0\0"

/* Db.test is an alias of e.test, which has 192.0.2.1. Nobody asked about x.test, with 192.0.2.2. */
static const uint8_t answer[] =
    "\0\1\x81\x80\0\1\0\3\0\0\0\0"
    "\2Db\4test\0\0\1\0\1"
    "\xc0\x0c" RECORD("\5") "\4\1e\xc0\x0f"
                            "\1x\xc0\x0f" RECORD("\1") "\4\xc0\0\2\2"
                                                       "\1e\xc0\x0f" RECORD("\1") "\4\xc0\0\2\1";

#define ADDRESS(last) (&(struct in6_addr){.s6_addr = {[10] = 0xff, 0xff, 192, 0, 2, last}})

static void test_follows_aliases_and_nothing_else(void **state G_GNUC_UNUSED)
{
    g_autoptr(Directory) directory = directory_new();
    directory_take_answer(directory, answer, sizeof answer - 1, 1);
    assert_string_equal(directory_find(directory, ADDRESS(1), 2), "db.test");
    assert_null(directory_find(directory, ADDRESS(2), 2));
}

static void test_prefers_the_name_before_the_dial(void **state G_GNUC_UNUSED)
{
    g_autoptr(Directory) directory = directory_new();
    directory_add(directory, "one", ADDRESS(1), 10);
    directory_add(directory, "two", ADDRESS(1), 20);
    directory_add(directory, "one", ADDRESS(1), 30);
    assert_string_equal(directory_find(directory, ADDRESS(1), 5), "one");
    assert_string_equal(directory_find(directory, ADDRESS(1), 15), "one");
    assert_string_equal(directory_find(directory, ADDRESS(1), 25), "two");
}

static void test_damaged_answers_give_only_plain_names(void **state G_GNUC_UNUSED)
{
    for (size_t at = 0; at < sizeof answer - 1; at++)
        for (int byte = 0; byte <= UINT8_MAX; byte++) {
            g_autoptr(Directory) directory = directory_new();
            g_autofree uint8_t *damaged = g_memdup2(answer, sizeof answer - 1);
            damaged[at] = (uint8_t)byte;
            directory_take_answer(directory, damaged, at, 1);
            directory_take_answer(directory, damaged, sizeof answer - 1, 1);
            const char *name = directory_find(directory, ADDRESS(1), 2);
            assert_true(!name || !name[strspn(name, G_CSET_a_2_z G_CSET_DIGITS ".-_")]);
        }
}

static void test_is_bounded(void **state G_GNUC_UNUSED)
{
    g_autoptr(Directory) directory = directory_new();
    for (uint32_t number = 0; number < DIRECTORY_MAX_ENTRIES; number++)
        directory_add(directory, "many", &(struct in6_addr){.s6_addr32 = {number}}, 1);
    directory_add(directory, "late", ADDRESS(1), 1);
    assert_true(directory_is_full(directory));
    assert_null(directory_find(directory, ADDRESS(1), 2));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_follows_aliases_and_nothing_else),
        cmocka_unit_test(test_prefers_the_name_before_the_dial),
        cmocka_unit_test(test_damaged_answers_give_only_plain_names),
        cmocka_unit_test(test_is_bounded),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
