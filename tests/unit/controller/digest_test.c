#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "common/protocol.h"
#include "controller/fleet/orders/digest.h"

static GPtrArray *answers_new(void)
{
    return g_ptr_array_new_with_free_func((GDestroyNotify)answer_free);
}

/* With no `reply`, the host is silent. */
static void answers_add(GPtrArray *answers, const char *name, const char *reply)
{
    Answer answer = {.name = name, .reply = reply ? json_loads(reply, 0, NULL) : NULL};
    if (!reply)
        answer.error = g_error_new(SQUALL_ERROR, ERROR_FAILED, "silent");
    g_ptr_array_add(answers, g_memdup2(&answer, sizeof answer));
}

static void test_a_prefix_must_fit_one_run_of_the_whole_fleet(G_GNUC_UNUSED void **state)
{
    g_autoptr(GPtrArray) answers = answers_new();
    answers_add(answers, "a", "{\"runs\": [{\"run\": \"r-10\"}]}");
    answers_add(answers, "b", NULL);
    answers_add(answers, "c", "{\"runs\": [{\"run\": \"r-10\"}, {\"run\": \"r-20\"}]}");
    answers_add(answers, "d", "{\"runs\": [{\"run\": \"r-2\"}]}");
    const char *const cases[][2] = {{"r-1", "r-10"}, {"r-2", "r-2"}, {"r-"}, {"x"}, {""}};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *run = answers_find_run(answers, cases[i][0], NULL);
        assert_int_equal(g_strcmp0(run, cases[i][1]), 0);
    }
}

static void test_a_large_halt_lists_each_run_once_and_each_silent_host(G_GNUC_UNUSED void **state)
{
    g_autoptr(GPtrArray) answers = answers_new();
    answers_add(answers, "stuck", "{\"left\": [\"a qdisc\"]}");
    for (int i = 0; i < 5000; i++)
        answers_add(answers, "web", i % 2 ? "{\"stopped\": [\"r1\", \"r2\"]}" : NULL);
    g_autoptr(json_t) digest = digest_new(answers);
    digest_add_halt(digest, answers);
    assert_int_equal(message_integer(digest, "answered"), 2501);
    assert_int_equal(json_array_size(json_object_get(digest, "unanswered")), 2500);
    assert_int_equal(json_array_size(json_object_get(digest, "stopped")), 2);
    assert_string_equal(json_string_value(json_array_get(json_object_get(digest, "left"), 0)),
                        "stuck: a qdisc");
}

static void test_replies_of_any_shape_are_harmless(G_GNUC_UNUSED void **state)
{
    g_autoptr(GPtrArray) answers = answers_new();
    answers_add(answers, "a", "{\"runs\": 1, \"left\": {}, \"owed\": \"x\", \"stopped\": null}");
    answers_add(answers, "b",
                "{\"runs\": [1, {\"faults\": [2]}], \"left\": [3], \"owed\": [[]], \"stopped\": "
                "[4], \"faults\": 5}");
    g_autoptr(json_t) digest = digest_new(answers);
    digest_add_status(digest, answers);
    digest_add_halt(digest, answers);
    digest_add_recover(digest, answers);
    digest_add_doctor(digest, answers);
    assert_int_equal(json_array_size(json_object_get(digest, "stopped")), 0);
    assert_int_equal(json_array_size(json_object_get(digest, "left")), 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_prefix_must_fit_one_run_of_the_whole_fleet),
        cmocka_unit_test(test_a_large_halt_lists_each_run_once_and_each_silent_host),
        cmocka_unit_test(test_replies_of_any_shape_are_harmless),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
