#include <sys/stat.h>
#include <sys/wait.h>

#include "tests/unit/agent/rig.h"

RIG_TEST(a_kill_goes_from_plan_to_revert)
{
    pid_t victim = rig_start_bystander();
    assert_string_equal(rig_start_on_demand(rig), "");
    Caller *caller = rig_connect(rig);
    g_autofree char *plan = g_strdup_printf(
        "{'fault': 1, 'spec': {'fault': 'process.kill', 'target': {'pid': %d}}}", victim);
    /* Without waiting for any of the answers. */
    caller_send(caller, "hello", "{'protocol': 1}");
    caller_send(caller, "open", "{'run': 'r1'}");
    int planned = caller_send(caller, "plan", plan);
    caller_ask(caller, "prepare", "{'fault': 1}");
    assert_member(caller_reply(caller, planned), "plan", "'name':'sleep'");
    assert_int_equal(waitpid(victim, NULL, WNOHANG), 0);

    caller_ask(caller, "apply", "{'fault': 1}");
    assert_int_equal(rig_reap(rig, victim), SIGKILL);
    assert_member(caller_await(caller, "reverted"), "counters", "'affected':1");
    assert_in_range(caller_order(caller, "stopped"), 0, caller_order(caller, "reverted"));
    assert_member(caller_ask(caller, "close", "{}"), "left", "[]");
    assert_int_equal(rig_calls(rig, "rest"), 1);

    caller_hang_up(caller);
    assert_int_equal(rig_reap(rig, rig->agent), 0);
    assert_false(rig_has_children());
    assert_false(rig_has(rig, "agent.sock"));
}

RIG_TEST(bad_requests_are_turned_down)
{
    rig_start_standing(rig);
    Caller *caller = rig_connect(rig);
    caller_be_denied(caller, "status", "{}", "invalid", "hello");
    caller_be_denied(caller, "hello", "{'protocol': 2}", "refused", "protocol 1");
    caller_ask(caller, "hello", "{'protocol': 1}");
    caller_be_denied(caller, "dance", "{}", "invalid", "unknown request");
    caller_be_denied(caller, "close", "{}", "invalid", "no run is open");
    caller_be_denied(caller, "open", "{'run': '../x'}", "invalid", "id");
    caller_be_denied(caller, "settle", "{'run': '../halt'}", "invalid", "id");
    caller_be_denied(caller, "open", "{'run': 'a', 'policies': 1}", "invalid", "policies");
    caller_be_denied(caller, "open", "{'run': 'a', 'policies': [1]}", "invalid", "map");
    caller_ask(caller, "open", "{'run': 'a'}");
    caller_be_denied(caller, "open", "{'run': 'b'}", "invalid", "one run");
    caller_be_denied(rig_greet(rig), "open", "{'run': 'a'}", "refused", "already open");
    caller_be_denied(caller, "plan", "{'fault': '1', 'spec': {}}", "invalid", "integer");
    caller_be_denied(caller, "plan", "{'fault': 1, 'spec': {}}", "invalid", "fault");
    caller_be_denied(caller, "apply", "{'fault': 1}", "invalid", "no such fault");
    caller_be_denied(caller, "owe", "{'rollback': [1]}", "invalid", "rollback");
    caller_plan(caller, 1, "a", "1m");
    caller_be_denied(caller, "apply", "{'fault': 1}", "invalid", "prepared");
    caller_send(caller, "status", "{'id': null}");
    RIG_AWAIT(rig, caller_is_cut_off(caller));
    assert_int_equal(rig_calls(rig, "apply"), 0);
}

RIG_TEST(the_hosts_policy_is_read_for_each_run_and_can_only_be_tightened)
{
    rig_start_standing(rig);
    caller_plan(rig_open(rig, "before"), 1, "a", "1m");
    rig_write(rig, "policy.yaml", "max_duration: 1s");
    Caller *caller = rig_greet(rig);
    const json_t *opened = caller_ask(
        caller, "open",
        "{'run': 'after', 'policies': [{'limits': {'max_duration': '1h', 'max_processes': 1}}]}");
    assert_member(opened, "limits", "{'max_duration':'1s','max_processes':'1'}");
    g_autofree char *many = g_strdup_printf(
        "{'fault': 1, 'spec': {'fault': 'process.kill', 'count': 2, 'target': {'pid': [%d, %d]}}}",
        rig_start_bystander(), rig_start_bystander());
    caller_be_denied(caller, "plan", many, "refused", "max_processes");
    caller_be_denied(caller, "prepare", "{'fault': 1}", "refused", "ended");

    rig_write(rig, "policy.yaml", "faults: proces.kill");
    caller_be_denied(rig_greet(rig), "open", "{'run': 'x'}", "invalid", "policy.yaml:1:9");
}

RIG_TEST(stop_ends_one_run_by_a_prefix_of_its_id)
{
    rig_start_standing(rig);
    Caller *first = rig_open(rig, "run-17"), *second = rig_open(rig, "run-28");
    Caller *user = rig_greet(rig);
    caller_inject(first, 1, "a", "1m");
    caller_inject(second, 1, "b", "1m");
    const json_t *status = caller_ask(user, "status", "{}");
    assert_member(status, "runs", "'phase':'steps'");
    assert_member(status, "runs", "'matched':2,'affected':1");
    assert_member(status, "left", "[]");
    caller_be_denied(user, "stop", "{'run': 'run'}", "refused", "several");
    caller_be_denied(user, "stop", "{'run': 'x'}", "refused", "no run");
    assert_member(caller_ask(user, "stop", "{'run': 'run-1'}"), "left", "[]");
    assert_true(!rig_has(rig, "a") && rig_has(rig, "b"));
    assert_member(caller_await(first, "abort"), "reason", "squall stop");
    assert_member(caller_ask(user, "status", "{}"), "left", "[]");
    assert_int_equal(caller_order(second, "abort"), -1);
}

