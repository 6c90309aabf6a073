/* A fault cannot outlive its owner. */
#include "tests/unit/agent/rig.h"

/* A standing agent, and a run with one active fault, whose marker is `a`. */
static Caller *rig_inject(Rig *rig, const char *lasts)
{
    rig_start_standing(rig);
    Caller *caller = rig_open(rig, "r1");
    caller_inject(caller, 1, "a", lasts);
    return caller;
}

static void assert_aborted(Rig *rig, Caller *caller, const char *reason)
{
    assert_member(caller_await(caller, "abort"), "reason", reason);
    caller_await(caller, "reverted");
    assert_true(caller_order(caller, "abort") < caller_order(caller, "stopped"));
    assert_int_equal(rig_calls(rig, "stop"), 1);
    assert_false(rig_has(rig, "a"));
}

RIG_TEST(a_fault_is_renewed_until_its_time_is_over)
{
    Instant start = clock_now();
    Caller *caller = rig_inject(rig, "1.5s");
    caller_await(caller, "reverted");
    assert_true(clock_now() - start >= 1500 * MILLISECOND);
    assert_int_equal(caller_order(caller, "abort"), -1);
    assert_true(caller_order(caller, "heartbeat") >= 0 && caller_order(caller, "counters") >= 0);
    assert_in_range(rig_calls(rig, "follow"), 2, 15);
    assert_false(rig_has(rig, "a"));
}

RIG_TEST(a_closed_connection_ends_the_faults)
{
    caller_hang_up(rig_inject(rig, "1m"));
    RIG_AWAIT(rig, !rig_has(rig, "a"));
    assert_int_equal(rig_calls(rig, "stop"), 1);
}

RIG_TEST(a_silent_controller_loses_its_faults_for_good)
{
    Caller *caller = rig_inject(rig, "1m");
    caller_set_beating(caller, false);
    Instant last_word = clock_now();
    caller_plan(caller, 2, "b", "1m");
    assert_aborted(rig, caller, "heard nothing");
    assert_true(clock_now() - last_word >= HEARTBEAT_TIMEOUT);
    caller_be_denied(caller, "prepare", "{'fault': 2}", "refused", "heard nothing");
    assert_int_equal(rig_calls(rig, "prepare"), 1);
}

RIG_TEST(a_busy_worker_delays_no_end)
{
    Caller *caller = rig_inject(rig, "1m");
    caller_plan(caller, 2, "b", "1m");
    rig_write(rig, "hold-prepare", "");
    int preparing = caller_send(caller, "prepare", "{'fault': 2}");
    RIG_AWAIT(rig, rig_has(rig, "b"));
    caller_ask(caller, "end", "{}");
    assert_int_equal(rig_calls(rig, "stop"), 1);
    assert_int_equal(caller_order(caller, "reverted"), -1);

    rig_write(rig, "hold-prepare", NULL);
    assert_member(caller_reply(caller, preparing), "error", "refused");
    caller_be_denied(caller, "apply", "{'fault': 2}", "refused", "ended");
    caller_ask(caller, "close", "{}");
    assert_false(rig_has(rig, "a") || rig_has(rig, "b"));
}

RIG_TEST(a_failed_prepare_or_apply_is_reverted)
{
    rig_start_standing(rig);
    Caller *caller = rig_open(rig, "r1");
    caller_plan(caller, 1, "a", "1m");
    caller_plan(caller, 2, "b", "1m");
    caller_ask(caller, "prepare", "{'fault': 2}");
    rig_write(rig, "fail-prepare", "");
    rig_write(rig, "fail-apply", "");
    caller_be_denied(caller, "prepare", "{'fault': 1}", "failed", "prepare failed");
    caller_be_denied(caller, "apply", "{'fault': 2}", "failed", "apply failed");
    RIG_AWAIT(rig, !rig_has(rig, "a") && !rig_has(rig, "b"));
}

RIG_TEST(a_failure_to_follow_aborts)
{
    Caller *caller = rig_inject(rig, "1m");
    rig_write(rig, "fail-follow", "");
    assert_aborted(rig, caller, "follow failed");
    assert_member(caller_await(caller, "abort"), "failed", "true");
}

RIG_TEST(a_signalled_agent_reverts_and_takes_its_warden_along)
{
    Caller *caller = rig_inject(rig, "1m");
    kill(rig->agent, SIGTERM);
    assert_aborted(rig, caller, "SIGTERM");
    assert_int_equal(rig_reap(rig, rig->agent), 0);
    assert_false(rig_has_children());
}

RIG_TEST(the_warden_reverts_for_a_dead_agent)
{
    rig_inject(rig, "1m");
    pid_t warden = rig_warden(rig);
    kill(warden, SIGTERM);
    kill(rig->agent, SIGKILL);
    assert_int_equal(rig_reap(rig, warden), 0);
    assert_false(rig_has(rig, "a"));
}

