#include "common/endpoint.h"
#include "common/target.h"
#include "tests/unit/common/support.h"

typedef struct {
    Duration active;
    int64_t times;
} Beat;

typedef struct {
    Ramp delay;
    double chance;
    int side, error_number, signal;
    bool loud;
    GArray *peers, *ports;
    Target target;
    Beat beat, included;
} Settings;

static const Param beat_params[] = {
    {"active", &param_duration, offsetof(Beat, active), .flags = PARAM_REQUIRED},
    {0},
};

static const Param times_params[] = {
    {"times", &param_integer, offsetof(Beat, times), .flags = PARAM_POSITIVE},
    {0},
};

static const char *const sides[] = {"out", "in", NULL};

static const Param table[] = {
    {"delay", &param_duration, offsetof(Settings, delay), .flags = PARAM_RAMP, .maximum = HOUR},
    {"chance", &param_share, offsetof(Settings, chance), .fallback = "100%"},
    {"side", &param_choice, offsetof(Settings, side), .choices = sides},
    {"errno", &param_errno, offsetof(Settings, error_number), .flags = 0},
    {"signal", &param_signal, offsetof(Settings, signal), .flags = 0},
    {"loud", &param_flag, offsetof(Settings, loud), .flags = 0},
    {"peer", &param_peer, offsetof(Settings, peers), .flags = PARAM_LIST},
    {"port", &param_ports, offsetof(Settings, ports), .flags = PARAM_LIST},
    {"target", &param_target, offsetof(Settings, target), .flags = 0},
    {"beat", &param_struct, offsetof(Settings, beat), .table = beat_params},
    {NULL, &param_include, offsetof(Settings, included), .table = times_params},
    {0},
};

/* The settings as understood, or NULL. */
static char *understood(const Node *node, GError **error)
{
    Settings settings = {0};
    char *text =
        params_load(node, table, &settings, error) ? params_summarize(table, &settings) : NULL;
    params_clear(table, &settings);
    params_clear(table, &settings);
    return text;
}

TEST(echoes_what_it_understood)
{
    static const Case cases[] = {
        {"delay: 1234 ms", "delay 1.234s, chance 100%"},
        {"{delay: 10ms..1s, chance: 0%}", "delay 10ms..1s, chance 0%"},
        {"{side: in, loud: yes}", "side in, loud true"},
        {"{errno: enospc, signal: SIGterm}", "errno ENOSPC, signal TERM"},
        {"signal: 9", "signal KILL"},
        {"{beat: {active: 2s}, times: '3'}", "beat active 2s, times 3"},
        {"port: [80, 8000-8100]", "port 80, 8000-8100"},
        {"peer: :9000", "peer :9000"},
        {"peer: [10.1.2.3/8:80-81, 10.0.0.1, 0.0.0.0/0]", "10.0.0.0/8:80-81, 10.0.0.1, 0.0.0.0/0"},
        {"peer: ['[::1]:80', '::1', 'fd00::9/64']", "peer [::1]:80, [::1], [fd00::/64]"},
        {"peer: ['[fd00::]/8:1', '[fd00::/8]:1']", "peer [fd00::/8]:1, [fd00::/8]:1"},
        {"peer: '[::ffff:1.2.3.4]'", "peer 1.2.3.4"},
        {"peer: [Db_1.example.:5432, b\u00fc.example]",
         "peer db_1.example.:5432, xn--b-eha.example"},
        {"target: everything", "target everything"},
        {"target: {everything: true}", "target everything"},
        {"target: {process: nginx, cgroup: /shop//./a/}", "target cgroup shop/a, process nginx"},
        {"target: {pid: [7, 8], args: a+}", "target pid 7, 8, args a+"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GError) error = NULL;
        g_autoptr(Node) node = yaml_parse(cases[i].input);
        g_autofree char *text = understood(node, &error);
        assert_contains(text ? text : error->message, cases[i].expected);
        assert_null(error);
    }
}

TEST(refuses_with_position_and_cause)
{
    static const Case cases[] = {
        {"dealy: 1s", "test.yaml:1:1: unknown key 'dealy'; did you mean 'delay'?"},
        {"zzz: 1s", "expected one of delay, chance"},
        {"{delay:1s}", "needs a space"},
        {"[a]", "a list where a map"},
        {"delay: 300", "test.yaml:1:8: '300' needs a unit"},
        {"delay: 1s..2h", "the most is 1h"},
        {"delay: [1s]", "needs quotes"},
        {"beat: {}", "1:7: missing key 'active'"},
        {"times: 0", "more than zero"},
        {"times: 1.5", "whole"},
        {"times: -1", "negative"},
        {"times: 99999999999999999999", "too large"},
        {"side: ot", "did you mean 'out'?"},
        {"errno: ECONREFUSED", "did you mean 'ECONNREFUSED'?"},
        {"signal: 0", "a signal is"},
        {"loud: maybe", "true or false"},
        {"peer: []", "empty list"},
        {"peer:", "empty list"},
        {"peer: ['']", "expected an address"},
        {"peer: ':'", "not a port"},
        {"peer: 9000", "\":9000\""},
        {"peer: 10.0.0.256", "not an address"},
        {"peer: 127.1", "not an address"},
        {"peer: '0x7f000001'", "not an address"},
        {"peer: 10.0.0.0/33", "prefix length"},
        {"peer: a:70000", "not a port"},
        {"peer: http://a", "URL"},
        {"peer: '::1:80'", "\"[::1]:80\""},
        {"peer: '[::1'", "brackets"},
        {"port: 90-80", "lower end"},
        {"target: {}", "at least one key"},
        {"target:", "at least one key"},
        {"target: nginx", "at least one key"},
        {"target: {everything: false}", "at least one key"},
        {"target: {everything: true, user: a}", "no other key"},
        {"target: {process: }", "expected a value"},
        {"target: {pid: 0}", "more than zero"},
        {"target: {cgroup: a/../b}", "'..'"},
        {"target: {cgroup: /}", "everything"},
        {"target: {cgroup: .}", "everything"},
        {"target: {args: '('}", "1:16: "},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        GError *error = NULL;
        g_autoptr(Node) node = yaml_parse(cases[i].input);
        assert_null(understood(node, &error));
        assert_error(&error, ERROR_INVALID, cases[i].expected);
    }
}

TEST(names_the_key_where_there_is_no_file)
{
    GError *error = NULL;
    g_autoptr(json_t) json = json_pack("{s[ss]}", "port", "80", "x");
    g_autoptr(Node) node = node_from_json(json);
    assert_null(understood(node, &error));
    assert_error(&error, ERROR_INVALID, "port: 'x' is not a port");
}

TEST(shares_a_map_between_tables)
{
    Beat first = {0}, second = {0};
    g_autoptr(Node) node = yaml_parse("{active: 1s, times: 9223372036854775807}");
    const Binding bindings[] = {{beat_params, &first}, {times_params, &second}};
    assert_true(params_load_all(node, bindings, 2, NULL));
    assert_int_equal(first.active, SECOND);
    assert_int_equal(second.times, INT64_MAX);
    g_autoptr(GPtrArray) rows = params_list(table);
    assert_ptr_equal(rows->pdata[rows->len - 1], times_params);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(echoes_what_it_understood),
        cmocka_unit_test(refuses_with_position_and_cause),
        cmocka_unit_test(names_the_key_where_there_is_no_file),
        cmocka_unit_test(shares_a_map_between_tables),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
