/* Every target here is the lab's own random name, or a cgroup that the lab made. */
#include <signal.h>

#include "common/protocol.h"
#include "injector/targets/victims.h"
#include "lab.h"

static void fault_discard(Fault *fault)
{
    fault_stop(fault);
    assert_true(fault_revert(fault, NULL));
    fault_free(fault);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Fault, fault_discard)

static Fault *kill_new(Lab *lab, const char *target, const char *keys)
{
    g_autoptr(Node) step =
        yaml_parse(lab_format(lab, "fault: process.kill\ntarget: {%s}\n%s",
                              target ? target : lab_format(lab, "process: %s", lab->name), keys));
    return fault_new(NULL, fault_spec_load(step, NULL, NULL), lab->policies, 42);
}

static json_t *kill_strike(Fault *fault)
{
    assert_true(fault_apply(fault, NULL));
    Instant next;
    assert_int_equal(fault_renew(fault, &next), FAULT_DONE);
    return fault_counters(fault);
}

static void assert_refused(Lab *lab, const char *target, const char *keys, const char *reason)
{
    g_autoptr(Fault) fault = kill_new(lab, target, keys);
    GError *error = NULL;
    assert_null(fault_plan(fault, &error));
    assert_error(&error, ERROR_REFUSED, reason);
    assert_false(fault_prepare(fault, &error));
    assert_error(&error, ERROR_REFUSED, reason);
}

/* A signal that was sent earlier would have ended the child in place of this one. */
static void assert_spared(Lab *lab, pid_t pid)
{
    kill(pid, SIGUSR2);
    assert_int_equal(lab_reap(lab, pid), SIGUSR2);
}

static void the_planned_victims_and_no_others_die(void **state)
{
    Lab *lab = *state;
    for (int i = 0; i < 7; i++)
        lab_spawn(lab, (Child){.name = lab->name});
    g_autoptr(Fault) fault = kill_new(lab, NULL, "count: 50%\nsignal: TERM");
    g_autoptr(json_t) plan = fault_plan(fault, NULL);
    json_t *victims = json_object_get(plan, "victims");
    assert_true(fault_prepare(fault, NULL));
    g_autoptr(json_t) counters = kill_strike(fault);
    assert_int_equal(message_integer(counters, "matched"), 7);
    assert_int_equal(message_integer(counters, "affected"), 3);
    assert_true(
        json_equal(victims, json_object_get(json_object_get(counters, "details"), "victims")));
    for (size_t i = 0; i < 3; i++)
        assert_int_equal(lab_reap(lab, (pid_t)message_integer(json_array_get(victims, i), "pid")),
                         SIGTERM);
    while (lab->children->len)
        assert_spared(lab, g_array_index(lab->children, pid_t, 0));
}

static void a_victim_that_ended_first_is_not_counted(void **state)
{
    Lab *lab = *state;
    pid_t reaped = lab_spawn(lab, (Child){.name = lab->name});
    pid_t zombie = lab_spawn(lab, (Child){.name = lab->name});
    pid_t living = lab_spawn(lab, (Child){.name = lab->name});
    g_autoptr(Fault) fault = kill_new(lab, NULL, "count: all");
    assert_true(fault_prepare(fault, NULL));
    lab_kill(lab, reaped);
    kill(zombie, SIGKILL);
    assert_soon(!child_is_alive(zombie));
    g_autoptr(json_t) counters = kill_strike(fault);
    assert_int_equal(message_integer(counters, "affected"), 1);
    assert_contains(json_string_value(json_array_get(json_object_get(counters, "notes"), 0)),
                    "2 processes ended");
    assert_int_equal(lab_reap(lab, living), SIGKILL);
}

static void counts_that_cannot_be_met_are_refused(void **state)
{
    Lab *lab = *state;
    for (int i = 0; i < 3; i++)
        lab_spawn(lab, (Child){.name = lab->name});
    assert_refused(lab, NULL, "count: 10%", "10% of 3 rounds down to no process");
    assert_refused(lab, NULL, "count: 4", "only 3");
    lab_add_policy(lab, "max_processes: 2");
    assert_refused(lab, NULL, "count: all", "max_processes is 2");
}

static void essential_and_protected_processes_are_spared(void **state)
{
    Lab *lab = *state;
    pid_t sshd = lab_spawn(lab, (Child){.name = "sshd-session"});
    pid_t guarded = lab_spawn(lab, (Child){.name = lab->name});
    pid_t plain = lab_spawn(lab, (Child){.name = "plain"});
    lab_add_policy(lab, lab_format(lab, "protect: %s", lab->name));
    assert_refused(lab, lab_format(lab, "pid: %d", sshd), "", "SSH servers");
    assert_refused(lab, lab_format(lab, "pid: %d", guarded), "", "the lab's policy protects");
    assert_refused(lab, lab_format(lab, "pid: [%d, %d]", sshd, guarded), "",
                   "victims, and the lab's");

    g_autoptr(Fault) fault =
        kill_new(lab, lab_format(lab, "pid: [%d, %d, %d]", sshd, guarded, plain), "count: all");
    g_autoptr(json_t) plan = fault_plan(fault, NULL);
    assert_int_equal(json_array_size(json_object_get(plan, "notes")), 2);
    assert_true(fault_prepare(fault, NULL));
    json_decref(kill_strike(fault));
    assert_int_equal(lab_reap(lab, plain), SIGKILL);
    assert_spared(lab, sshd);
    assert_spared(lab, guarded);
}

