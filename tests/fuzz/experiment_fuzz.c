/* After a first byte of `p` comes a policy, after `i` an inventory, and after any other an
 * experiment. A form feed may follow that, and then other.yaml, which is all that it can `use`. */
#include "common/document.h"
#include "common/protocol.h"
#include "controller/model/model.h"
#include "controller/schedule/timetable.h"
#include "tests/fuzz/fuzz.h"

static void check_format_reads_back(const Node *document)
{
    g_autoptr(json_t) before = node_to_json(document);
    g_autofree char *text = document_format(before);
    g_autoptr(GError) error = NULL;
    g_autoptr(Node) again = document_parse_large("again.yaml", text, strlen(text), &error);
    g_assert_no_error(error);
    g_autoptr(json_t) after = node_to_json(again);
    g_assert_true(json_equal(before, after));
}

/* An agent must take the policy that its controller took, and read the same limits in it. */
static void try_policy(const Node *document)
{
    g_autoptr(GError) error = NULL;
    Policy *policy = policy_from_node(document, "policy.yaml", &error);
    check_outcome(policy, error);
    if (!policy)
        return;
    g_autoptr(GPtrArray) ours = policies_new();
    g_autoptr(GPtrArray) theirs = policies_new();
    g_ptr_array_add(ours, policy);
    g_ptr_array_add(theirs, policy_from_json(policy->json, &error));
    g_assert_no_error(error);
    g_autoptr(json_t) sent = policies_describe(ours);
    g_autoptr(json_t) received = policies_describe(theirs);
    g_assert_true(json_equal(sent, received));
    policy_check_kinds(policy, NULL);
    bool admitted = policies_admit_time(ours, SOME_DAY, HOUR, &error);
    check_outcome(admitted, error);
    g_assert_true(policies_admit_time(theirs, SOME_DAY, HOUR, NULL) == admitted);
}

static void try_roster(const Node *document, bool inventory)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(Roster) roster = roster_from_node(document, "hosts.yaml", inventory, &error);
    check_outcome(roster, error);
    PTR_ARRAY_FOREACH (const Host, host, roster ? roster->hosts : NULL) {
        g_assert_true(host_name_check(host->name, NULL));
        g_assert_true(g_hash_table_lookup(roster->by_name, host->name) == host);
    }
}

static void steps_describe(const GPtrArray *steps)
{
    PTR_ARRAY_FOREACH (const Step, step, steps) {
        g_autofree char *summary = step_describe(step);
        g_assert_true(g_utf8_validate(summary, -1, NULL));
        steps_describe(step->children);
    }
}

static void check_hosts(const Experiment *experiment)
{
    static const char hosts[] = "hosts:\n"
                                "  a: {ssh: a, labels: {role: web, zone: a}}\n"
                                "  b: {ssh: b, labels: {role: web, zone: b}}\n"
                                "  c: {ssh: c, labels: {role: db}, addresses: 10.0.0.3}\n";
    g_autoptr(Node) document = document_parse("hosts.yaml", hosts, strlen(hosts), NULL);
    g_autoptr(Roster) roster = roster_from_node(document, "hosts.yaml", true, NULL);
    g_autoptr(GError) error = NULL;
    bool fits = experiment_vet_hosts(experiment, roster, &error);
    check_outcome(fits, error);
}

static void try_experiment(const Node *document, Input other)
{
    g_autofree char *text = input_text(other);
    g_autoptr(json_t) files = json_pack("{so}", "other.yaml", json_text(text));
    g_autoptr(GError) error = NULL;
    g_autoptr(Experiment) experiment =
        experiment_load(document, &(LoadOptions){.path = "main.yaml", .files = files}, &error);
    check_outcome(experiment, error);
    if (!experiment)
        return;
    steps_describe(experiment->steps);
    steps_describe(experiment->rollback);
    g_assert_cmpint(steps_length(experiment->steps), >=, 0);
    if (experiment_has_hosts(experiment))
        check_hosts(experiment);
    if (experiment->schedule)
        g_assert_cmpint(timetable_next(experiment->schedule, "name", SOME_DAY), >, SOME_DAY);
    g_autoptr(Experiment) again = experiment_load_file(
        &(LoadOptions){.path = "main.yaml", .files = experiment_files(experiment)}, &error);
    g_assert_no_error(error);
    g_assert_cmpuint(again->step_count, ==, experiment->step_count);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    Input input = {(const char *)data, size};
    uint8_t sort = input_take_byte(&input);
    Input text = input_take_until(&input, "\f");
    g_autoptr(GError) error = NULL;
    g_autoptr(Node) document = document_parse("main.yaml", text.at, text.length, &error);
    check_outcome(document, error);
    if (!document)
        return 0;
    if (sort == 'p') {
        check_format_reads_back(document);
        try_policy(document);
    } else if (sort == 'i') {
        try_roster(document, true);
        try_roster(document, false);
    } else {
        try_experiment(document, input);
    }
    return 0;
}
