#include "lab.h"

static FaultSpec *spec_load(const char *yaml, const Binding *others, GError **error)
{
    g_autoptr(Node) step = yaml_parse(yaml);
    return fault_spec_load(step, others, error);
}

static void mistakes_are_named_with_their_place(G_GNUC_UNUSED void **state)
{
#define KILL "fault: process.kill\ntarget: {pid: 7}\n"
#define PARTITION "fault: net.partition\ntarget: {pid: 7}\n"
    static const char *const cases[][2] = {
        {"fault: process.kil", "test.yaml:1:8: unknown fault 'process.kil'; did you mean"},
        {"fault: [a]", "test.yaml:1:8"},
        {"wait: 1s", "'fault'"},
        {"fault: process.kill", "missing key 'target'"},
        {KILL "sigal: TERM", "did you mean 'signal'"},
        {KILL "signal: STOP", "test.yaml:3:9: SIGSTOP stops a process"},
        {KILL "signal: SIGTSTP", "stops a process"},
        {KILL "count: 0", "test.yaml:3:8"},
        {KILL "count: 0.5", "a share such as 25%"},
        {KILL "count: 101%", "a share such as 25%"},
        {KILL "pulse: {active: 1s, idle: 1s}", "cannot pulse"},
        {PARTITION, "needs 'for'"},
        {PARTITION "for: 0s", "test.yaml:3:6"},
        {PARTITION "for: 1s\npulse: {active: 1s}", "missing key 'idle'"},
        {PARTITION "for: 1s\npulse: {active: 1s, idle: 9ms}", "test.yaml:4:27: each part"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        GError *error = NULL;
        assert_null(spec_load(cases[i][0], NULL, &error));
        assert_error(&error, ERROR_INVALID, cases[i][1]);
    }
}

static void the_json_holds_only_the_faults_keys(G_GNUC_UNUSED void **state)
{
    static const Param step_params[] = {{"settle", &param_duration, .offset = 0}, {0}};
    Duration settle = 0;
    g_autoptr(FaultSpec) spec = spec_load(KILL "settle: 2s\ncount: 50%\nsignal: 15",
                                          &(Binding){step_params, &settle}, NULL);
    assert_int_equal(settle, 2 * SECOND);
    assert_int_equal(json_object_size(spec->json), 4);

    g_autoptr(Node) sent = node_from_json(spec->json);
    g_autoptr(FaultSpec) copy = fault_spec_load(sent, NULL, NULL);
    g_autofree char *text = fault_spec_describe(copy);
    assert_string_equal(text, "process.kill on pid 7: signal TERM, count 50%");
}

static void a_pulse_is_echoed(G_GNUC_UNUSED void **state)
{
    g_autoptr(FaultSpec) spec =
        spec_load(PARTITION "for: 9s\npulse: {active: 10ms, idle: 3s}", NULL, NULL);
    g_autofree char *text = fault_spec_describe(spec);
    assert_contains(text, "pulse 10ms active and 3s idle");
}

static bool is_sweeping(const char *keys)
{
    g_autofree char *yaml = g_strconcat("fault: net.partition\nfor: 1s\n", keys, NULL);
    g_autoptr(FaultSpec) spec = spec_load(yaml, NULL, NULL);
    return fault_spec_is_sweeping(spec);
}

static void only_an_unnarrowed_host_is_sweeping(G_GNUC_UNUSED void **state)
{
    assert_true(is_sweeping("target: everything"));
    assert_false(is_sweeping("target: everything\nport: 80"));
    assert_false(is_sweeping("target: everything\npeer: ':80'"));
    assert_false(is_sweeping("target: {netns: shop}"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(mistakes_are_named_with_their_place),
        cmocka_unit_test(the_json_holds_only_the_faults_keys),
        cmocka_unit_test(a_pulse_is_echoed),
        cmocka_unit_test(only_an_unnarrowed_host_is_sweeping),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
