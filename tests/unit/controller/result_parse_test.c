#include "controller/result.h"
#include "tests/unit/controller/support.h"

static const char spread[] =
    "{'version': 1, 'id': 'i', 'name': 'n', 'verdict': 'failed', 'reason': 'r', 'dry_run': false,"
    " 'seed': 7, 'elapsed': 2.5, 'recovery_time': null, 'command_status': null, 'limits': null,"
    " 'steps': [{'name': 's', 'fault': 'net.delay', 'summary': 'm', 'depth': 1,"
    "   'status': 'interrupted', 'started': 0.5, 'elapsed': 1.25, 'hosts': ['a', 'b'],"
    "   'matched': 5, 'affected': 3, 'plan': {'means': 'x'}, 'details': {'late': 3},"
    "   'notes': ['a: one', 'b: two'], 'by_host': ["
    "     {'host': 'a', 'matched': 2, 'affected': 1, 'plan': {'means': 'x'}, 'details': {'late': "
    "1}},"
    "     {'host': 'b', 'matched': 3, 'affected': 2, 'details': {'late': 2}}]}],"
    " 'rollback': [], 'checks': [{'check': 'p.p95 < 1ms', 'phase': 'step', 'step': 's', 'ok': "
    "false,"
    "   'outcome': 'broken', 'value': 0.25, 'unit': 'seconds', 'text': '250ms', 'samples': 9,"
    "   'note': null, 'pattern': 'retry', 'figures': {'calls': 2}}],"
    " 'left': ['l'], 'warnings': ['w']}";

static void test_a_result_of_many_hosts_is_read_back_whole(G_GNUC_UNUSED void **state)
{
    g_autoptr(json_t) json = json_of(spread);
    g_autoptr(Result) result = result_from_json(json);
    g_autoptr(json_t) again = result_to_json(result);
    g_autofree char *before = json_dumps(json, JSON_SORT_KEYS);
    g_autofree char *after = json_dumps(again, JSON_SORT_KEYS);
    assert_string_equal(after, before);
}

static void test_no_verdict_is_no_pass(G_GNUC_UNUSED void **state)
{
    g_autoptr(json_t) json = json_pack("{ss s[]}", "verdict", "interrupted", "steps");
    assert_null(result_from_json(json));
    assert_null(result_from_json(NULL));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_result_of_many_hosts_is_read_back_whole),
        cmocka_unit_test(test_no_verdict_is_no_pass),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
