#include "common/policy.h"
#include "tests/unit/common/support.h"

/* The defaults, and then `text` as it would reach an agent. */
static GPtrArray *policies_of(const char *text)
{
    g_autoptr(Node) node = parsed(text);
    g_autoptr(Policy) sent = policy_from_node(node, "limits", NULL);
    GPtrArray *policies = policies_new();
    g_ptr_array_add(policies, policy_load(NULL, NULL));
    g_ptr_array_add(policies, policy_from_json(sent->json, NULL));
    return policies;
}

TEST(an_empty_file_is_the_defaults_and_a_missing_one_an_error)
{
    GError *error = NULL;
    g_autoptr(Policy) policy = policy_load("/dev/null", NULL);
    assert_json(params_describe(policy_params, policy),
                "{'max_duration':'15m','max_processes':'10',"
                "'min_free_memory':'5%','min_free_disk':'5%'}");
    assert_null(policy_load("/nonexistent/policy.yaml", &error));
    assert_error(&error, ERROR_INVALID, "cannot read");
    assert_null(policy_from_json(json_null(), &error));
    assert_error(&error, ERROR_INVALID, "map");
}

TEST(one_policy_only_tightens_another)
{
    GError *error = NULL;
    g_autoptr(GPtrArray) policies =
        policies_of("{max_duration: 1h, max_processes: 2, faults: net.*}");
    const Target target = {.everything = true};
    assert_true(policies_admit(policies, "net.loss", &target, 15 * MINUTE, NULL));
    assert_false(policies_admit(policies, "net.loss", &target, 15 * MINUTE + SECOND, &error));
    assert_error(&error, ERROR_REFUSED, "15m1s, but max_duration is 15m in the default policy");
    assert_false(policies_admit(policies, "process.kill", &target, 0, &error));
    assert_error(&error, ERROR_REFUSED, "that limits allows: net.*");
    assert_true(policies_admit_victims(policies, 2, NULL));
    assert_false(policies_admit_victims(policies, 3, &error));
    assert_error(&error, ERROR_REFUSED, "max_processes is 2 in limits");
    assert_json(policies_describe(policies),
                "{'max_duration':'15m','max_processes':'2','faults':'net.*'}");
}

TEST(the_highest_floor_holds)
{
    g_autoptr(GPtrArray) policies = policies_of("{min_free_memory: 0, min_free_disk: 1GiB}");
    Floors floors = policies_floors(policies);
    assert_true(floors.memory.share > 0.049 && floors.disk.share > 0.049);
    assert_int_equal(floors.memory.bytes, 0);
    assert_int_equal(floors.disk.bytes, 1 << 30);

    GError *error = NULL;
    g_autoptr(Node) ramp = parsed("{min_free_disk: 1%..5%}");
    assert_null(policy_from_node(ramp, "limits", &error));
    assert_error(&error, ERROR_INVALID, "cannot ramp");
}

TEST(protects_what_a_target_names)
{
    g_autoptr(GPtrArray) policies = policies_of("protect: [pg, {cgroup: db}, {unit: a, user: b}]");
    assert_false(policies_admit(policies, "k", &(Target){.process = "pg"}, 0, NULL));
    assert_false(policies_admit(policies, "k", &(Target){.cgroup = "db"}, 0, NULL));
    assert_false(policies_admit(policies, "k", &(Target){.cgroup = "db/main"}, 0, NULL));
    assert_true(policies_admit(policies, "k", &(Target){.cgroup = "db2"}, 0, NULL));
    assert_true(policies_admit(policies, "k", &(Target){.unit = "a"}, 0, NULL));
    assert_false(policies_admit(policies, "k", &(Target){.unit = "a", .user = "b"}, 0, NULL));
}

TEST(finds_a_misspelt_fault)
{
    GError *error = NULL;
    g_autoptr(Node) node = parsed("faults: [net.*, net.dealy]");
    g_autoptr(Policy) policy = policy_from_node(node, "limits", NULL);
    assert_false(policy_check_faults(policy, (const char *const[]){"net.delay", NULL}, &error));
    assert_error(&error, ERROR_INVALID, "1:17: 'net.dealy' matches no fault; did you mean");
}

TEST(paths_hold_in_another_directory)
{
    assert_int_equal(chdir("/usr"), 0);
    g_setenv("SQUALL_POLICY", "b.yaml", TRUE);
    assert_string_equal(policy_path("a.yaml"), "/usr/a.yaml");
    assert_string_equal(policy_path(NULL), "/usr/b.yaml");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_empty_file_is_the_defaults_and_a_missing_one_an_error),
        cmocka_unit_test(one_policy_only_tightens_another),
        cmocka_unit_test(the_highest_floor_holds),
        cmocka_unit_test(protects_what_a_target_names),
        cmocka_unit_test(finds_a_misspelt_fault),
        cmocka_unit_test(paths_hold_in_another_directory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
