/* Selectors, and what the model makes of them: steps' hosts, waves and peers. */
#include "common/document.h"
#include "common/text.h"
#include "tests/unit/controller/support.h"

#define HEAD "name: a\nprobes: {web: {http: 'http://127.0.0.1/'}}\nsteady: web.success > 90%\n"
#define CUT "fault: net.partition, target: everything, for: 5s"
#define ZONES 3

/* Hosts h0, h1, ... lie in zones z0 to z2 in turn. Their agents report 10.0.X.Y. */
static Census *fleet_new(unsigned size)
{
    g_autoptr(GString) yaml = g_string_new("hosts:\n");
    for (unsigned i = 0; i < size; i++)
        g_string_append_printf(yaml, "  h%u: {labels: {zone: z%u, role: %s}}\n", i, i % ZONES,
                               i % 2 ? "store" : "web");
    g_autoptr(Node) document = yaml_parse(yaml->str);
    Census *census = census_new(roster_from_node(document, "hosts.yaml", false, NULL));
    PTR_ARRAY_FOREACH (const Host, host, census->roster->hosts) {
        unsigned number = (unsigned)g_ascii_strtoull(host->name + 1, NULL, 10);
        g_autoptr(json_t) status = json_pack(
            "{s[o]}", "addresses", json_sprintf("10.0.%u.%u", number / 256, number % 256));
        census_note(census, host, status, NULL);
    }
    return census;
}

typedef Census TestFleet;
static void fleet_drop(TestFleet *census)
{
    g_autoptr(Roster) roster G_GNUC_UNUSED = (Roster *)census->roster;
    census_free(census);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TestFleet, fleet_drop)

static Host *host_named(const Census *census, const char *name)
{
    return g_hash_table_lookup(census->roster->by_name, name);
}

static GPtrArray *choose(const Census *census, const char *yaml, int64_t seed, GError **error)
{
    g_autoptr(Node) node = yaml_parse(yaml);
    g_autoptr(Selector) selector = selector_load(node, error);
    return selector ? selector_choose(selector, NULL, census, seed, error) : NULL;
}

/* `expected` is all the names, or a part of the refusal. */
static void assert_comes_to(const Census *census, const char *yaml, const char *expected)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(GPtrArray) hosts = choose(census, yaml, 1, &error);
    g_autoptr(GString) names = g_string_new(NULL);
    PTR_ARRAY_FOREACH (const Host, host, hosts)
        text_join(names, " ", host->name);
    if (!error) {
        assert_string_equal(names->str, expected);
        return;
    }
    assert_contains(error->message, expected);
    assert_int_equal(error_code(error), ERROR_REFUSED);
}

static void hosts_are_matched_or_refused(void **state G_GNUC_UNUSED)
{
    static const char *const cases[][2] = {
        {"all", "h0 h1 h2 h3 h4 h5"},
        {"h3", "h3"},
        {"[h4, h1, h4]", "h1 h4"},
        {"{labels: {role: web, zone: [z0, z1]}}", "h0 h4"},
        {"{names: [h0, h1], labels: {role: store}, share: 100%}", "h1"},
        {"{names: [h0, h1, hh2], count: 1}", "no host 'hh2'; did you mean 'h2'?"},
        {"{labels: {rol: web}}", "did you mean 'role'?"},
        {"{labels: {role: [web, stor]}}", "did you mean 'store'?"},
        {"{count: 2, per: zon}", "did you mean 'zone'?"},
        {"{group: rack}", "no label 'rack'"},
        {"{labels: {role: web}, share: 10%}", "10% of the 3 matching hosts is less than one"},
        {"{count: 7}", "only 6 match"},
        {"{names: h0, labels: {role: store}}", "comes to no host"},
    };
    g_autoptr(TestFleet) census = fleet_new(6);
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        assert_comes_to(census, cases[i][0], cases[i][1]);

    census_note(census, host_named(census, "h2"), NULL, "timeout");
    assert_comes_to(census, "{count: 5}", "h0 h1 h3 h4 h5");
    assert_comes_to(census, "{count: 6}", "h2 does not answer");
    assert_comes_to(census, "[h1, h2]", "h2 does not answer");
    assert_comes_to(census, "{labels: {zone: z2}, group: zone}", "h2 does not answer");
}