static int64_t only_victim(Lab *lab, const char *target)
{
    g_autoptr(Fault) fault = kill_new(lab, target, "");
    g_autoptr(json_t) plan = fault_plan(fault, NULL);
    assert_int_equal(json_array_size(json_object_get(plan, "victims")), 1);
    return message_integer(json_array_get(json_object_get(plan, "victims"), 0), "pid");
}

static void a_unit_loses_its_main_process_unless_narrowed(void **state)
{
    Lab *lab = *state;
    const char *cgroup = lab_cgroup(lab, lab_format(lab, "%s.service", lab->name));
    pid_t first = lab_spawn(lab, (Child){.cgroup = cgroup});
    for (int i = 0; i < 8; i++)
        lab_spawn(lab, (Child){.cgroup = cgroup});
    pid_t worker = lab_spawn(lab, (Child){.name = "worker", .cgroup = cgroup});
    const char *unit = lab_format(lab, "unit: %s", lab->name);
    assert_int_equal(only_victim(lab, unit), first);
    assert_int_equal(only_victim(lab, lab_format(lab, "%s, process: worker", unit)), worker);
    assert_refused(lab, unit, "count: 11", "only 10");
    assert_refused(lab, lab_format(lab, "unit: %s", lab->cgroup), "", "no main process");
    lab_add_policy(lab, lab_format(lab, "protect: {pid: %d}", first));
    assert_refused(lab, unit, "", "the main process");
}

static void a_container_loses_its_init_unless_that_ends_a_protected_process(void **state)
{
    Lab *lab = *state;
    const char *id = lab_format(lab, "%064x", g_random_int());
    const char *cgroup = lab_cgroup(lab, id), *target = lab_format(lab, "container: '%s'", id);
    pid_t init = lab_spawn(lab, (Child){.cgroup = cgroup});
    lab_spawn(lab, (Child){.name = lab->name, .cgroup = cgroup});
    assert_int_equal(only_victim(lab, target), init);
    lab_add_policy(lab, lab_format(lab, "protect: %s", lab->name));
    assert_refused(lab, target, "", "the whole container");
}

static void a_stopped_fault_strikes_no_further_round(void **state)
{
    Lab *lab = *state;
    pid_t first = lab_spawn(lab, (Child){.name = lab->name});
    g_autoptr(Fault) fault = kill_new(lab, NULL, "every: 200ms\nfor: 1m");
    assert_true(fault_prepare(fault, NULL) && fault_apply(fault, NULL));
    assert_int_equal(lab_reap(lab, first), SIGKILL);
    pid_t second = lab_spawn(lab, (Child){.name = lab->name});
    fault_stop(fault);
    g_usleep(250000);
    /* As when the stop comes while the worker is already following. */
    assert_true(fault_spec(fault)->kind->methods->follow(
        fault, lab_select(lab, "process: %s", lab->name), NULL));
    assert_spared(lab, second);
}

static void every_needs_a_length_and_a_sane_interval(G_GNUC_UNUSED void **state)
{
    static const char *const cases[][2] = {{"every: 1s", "'every' needs 'for'"},
                                           {"every: 50ms\nfor: 1s", "at least 200ms"}};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *text =
            g_strconcat("fault: process.kill\ntarget: {process: none}\n", cases[i][0], NULL);
        g_autoptr(Node) step = yaml_parse(text);
        GError *error = NULL;
        assert_null(fault_spec_load(step, NULL, &error));
        assert_error(&error, ERROR_INVALID, cases[i][1]);
    }
}

static void the_draw_is_fair_and_shares_are_exact(G_GNUC_UNUSED void **state)
{
    unsigned hits[100] = {0};
    for (uint64_t seed = 0; seed < 1000; seed++) {
        g_autoptr(GArray) processes = g_array_new(false, false, sizeof(Process));
        for (pid_t pid = 0; pid < 100; pid++)
            g_array_append_vals(processes, &(Process){.pid = pid}, 1);
        assert_true(victims_draw(processes, (VictimCount){COUNT_SHARE, 0.29}, seed << 28, NULL));
        assert_int_equal(processes->len, 29);
        ARRAY_FOREACH (Process, process, processes)
            hits[process->pid]++;
    }
    for (size_t i = 0; i < G_N_ELEMENTS(hits); i++)
        assert_in_range(hits[i], 230, 350);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        lab_test(the_planned_victims_and_no_others_die),
        lab_test(a_victim_that_ended_first_is_not_counted),
        lab_test(counts_that_cannot_be_met_are_refused),
        lab_test(essential_and_protected_processes_are_spared),
        lab_test(a_unit_loses_its_main_process_unless_narrowed),
        lab_test(a_container_loses_its_init_unless_that_ends_a_protected_process),
        lab_test(a_stopped_fault_strikes_no_further_round),
        cmocka_unit_test(every_needs_a_length_and_a_sane_interval),
        cmocka_unit_test(the_draw_is_fair_and_shares_are_exact),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
