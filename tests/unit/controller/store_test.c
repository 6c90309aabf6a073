#include <sys/wait.h>

#include "common/protocol.h"
#include "controller/fleet/record/store.h"
#include "tests/unit/controller/support.h"

enum { RIVALS = 4, ROUNDS = 10 };

/* Refuses afterwards, if it is given a reason. */
static bool count_up(void *reason, json_t *record, GError **error)
{
    json_object_set_new(record, "count", json_integer(message_integer(record, "count") + 1));
    return !reason || raise_error(error, ERROR_REFUSED, "%s", (char *)reason);
}

static int64_t count_of(const char *subject)
{
    g_autoptr(Store) store = file_store_new(subject);
    g_autoptr(json_t) record = store_read(store, NULL);
    assert_non_null(record);
    return message_integer(record, "count");
}

static void no_change_is_lost_between_processes(void **state G_GNUC_UNUSED)
{
    g_autoptr(Store) store = file_store_new("/etc/hosts.yaml");
    for (int i = 0; i < RIVALS; i++)
        if (fork() == 0) {
            for (int round = 0; round < ROUNDS; round++)
                store_change(store, count_up, NULL, NULL);
            _exit(0);
        }
    for (int i = 0; i < RIVALS; i++)
        assert_true(wait(NULL) > 0);
    assert_int_equal(count_of("/etc/../etc//hosts.yaml"), RIVALS * ROUNDS);
    assert_int_equal(count_of(NULL), 0);
}

static void what_a_refusal_has_changed_is_kept(void **state G_GNUC_UNUSED)
{
    g_autoptr(Store) store = file_store_new(NULL);
    g_autoptr(GError) error = NULL;
    assert_false(store_change(store, count_up, "no room", &error));
    assert_contains(error->message, "no room");
    assert_int_equal(count_of(NULL), 1);
}

static void a_damaged_record_is_never_taken_for_an_empty_one(void **state)
{
    static const char *const texts[] = {"",
                                        "{}",
                                        "[]",
                                        "{\"version\": 1, \"hal",
                                        "{\"version\": 1, \"halted\": \"yes\"}",
                                        "{\"version\": 1, \"claims\": {\"a\": 1}}",
                                        "{\"version\": 2}"};
    g_autoptr(Store) store = file_store_new(NULL);
    g_autofree char *path = g_build_filename(*state, "budgets", "here.json", NULL);
    assert_true(store_change(store, count_up, NULL, NULL));
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++) {
        g_autoptr(GError) error = NULL;
        assert_true(g_file_set_contents(path, texts[i], -1, NULL));
        assert_false(store_change(store, count_up, NULL, NULL));
        assert_null(store_read(store, &error));
        assert_contains(error->message, i + 1 < G_N_ELEMENTS(texts) ? path : "a later Squall");
    }
}

#define STORE_CASE(name)                                                                           \
    cmocka_unit_test_setup_teardown(name, state_folder_make, state_folder_remove)

int main(void)
{
    const struct CMUnitTest tests[] = {
        STORE_CASE(no_change_is_lost_between_processes),
        STORE_CASE(what_a_refusal_has_changed_is_kept),
        STORE_CASE(a_damaged_record_is_never_taken_for_an_empty_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