RIG_TEST(the_warden_kills_a_frozen_agent)
{
    rig_inject(rig, "1m");
    kill(rig->agent, SIGSTOP);
    assert_int_equal(rig_reap(rig, rig->agent), SIGKILL);
    RIG_AWAIT(rig, !rig_has(rig, "a"));
}

RIG_TEST(the_warden_spares_a_frozen_agent_with_nothing_in_place)
{
    Caller *caller = rig_inject(rig, "1m");
    caller_ask(caller, "close", "{}");
    kill(rig->agent, SIGSTOP);
    rig_sleep(rig, 1500 * MILLISECOND);
    kill(rig->agent, SIGCONT);
    caller_ask(caller, "status", "{}");
}

RIG_TEST(an_expiry_is_final_when_both_thaw)
{
    Caller *caller = rig_inject(rig, "1m");
    pid_t warden = rig_warden(rig);
    kill(warden, SIGSTOP);
    kill(rig->agent, SIGSTOP);
    rig_sleep(rig, 1500 * MILLISECOND);
    caller_send(caller, "end", "{}");
    kill(warden, SIGCONT);
    rig_sleep(rig, 50 * MILLISECOND);
    kill(rig->agent, SIGCONT);
    assert_aborted(rig, caller, "lease expired");
    assert_int_equal(rig_warden(rig), warden);
}

static void lose_warden(Rig *rig, int signal, const char *reason)
{
    Caller *caller = rig_inject(rig, "1m");
    pid_t warden = rig_warden(rig);
    kill(warden, signal);
    assert_aborted(rig, caller, reason);
    RIG_AWAIT(rig, kill(warden, 0) < 0);

    caller_inject(rig_open(rig, "r2"), 1, "b", "1m");
    kill(rig->agent, SIGKILL);
    RIG_AWAIT(rig, !rig_has(rig, "b"));
}

RIG_TEST(a_dead_warden_aborts_runs_and_is_replaced)
{
    lose_warden(rig, SIGKILL, "warden died");
}

RIG_TEST(a_frozen_warden_aborts_runs_and_is_replaced)
{
    lose_warden(rig, SIGSTOP, "warden stopped answering");
}

RIG_TEST(nothing_is_prepared_until_the_warden_answers)
{
    rig_start_standing(rig);
    Caller *caller = rig_open(rig, "r1");
    pid_t warden = rig_warden(rig);
    kill(warden, SIGSTOP);
    caller_plan(caller, 1, "a", "1m");
    int preparing = caller_send(caller, "prepare", "{'fault': 1}");
    rig_sleep(rig, 200 * MILLISECOND);
    assert_false(rig_has(rig, "a"));
    kill(warden, SIGCONT);
    assert_null(json_object_get(caller_reply(caller, preparing), "error"));
}

RIG_TEST(the_next_agent_recovers_when_both_died)
{
    rig_inject(rig, "1m");
    pid_t warden = rig_warden(rig);
    kill(warden, SIGSTOP);
    kill(rig->agent, SIGKILL);
    rig_reap(rig, rig->agent);
    /* The warden still holds the lock, for which the new agent has to wait. */
    rig_start_standing(rig);
    rig_sleep(rig, 100 * MILLISECOND);
    assert_true(rig_has(rig, "a"));
    kill(warden, SIGKILL);
    rig_open(rig, "r2");
    assert_false(rig_has(rig, "a"));
    assert_member(caller_ask(rig_greet(rig), "recover", "{}"), "undone", "['a']");
}

int main(int count G_GNUC_UNUSED, char **arguments)
{
    rig_take_role(arguments);
    const struct CMUnitTest tests[] = {
        RIG_CASE(a_fault_is_renewed_until_its_time_is_over),
        RIG_CASE(a_closed_connection_ends_the_faults),
        RIG_CASE(a_silent_controller_loses_its_faults_for_good),
        RIG_CASE(a_busy_worker_delays_no_end),
        RIG_CASE(a_failed_prepare_or_apply_is_reverted),
        RIG_CASE(a_failure_to_follow_aborts),
        RIG_CASE(a_signalled_agent_reverts_and_takes_its_warden_along),
        RIG_CASE(the_warden_reverts_for_a_dead_agent),
        RIG_CASE(the_warden_kills_a_frozen_agent),
        RIG_CASE(the_warden_spares_a_frozen_agent_with_nothing_in_place),
        RIG_CASE(an_expiry_is_final_when_both_thaw),
        RIG_CASE(a_dead_warden_aborts_runs_and_is_replaced),
        RIG_CASE(a_frozen_warden_aborts_runs_and_is_replaced),
        RIG_CASE(nothing_is_prepared_until_the_warden_answers),
        RIG_CASE(the_next_agent_recovers_when_both_died),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