RIG_TEST(a_halt_outlasts_the_agent)
{
    rig_start_standing(rig);
    caller_inject(rig_open(rig, "r1"), 1, "a", "1m");
    assert_member(caller_ask(rig_greet(rig), "halt", "{}"), "stopped", "['r1']");
    assert_false(rig_has(rig, "a"));
    kill(rig->agent, SIGKILL);
    rig_reap(rig, rig->agent);

    assert_string_equal(rig_start_on_demand(rig), "");
    Caller *caller = rig_greet(rig);
    caller_be_denied(caller, "open", "{'run': 'r2'}", "refused", "halted");
    caller_ask(caller, "resume", "{}");
    caller_ask(caller, "open", "{'run': 'r2'}");
}

RIG_TEST(a_halt_that_cannot_be_stored_holds_all_the_same)
{
    rig_start_on_demand(rig);
    Caller *caller = rig_open(rig, "r1");
    caller_inject(caller, 1, "a", "1m");
    g_autofree char *obstacle = g_build_filename(rig->directory, "halt.json", NULL);
    assert_int_equal(mkdir(obstacle, 0700), 0);
    caller_be_denied(caller, "halt", "{}", "failed", "could not be stored");
    assert_false(rig_has(rig, "a"));
    caller_hang_up(caller);
    rig_write(rig, "halt.json", NULL);
    rig_sleep(rig, 200 * MILLISECOND);
    caller_be_denied(rig_greet(rig), "open", "{'run': 'r2'}", "refused", "halted");
}

RIG_TEST(a_rollback_is_owed_once_its_run_is_gone)
{
    rig_start_on_demand(rig);
    Caller *caller = rig_open(rig, "r1");
    caller_ask(caller, "owe", "{'rollback': ['run tidy']}");
    assert_int_equal(json_array_size(json_object_get(caller_ask(caller, "status", "{}"), "owed")),
                     0);
    caller_hang_up(caller);
    rig_reap(rig, rig->agent);
    rig_write(rig, "owed/torn.json", "{");

    rig_start_on_demand(rig);
    caller = rig_greet(rig);
    const json_t *status = caller_ask(caller, "status", "{}");
    assert_member(status, "owed", "{'run':'r1','name':'trial','rollback':['run tidy']}");
    assert_member(status, "owed", "cannot be read");
    assert_member(caller_ask(caller, "settle", "{'run': 'r1'}"), "settled", "true");
    caller_ask(caller, "settle", "{'run': 'torn'}");
    assert_member(caller_ask(caller, "status", "{}"), "owed", "[]");
    assert_false(rig_has(rig, "owed/r1.json"));
}

RIG_TEST(a_failed_revert_is_left_until_it_is_recovered)
{
    rig_start_standing(rig);
    Caller *unlucky = rig_open(rig, "r1"), *other = rig_open(rig, "r2");
    caller_inject(unlucky, 1, "stuck", "1m");
    caller_inject(other, 1, "live", "1m");
    rig_write(rig, "fail-revert", "");
    assert_member(caller_ask(unlucky, "close", "{}"), "left", "['revert failed']");
    assert_member(caller_await(unlucky, "reverted"), "error", "revert failed");
    assert_member(caller_ask(other, "status", "{}"), "left", "['revert failed']");
    rig_write(rig, "fail-revert", NULL);
    caller_be_denied(other, "recover", "{}", "refused", "cannot recover yet");
    assert_true(rig_has(rig, "live"));

    assert_member(caller_ask(other, "close", "{}"), "left", "[]");
    assert_member(caller_ask(other, "status", "{}"), "left", "['stuck']");
    const json_t *recovered = caller_ask(other, "recover", "{}");
    assert_member(recovered, "undone", "['stuck']");
    assert_member(recovered, "left", "[]");
    assert_false(rig_has(rig, "stuck"));
    assert_int_equal(rig_calls(rig, "warm"), 1);
    assert_int_equal(rig_calls(rig, "rest"), 0);
}

RIG_TEST(one_agent_serves_a_folder)
{
    rig_start_on_demand(rig);
    pid_t first = rig->agent;
    assert_string_equal(rig_start_on_demand(rig), "");
    assert_int_equal(rig_reap(rig, rig->agent), 0);
    assert_non_null(strstr(rig_start_in_vain(rig), "started on demand"));
    /* No client ever comes. */
    assert_int_equal(rig_reap(rig, first), 0);
    assert_false(rig_has_children());
}

RIG_TEST(a_shared_folder_is_refused)
{
    assert_int_equal(chmod(rig->directory, 01770), 0);
    assert_non_null(strstr(rig_start_on_demand(rig), "shared with other users"));
    assert_false(rig_has(rig, "agent.sock"));
}

int main(int count G_GNUC_UNUSED, char **arguments)
{
    rig_take_role(arguments);
    const struct CMUnitTest tests[] = {
        RIG_CASE(a_kill_goes_from_plan_to_revert),
        RIG_CASE(bad_requests_are_turned_down),
        RIG_CASE(the_hosts_policy_is_read_for_each_run_and_can_only_be_tightened),
        RIG_CASE(stop_ends_one_run_by_a_prefix_of_its_id),
        RIG_CASE(a_halt_outlasts_the_agent),
        RIG_CASE(a_halt_that_cannot_be_stored_holds_all_the_same),
        RIG_CASE(a_rollback_is_owed_once_its_run_is_gone),
        RIG_CASE(a_failed_revert_is_left_until_it_is_recovered),
        RIG_CASE(one_agent_serves_a_folder),
        RIG_CASE(a_shared_folder_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
