#include "common/policy.h"
#include "tests/unit/common/support.h"

/* The defaults, and then `text` as it would reach an agent. */
static GPtrArray *policies_of(const char *text)
{
    g_autoptr(Node) node = yaml_parse(text);
    g_autoptr(Policy) sent = policy_from_node(node, "limits", NULL);
    GPtrArray *policies = policies_new();
    g_ptr_array_add(policies, policy_load(NULL, NULL));
    g_ptr_array_add(policies, policy_from_json(sent->json, NULL));
    return policies;
}

static void assert_invalid(const char *text, const char *part)
{
    GError *error = NULL;
    g_autoptr(Node) node = yaml_parse(text);
    assert_null(policy_from_node(node, "limits", &error));
    assert_error(&error, ERROR_INVALID, part);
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

    assert_invalid("{min_free_disk: 1%..5%}", "cannot ramp");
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

TEST(refuses_a_slip_that_would_protect_nothing)
{
    static const Case cases[] = {
        {"protect: postgres, redis", "as a list"},
        {"protect:\n  - postgres\n   - redis", "as a list"},
        {"protect:\n  -postgres", "as a list"},
        {"protect: [\u201cpostgres\u201d]", "typographic"},
        {"protect: [postgres\u00a0]", "no-break"},
        {"protect: [/usr/bin/postgres]", "no folder"},
        {"protect: [postgres*]", "pattern"},
        {"protect: [kubelet.service]", "{unit: kubelet}"},
        {"protect:\n  - unit:kubelet", "{unit: kubelet}"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        assert_invalid(cases[i].input, cases[i].expected);
    g_autoptr(GPtrArray) policies =
        policies_of("protect: [redis-server, Web Content, 'tmux: server', {process: 'a,b'}]");
    assert_false(policies_admit(policies, "k", &(Target){.process = "a,b"}, 0, NULL));
}

TEST(finds_a_misspelt_fault)
{
    GError *error = NULL;
    g_autoptr(Node) node = yaml_parse("faults: [net.*, net.dealy]");
    g_autoptr(Policy) policy = policy_from_node(node, "limits", NULL);
    assert_false(policy_check_faults(policy, (const char *const[]){"net.delay", NULL}, &error));
    assert_error(&error, ERROR_INVALID, "1:17: 'net.dealy' matches no fault; did you mean");
}

TEST(only_the_policy_file_lifts_the_need_for_an_abort_rule)
{
    GError *error = NULL;
    g_autoptr(GPtrArray) lax = policies_of("require_abort: false");
    assert_true(policies_admit_venture(lax, &(Venture){0}, NULL));
    assert_true(policies_admit_venture(lax, &(Venture){.remote = true, .guarded = true}, NULL));
    assert_false(policies_admit_venture(lax, &(Venture){.remote = true}, &error));
    assert_error(&error, ERROR_REFUSED, "needs an abort rule");
    g_ptr_array_remove_index(lax, 0);
    assert_true(policies_admit_venture(lax, &(Venture){.remote = true}, NULL));

    g_autoptr(GPtrArray) strict = policies_of("require_abort: yes");
    assert_false(policies_admit_venture(strict, &(Venture){0}, &error));
    assert_error(&error, ERROR_REFUSED, "require_abort is true in limits");
}

TEST(a_command_must_be_listed_word_for_word)
{
    static const struct {
        const char *line;
        bool allowed;
    } lines[] = {{"ctl restart web", true}, {"ctl restart", false}, {"ctl restart web db", false},
                 {"ctl show", true},        {"ctl show a b", true}, {"ctl", false},
                 {"./ctl show", false}};
    g_autoptr(GPtrArray) policies =
        policies_of("commands: [[ctl, restart, web], [ctl, show, ...]]");
    for (size_t i = 0; i < G_N_ELEMENTS(lines); i++) {
        g_auto(GStrv) argv = g_strsplit(lines[i].line, " ", -1);
        assert_int_equal(policy_admit_command(policies->pdata[1], argv, NULL), lines[i].allowed);
        assert_false(policy_admit_command(policies_file(policies), argv, NULL));
    }
}

TEST(the_keys_of_a_fleet_are_checked_and_shown)
{
    static const Case cases[] = {
        {"commands: [reboot, --dry-run]", "a list of words"},
        {"commands: [[...]]", "follow a program"},
        {"commands: [[a, ..., b]]", "must be last"},
        {"max_hosts: 0", "zero"},
        {"max_share: 0%", "zero"},
        {"min_healthy: 120%", "100%"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        assert_invalid(cases[i].input, cases[i].expected);
    g_autoptr(GPtrArray) policies = policies_of(
        "{max_hosts: 2, max_share: 25%, min_healthy: 3, group_by: zo\u0302ne, cooldown: 1m, "
        "blackout: [Sat UTC, Sun UTC], require_abort: true, commands: [[ls]]}");
    assert_json(
        policies_describe(policies),
        "{'max_duration':'15m','max_processes':'10','max_hosts':'2','cooldown':'1m',"
        "'require_abort':'true','max_share':'25% per z\u00f4ne','min_healthy':'3 per z\u00f4ne',"
        "'blackout':'Sat UTC, Sun UTC','group_by':'z\u00f4ne'}");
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
        cmocka_unit_test(refuses_a_slip_that_would_protect_nothing),
        cmocka_unit_test(finds_a_misspelt_fault),
        cmocka_unit_test(only_the_policy_file_lifts_the_need_for_an_abort_rule),
        cmocka_unit_test(a_command_must_be_listed_word_for_word),
        cmocka_unit_test(the_keys_of_a_fleet_are_checked_and_shown),
        cmocka_unit_test(paths_hold_in_another_directory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
