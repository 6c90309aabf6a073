/* What a token may set. */
#include "controller/serve/overrides.h"

#include "tests/unit/controller/support.h"

static const char main_file[] =
    "name: day-${title}\n"
    "vars: {title: a, delay: 5ms, label: b, bound: 1s, tool: 'true', count: '1', port: '80', unit: "
    "c,\n"
    "       peer: ':1', floor: 50%, turns: '2', other: inner.yaml, kind: net.delay,\n"
    "       spared: 1a}\n"
    "probes: {web: {http: 'http://127.0.0.1:${port}/'}}\n"
    "abort: web.success < ${floor}\n"
    "steps:\n"
    "  - {name: '${label}', fault: '${kind}', delay: '${delay}', target: {unit: '${unit}'},\n"
    "     peer: '${peer}', except: '${spared}', for: 5s, expect: 'web.p95 < ${bound}'}\n"
    "  - {run: [sleep, '${count}']}\n"
    "  - {wait: 1s, repeat: '${turns}'}\n"
    "  - {use: '${other}', vars: {program: '${tool}', pause: '${delay}'}}\n";
static const char inner_file[] = "name: inner\nvars: {program: x, pause: 1s}\n"
                                 "steps: [{run: ['${program}']}, {wait: '${pause}'}]\n";

static void a_token_sets_only_amounts_conditions_and_wording(void **state G_GNUC_UNUSED)
{
    static const struct {
        const char *set, *refusal;
    } cases[] = {
        {"delay=1m30s", NULL},  {"delay=0.5s", NULL},      {"label=any text", NULL},
        {"bound=20ms", NULL},   {"tool=true", NULL},       {"tool=false", "'run'"},
        {"count=2", "'run'"},   {"port=81", "'probes'"},   {"unit=d", "'target'"},
        {"peer=:2", "'peer'"},  {"floor=1%", "'abort'"},   {"title=b", "'name'"},
        {"turns=3", "'steps'"}, {"spared=2b", "'except'"},
    };
    g_autoptr(json_t) files = json_pack("{ssss}", "day.yaml", main_file, "inner.yaml", inner_file);
    g_autoptr(Experiment) experiment =
        experiment_load_file(&(LoadOptions){.path = "day.yaml", .files = files}, NULL);
    assert_non_null(experiment);
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GError) error = NULL;
        const char *sets[] = {cases[i].set, NULL};
        assert_true(overrides_check(experiment, sets, true, &error));
        bool allowed = overrides_check(experiment, sets, false, &error);
        if (cases[i].refusal ? allowed || !strstr(error->message, cases[i].refusal) : !allowed)
            fail_msg("%s: %s", cases[i].set, allowed ? "allowed" : error->message);
    }
    static const char *const invalid[] = {"other=/etc/hosts", "delay=soon", "program=x", "kind=x"};
    for (size_t i = 0; i < G_N_ELEMENTS(invalid); i++) {
        g_autoptr(GError) error = NULL;
        assert_false(overrides_check(experiment, (const char *[]){invalid[i], NULL}, true, &error));
        assert_int_equal(error_code(error), ERROR_INVALID);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_token_sets_only_amounts_conditions_and_wording)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
