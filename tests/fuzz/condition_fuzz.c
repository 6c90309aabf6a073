/* The first byte says whether the rest is a steady state, an abort rule or a step's check. */
#include <math.h>

#include "common/document.h"
#include "controller/model/model.h"
#include "tests/fuzz/fuzz.h"

static const char scene[] = "name: n\n"
                            "probes:\n"
                            "  web: {http: 'http://127.0.0.1/', rate: 100/s}\n"
                            "  rare: {tcp: '127.0.0.1:1', rate: 1/h}\n"
                            "  far: {http: 'http://127.0.0.1/', hosts: all}\n"
                            "  out: {calls: {target: {cgroup: shop}, peer: ':80'}}\n"
                            "  depth: {metrics: 'http://127.0.0.1/', query: depth}\n"
                            "steps: {fault: net.partition, target: {cgroup: shop}, for: 9s}\n";

static void check_condition(const Condition *condition)
{
    g_assert_true(isfinite(condition->value) && condition->window >= 0);
    g_assert_true(condition->metric != METRIC_PERCENTILE ||
                  (condition->quantile > 0 && condition->quantile <= 1));
    g_autofree char *metric = condition_metric_name(condition);
    g_assert_true(*metric && *condition_operator_name(condition));
    g_assert_cmpint(condition_abort_window(condition), >=, 0);
    g_assert_cmpint(condition_test_window(condition), >=, 0);
    condition_samples_needed(condition, condition->value);
    condition_contrast_samples(condition);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const places[] = {"steady", "abort", "expect"};
    Input input = {(const char *)data, size};
    const char *place = places[input_take_byte(&input) % G_N_ELEMENTS(places)];
    g_autofree char *text = g_utf8_make_valid(input.at, (gssize)input.length);
    g_autoptr(Node) document = document_parse("scene.yaml", scene, strlen(scene), NULL);
    if (size > 0)
        node_set(g_str_equal(place, "expect") ? node_get(document, "steps") : document, place,
                 node_new_scalar(text));
    g_autoptr(GError) error = NULL;
    g_autoptr(Experiment) experiment = experiment_load(document, NULL, &error);
    check_outcome(experiment, error);
    /* libFuzzer begins with no input, which shows that the scene is not what is refused. */
    if (size == 0)
        g_assert_no_error(error);
    PTR_ARRAY_FOREACH (const Condition, condition, experiment ? experiment->conditions : NULL)
        check_condition(condition);
    return 0;
}