static void zones_count(const GPtrArray *hosts, unsigned counts[ZONES])
{
    PTR_ARRAY_FOREACH (const Host, host, hosts)
        counts[((const char *)g_hash_table_lookup(host->labels, "zone"))[1] - '0']++;
}

static void assert_within(const GPtrArray *smaller, GPtrArray *larger)
{
    PTR_ARRAY_FOREACH (const Host, host, smaller)
        assert_true(g_ptr_array_find(larger, host, NULL));
}

static void check_quota(const Census *census, unsigned percent, bool spread, int64_t seed)
{
    g_autofree char *yaml =
        g_strdup_printf("{share: %u%%%s}", percent, spread ? ", per: zone" : "");
    g_autoptr(Node) node = yaml_parse(yaml);
    g_autoptr(Selector) selector = selector_load(node, NULL);
    g_autoptr(GPtrArray) hosts = selector_choose(selector, NULL, census, seed, NULL);
    unsigned quota = census->roster->hosts->len * percent / 100;
    assert_int_equal(hosts ? hosts->len : 0, quota);

    g_autoptr(GPtrArray) before = NULL;
    for (unsigned count = 1; hosts && count <= census->roster->hosts->len; count += 1 + count / 3) {
        GPtrArray *wave = selector_choose(selector, &(Quota){.count = count}, census, seed, NULL);
        assert_int_equal(wave->len, MIN(count, quota));
        assert_within(before, wave);
        assert_within(wave, hosts);
        unsigned in[ZONES] = {0};
        zones_count(wave, in);
        if (spread)
            assert_in_range(MAX(in[0], MAX(in[1], in[2])) - MIN(in[0], MIN(in[1], in[2])), 0, 1);
        g_clear_pointer(&before, g_ptr_array_unref);
        before = wave;
    }
}

static void quotas_are_exact_nested_and_repeatable(void **state G_GNUC_UNUSED)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(7);
    for (int round = 0; round < 200; round++) {
        g_autoptr(TestFleet) census = fleet_new((unsigned)g_rand_int_range(random, 1, 101));
        unsigned percent = (unsigned)g_rand_int_range(random, 1, 101);
        check_quota(census, percent, round % 2, g_rand_int(random));
    }
}

static void every_host_and_group_gets_its_turn(void **state G_GNUC_UNUSED)
{
    g_autoptr(TestFleet) census = fleet_new(9);
    unsigned chosen[9] = {0}, groups[ZONES] = {0};
    for (int seed = 0; seed < 900; seed++) {
        g_autoptr(GPtrArray) one = choose(census, "{count: 1}", seed, NULL);
        chosen[((const Host *)one->pdata[0])->index]++;
        g_autoptr(GPtrArray) group = choose(census, "{group: zone}", seed, NULL);
        unsigned in[ZONES] = {0};
        zones_count(group, in);
        zones_count(group, groups);
        assert_int_equal(group->len, 3);
        assert_int_equal(MAX(in[0], MAX(in[1], in[2])), 3);
    }
    for (size_t i = 0; i < G_N_ELEMENTS(chosen); i++)
        assert_in_range(chosen[i], 60, 140);
    for (size_t i = 0; i < ZONES; i++)
        assert_in_range(groups[i], 700, 1100);
}

