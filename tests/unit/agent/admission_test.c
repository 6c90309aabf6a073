#include "common/boot.h"
#include "tests/unit/agent/rig.h"

#define STRIKING "{'run': 'late', 'strikes': true}"
#define ANY_PLAN "{'fault': 1, 'spec': {}}"

RIG_TEST(only_runs_that_strike_count_and_none_can_hide_it)
{
    rig_start_standing(rig);
    Caller *watcher = rig_open(rig, "watcher");
    rig_write(rig, "policy.yaml", "max_runs: 1");
    Caller *dry = rig_greet(rig);
    caller_ask(dry, "open", "{'run': 'dry', 'dry_run': true}");
    caller_plan(dry, 1, "a", "1m");
    caller_be_denied(dry, "prepare", "{'fault': 1}", "invalid", "dry run");
    caller_be_denied(dry, "execute", "{'fault': 2, 'argv': ['true'], 'timeout_ms': 1000}",
                     "invalid", "dry run");
    Caller *first = rig_greet(rig);
    caller_ask(first, "open", "{'run': 'first', 'strikes': true, 'budget': 'b1'}");
    const json_t *status = caller_ask(watcher, "status", "{}");
    assert_member(status, "runs", "'strikes':false}");
    assert_member(status, "runs", "'strikes':true,'budget':'b1'");
    assert_string_equal(message_text(status, "squall"), SQUALL_VERSION);

    caller_be_denied(rig_greet(rig), "open", STRIKING, "refused", "held by run first");
    Caller *sly = rig_open(rig, "sly");
    caller_be_denied(sly, "plan", ANY_PLAN, "refused", "max_runs is 1");
    caller_ask(first, "close", "{}");
    caller_plan(sly, 1, "a", "1m");
    caller_be_denied(rig_greet(rig), "open", STRIKING, "refused", "held by run sly");
}

RIG_TEST(neither_a_run_nor_a_fault_may_reach_into_a_blackout)
{
    g_autoptr(GDateTime) soon = g_date_time_new_from_unix_utc(time(NULL) + 300);
    g_autofree char *policy = g_date_time_format(soon, "blackout: %F %R to 2999-01-01 UTC");
    rig_start_standing(rig);
    Caller *caller = rig_greet(rig);
    rig_write(rig, "policy.yaml", policy);
    caller_be_denied(caller, "open", "{'run': 'a', 'strikes': true, 'length_ms': 600000}",
                     "refused", "blackout");
    caller = rig_open(rig, "b");
    caller_plan(caller, 1, "a", "10m");
    caller_ask(caller, "prepare", "{'fault': 1}");
    caller_be_denied(caller, "apply", "{'fault': 1}", "refused", "it would last 10m");
    caller_await(caller, "reverted");
    assert_int_equal(rig_calls(rig, "apply"), 0);
    caller_inject(caller, 2, "b", "1m");
}

static void agent_end(Rig *rig, Caller *caller)
{
    caller_hang_up(caller);
    assert_int_equal(rig_reap(rig, rig->agent), 0);
}

RIG_TEST(a_cooldown_begins_when_the_faults_end)
{
    rig_write(rig, "policy.yaml", "cooldown: 1h");
    rig_start_on_demand(rig);
    Caller *caller = rig_open(rig, "first");
    caller_inject(caller, 1, "a", "10m");
    Caller *other = rig_greet(rig);
    caller_be_denied(other, "open", STRIKING, "refused", "still held by run first");
    caller_hang_up(other);
    caller_ask(caller, "end", "{}");
    caller_inject(caller, 2, "b", "10m");
    agent_end(rig, caller);

    rig_start_on_demand(rig);
    caller = rig_greet(rig);
    caller_be_denied(caller, "open", STRIKING, "refused", "cooldown is 1h");
    rig_write(rig, "policy.yaml", "cooldown: 1ms");
    caller_ask(caller, "open", STRIKING);
}

RIG_TEST(setting_the_clock_does_not_move_a_cooldown)
{
    g_autofree char *boot = boot_id_read(NULL);
    static const struct {
        bool rebooted, refused;
        int clock_ahead;
        bool lengthy; /* an hour more than this kernel has been up; else a second */
    } cases[] = {{false, true, 86400, true},
                 {false, false, -86400, false},
                 {true, false, -86400, false},
                 {true, true, 60, true},
                 {true, false, 400000000, true}};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(json_t) stored =
            json_pack("{ss sI sI}", "boot", cases[i].rebooted ? "another" : boot, "boot_age_ns",
                      (json_int_t)(boot_age() - 2 * SECOND), "time",
                      (json_int_t)(time(NULL) - cases[i].clock_ahead));
        g_autofree char *text = json_dumps(stored, 0);
        rig_write(rig, "cooldown.json", text);
        g_autofree char *policy = g_strdup_printf(
            "cooldown: %ds", cases[i].lengthy ? (int)((boot_age() + HOUR) / SECOND) : 1);
        rig_write(rig, "policy.yaml", policy);
        assert_string_equal(rig_start_on_demand(rig), "");
        Caller *caller = rig_greet(rig);
        if (cases[i].refused)
            caller_be_denied(caller, "open", STRIKING, "refused", "cooldown");
        else
            caller_ask(caller, "open", STRIKING);
        agent_end(rig, caller);
    }
}

RIG_TEST(a_cooldown_after_a_crash_begins_only_once)
{
    rig_start_on_demand(rig);
    caller_inject(rig_open(rig, "first"), 1, "a", "10m");
    RIG_AWAIT(rig, rig_has(rig, "cooldown.json"));
    kill(rig->agent, SIGKILL);
    rig_reap(rig, rig->agent);

    rig_write(rig, "policy.yaml", "cooldown: 1h");
    rig_start_on_demand(rig);
    Caller *caller = rig_greet(rig);
    caller_be_denied(caller, "open", STRIKING, "refused", "cooldown is 1h");
    agent_end(rig, caller);

    rig_write(rig, "policy.yaml", "cooldown: 300ms");
    rig_sleep(rig, 300 * MILLISECOND);
    rig_start_on_demand(rig);
    caller_ask(rig_greet(rig), "open", STRIKING);
}

int main(int count G_GNUC_UNUSED, char **arguments)
{
    rig_take_role(arguments);
    const struct CMUnitTest tests[] = {
        RIG_CASE(only_runs_that_strike_count_and_none_can_hide_it),
        RIG_CASE(neither_a_run_nor_a_fault_may_reach_into_a_blackout),
        RIG_CASE(a_cooldown_begins_when_the_faults_end),
        RIG_CASE(a_cooldown_after_a_crash_begins_only_once),
        RIG_CASE(setting_the_clock_does_not_move_a_cooldown),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