static void mistakes_are_invalid(void **state G_GNUC_UNUSED)
{
    static const char *const cases[][2] = {
        {HEAD "steps: {" CUT ", hosts: []}", "is empty"},
        {HEAD "steps: {" CUT ", hosts: {}}", "is empty"},
        {HEAD "steps: {" CUT ", hosts: ''}", "is empty"},
        {HEAD "steps: {" CUT ", hosts: {names: []}}", "empty list"},
        {HEAD "steps: {" CUT ", hosts: {labels: {}}}", "at least one"},
        {HEAD "steps: {" CUT ", hosts: {labels: {zone: []}}}", "needs a value"},
        {HEAD "steps: {" CUT ", hosts: {count: 0}}", "more than zero"},
        {HEAD "steps: {" CUT ", hosts: {share: 0%}}", "more than zero"},
        {HEAD "steps: {" CUT ", hosts: {share: 101%}}", "100%"},
        {HEAD "steps: {" CUT ", hosts: {count: 1, share: 5%}}", "not both"},
        {HEAD "steps: {" CUT ", hosts: {group: zone, count: 1}}", "whole group"},
        {HEAD "steps: {" CUT ", hosts: {per: zone}}", "'per' needs"},
        {HEAD "steps: {" CUT ", hosts: others}", "only a fault's 'peer'"},
        {HEAD "steps: {" CUT ", waves: [1, 2]}", "needs 'hosts'"},
        {HEAD "steps: {" CUT ", hosts: all, waves: [3, 10%, 2]}", "wave 3 is smaller"},
        {HEAD "steps: {" CUT ", hosts: {waves: [20%, 10%]}}", "wave 2 is smaller"},
        {HEAD "steps: {" CUT ", hosts: {waves: 1}, waves: 1}", "keep one"},
        {HEAD "hosts: {waves: 1}\nsteps: {parallel: {" CUT "}}", "inside a 'parallel'"},
        {HEAD "steps: {run: 'true', hosts: all, waves: 1}", "only a fault"},
        {HEAD "steps: {wait: 1s, hosts: all}", "no host"},
        {HEAD "hosts: all\nsteps: {run: 'true'}", "its own 'hosts'"},
        {HEAD "steps: {" CUT ", peer: {port: 80}}", "missing key 'hosts'"},
        {HEAD "steps: {" CUT ", peer: {hosts: {waves: 1}}}", "have waves"},
        {HEAD "hosts: all\nsteps: {fault: net.loss, chance: 5%, for: 1s, target: {command: [x]}}",
         "cannot go with 'hosts'"},
        {"name: a\nsteps: {" CUT ", hosts: all, waves: [1, 2]}", "nothing could stop"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GError) error = NULL;
        g_autoptr(Experiment) experiment = experiment_parse(cases[i][0], NULL, &error);
        assert_contains(error ? error->message : cases[i][0], cases[i][1]);
        assert_contains(error ? error->message : NULL, "test.yaml:");
        assert_null(experiment);
    }
}

static const Step *step_at(const GPtrArray *steps, unsigned index)
{
    return steps->pdata[index];
}

static void hosts_are_handed_down(void **state G_GNUC_UNUSED)
{
    g_autoptr(Experiment) experiment = experiment_require(
        "name: a\nhosts: h0\n"
        "probes: {here: {tcp: 'a:1'}, there: {tcp: 'a:1', hosts: h1},\n"
        "         seen: {calls: {target: {process: a}, peer: ':1'}}}\n"
        "steps: [{" CUT "}, {run: x}, {hosts: h2, parallel: [{" CUT "}, {run: x}, {wait: 1s}]}]",
        NULL);
    const GPtrArray *inner = step_at(experiment->steps, 2)->children;
    NamedProbe *const *probes = (NamedProbe *const *)experiment->probes->pdata;
    assert_true(experiment->spreads);
    assert_null(probes[0]->hosts);
    assert_string_equal(probes[1]->hosts->node->text, "h1");
    assert_ptr_equal(probes[2]->hosts, experiment->hosts);
    assert_ptr_equal(step_at(experiment->steps, 0)->hosts, experiment->hosts);
    assert_null(step_at(experiment->steps, 1)->hosts);
    assert_string_equal(step_at(inner, 0)->hosts->node->text, "h2");
    assert_ptr_equal(step_at(inner, 1)->hosts, step_at(inner, 0)->hosts);
    assert_null(step_at(inner, 2)->hosts);
}

static void waves_become_steps_that_never_shrink(void **state G_GNUC_UNUSED)
{
    g_autoptr(Experiment) experiment = experiment_require(
        HEAD "hosts: all\nsteps: [{name: slow, " CUT ", waves: [10%, 2, 20%, 50%]}, {wait: 1s}]",
        NULL);
    g_autoptr(TestFleet) census = fleet_new(8);
    static const unsigned sizes[] = {1, 2, 2, 4};
    for (unsigned i = 0; i < G_N_ELEMENTS(sizes); i++) {
        const Step *step = step_at(experiment->steps, i);
        g_autoptr(GPtrArray) hosts = selector_choose(step->hosts, step->wave, census, 1, NULL);
        assert_int_equal(hosts->len, sizes[i]);
        assert_int_equal(step->widens, i > 0);
        assert_string_equal(((const Condition *)step->expect->pdata[0])->text, "web.success > 90%");
    }
    assert_string_equal(step_at(experiment->steps, 1)->name, "slow (wave 2 of 4)");
    assert_string_equal(step_at(experiment->steps, 4)->name, "step 2");
    assert_int_equal(steps_length(experiment->steps), 21 * SECOND);
}

/* `expected` is part of the first struck host's peers, as JSON, or of the refusal. */
static void assert_peers(const Census *census, const char *keys, const char *expected)
{
    g_autofree char *yaml = g_strconcat("name: a\nsteps: {" CUT ", ", keys, "}", NULL);
    g_autoptr(Experiment) experiment = experiment_require(yaml, NULL);
    const Step *step = step_at(experiment->steps, 0);
    g_autofree char *description = step_describe(step);
    assert_contains(description, "(hosts: ");
    assert_null(strstr(description, "invalid"));

    g_autoptr(GError) error = NULL;
    g_autoptr(GPtrArray) struck = selector_choose(step->hosts, NULL, census, 1, NULL);
    g_autoptr(GPtrArray) specs =
        step_resolve_peers(step, step->fault->json, struck, census, 1, &error);
    if (error) {
        assert_contains(error->message, expected);
        return;
    }
    g_autofree char *peers = json_dumps(json_object_get(specs->pdata[0], "peer"), JSON_COMPACT);
    assert_contains(peers, expected);
    g_autoptr(Node) sent = node_from_json(specs->pdata[0]);
    g_autoptr(FaultSpec) loaded = fault_spec_load(sent, NULL, NULL);
    assert_non_null(loaded);
}

static void peers_are_the_addresses_of_other_hosts(void **state G_GNUC_UNUSED)
{
    g_autoptr(TestFleet) census = fleet_new(3);
    g_autoptr(json_t) status =
        json_pack("{s[sss]}", "addresses", "10.0.0.2", "fd00::2", "10.0.0.0");
    census_note(census, host_named(census, "h2"), status, NULL);
    assert_peers(census, "hosts: [h0, h1], peer: {hosts: others}", "[\"10.0.0.2\",\"[fd00::2]\"]");
    assert_peers(census, "hosts: [h0, h1], peer: {hosts: [h0, h1]}", "[\"10.0.0.1\"]");
    assert_peers(census, "hosts: h0, peer: [':53', {hosts: h2, port: 80}, {hosts: h1}]",
                 "[\":53\",\"10.0.0.2:80\",\"[fd00::2]:80\",\"10.0.0.1\"]");
    assert_peers(census, "hosts: h0, peer: {hosts: h0}", "h0 would have no peer");
    assert_peers(census, "hosts: all, peer: {hosts: others}", "comes to no host");
    census_note(census, host_named(census, "h2"), NULL, "timeout");
    assert_peers(census, "hosts: h0, peer: {hosts: others}", "no address is known for the peer h2");

    g_autoptr(TestFleet) large = fleet_new(5000);
    assert_peers(large, "hosts: {count: 200}, peer: {hosts: {group: zone}}", "\"10.0.19.");
    assert_peers(large, "hosts: h0, peer: {hosts: others}", "4999 addresses");
    assert_peers(large, "hosts: {group: zone}, peer: {hosts: {group: zone}}", "CIDR");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(hosts_are_matched_or_refused),
        cmocka_unit_test(quotas_are_exact_nested_and_repeatable),
        cmocka_unit_test(every_host_and_group_gets_its_turn),
        cmocka_unit_test(mistakes_are_invalid),
        cmocka_unit_test(hosts_are_handed_down),
        cmocka_unit_test(waves_become_steps_that_never_shrink),
        cmocka_unit_test(peers_are_the_addresses_of_other_hosts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
