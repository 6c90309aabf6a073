/* The life cycle, with a kind that only writes down what it is asked to do. */
#include <stdatomic.h>

#include "common/protocol.h"
#include "lab.h"

typedef struct {
    char calls[64]; /* a letter for each */
    atomic_uint length;
    char failing; /* the letter of the call that fails */
    Duration stall;
    FaultLevel level;
    bool saw_empty;
    atomic_bool hold; /* `follow` blocks while this is set */
} Script;

static Script *script_of(const Fault *fault)
{
    return fault->spec->settings;
}

static bool script_note(Fault *fault, char call, GError **error)
{
    Script *script = script_of(fault);
    script->calls[script->length++] = call;
    return script->failing != call || raise_error(error, ERROR_FAILED, "call %c failed", call);
}

static bool script_plan(Fault *fault, G_GNUC_UNUSED const Selection *selection,
                        G_GNUC_UNUSED json_t *plan, GError **error)
{
    return script_note(fault, 'l', error);
}

static bool script_prepare(Fault *fault, G_GNUC_UNUSED const Selection *selection, GError **error)
{
    return script_note(fault, 'p', error);
}

static bool script_apply(Fault *fault, const FaultLevel *level, GError **error)
{
    script_of(fault)->level = *level;
    return script_note(fault, 'a', error);
}

static Instant script_renew(Fault *fault, const FaultLevel *level)
{
    script_note(fault, 'n', NULL);
    script_of(fault)->level = *level;
    g_usleep(script_of(fault)->stall / MICROSECOND);
    return clock_now() + MILLISECOND;
}

static bool script_follow(Fault *fault, const Selection *selection, GError **error)
{
    script_of(fault)->saw_empty = selection->empty;
    bool succeeded = script_note(fault, 'f', error);
    while (script_of(fault)->hold)
        g_usleep(1000);
    return succeeded;
}

static void script_stop(Fault *fault)
{
    script_note(fault, 's', NULL);
}

static void script_count(Fault *fault, FaultCounters *counters)
{
    script_note(fault, 'c', NULL);
    counters->matched = 7;
}

static bool script_revert(Fault *fault, GError **error)
{
    return script_note(fault, 'r', error);
}

static const FaultMethods methods = {
    .plan = script_plan,
    .prepare = script_prepare,
    .apply = script_apply,
    .renew = script_renew,
    .follow = script_follow,
    .stop = script_stop,
    .count = script_count,
    .revert = script_revert,
};
static const FaultKind script_kind = {.name = "test.script", .methods = &methods};

G_DEFINE_AUTOPTR_CLEANUP_FUNC(Fault, fault_free)

static Fault *fault_make(Lab *lab, char failing)
{
    lab_spawn(lab, (Child){.name = lab->name});
    Script *script = g_new0(Script, 1);
    script->failing = failing;
    FaultSpec *spec = g_atomic_rc_box_new(FaultSpec);
    *spec = (FaultSpec){&script_kind, {.process = g_strdup(lab->name)}, MINUTE, .settings = script};
    return fault_new(NULL, spec, lab->policies, 1);
}

static Fault *fault_start(Lab *lab)
{
    Fault *fault = fault_make(lab, 0);
    assert_true(fault_prepare(fault, NULL));
    assert_true(fault_apply(fault, NULL));
    return fault;
}

static void fault_end_twice(Fault *fault, const char *calls)
{
    for (int i = 0; i < 2; i++) {
        fault_stop(fault);
        assert_true(fault_revert(fault, NULL));
    }
    assert_string_equal(script_of(fault)->calls, calls);
}

static void each_method_is_called_in_turn(void **state)
{
    g_autoptr(Fault) fault = fault_make(*state, 0);
    g_autoptr(json_t) plan = fault_plan(fault, NULL);
    assert_int_equal(message_integer(plan, "process_count"), 1);
    assert_contains(message_text(plan, "summary"), "test.script on process lab");
    assert_true(fault_prepare(fault, NULL));
    Instant before = clock_now(), next;
    assert_true(fault_apply(fault, NULL));
    assert_in_range(script_of(fault)->level.until - LEASE_LENGTH, before, clock_now());
    assert_int_equal(fault_renew(fault, &next), FAULT_ACTIVE);
    assert_true(next <= clock_now() + MILLISECOND);
    assert_true(fault_follow(fault, NULL));
    fault_stop(fault);
    assert_int_equal(fault_renew(fault, &next), FAULT_DONE);
    assert_true(fault_follow(fault, NULL));
    fault_end_twice(fault, "lpanfscr");
    g_autoptr(json_t) counters = fault_counters(fault);
    assert_int_equal(message_integer(counters, "matched"), 7);
}

static void a_stopped_fault_never_starts(void **state)
{
    g_autoptr(Fault) fault = fault_make(*state, 0);
    fault_stop(fault);
    assert_true(fault_prepare(fault, NULL));
    assert_false(fault_apply(fault, NULL));
    fault_end_twice(fault, "pcr");
}

static void half_done_work_is_taken_back(void **state)
{
    g_autoptr(Fault) unprepared = fault_make(*state, 'p');
    assert_false(fault_prepare(unprepared, NULL));
    assert_false(fault_apply(unprepared, NULL));
    fault_end_twice(unprepared, "pr");

    g_autoptr(Fault) unapplied = fault_make(*state, 'a');
    assert_true(fault_prepare(unapplied, NULL));
    assert_false(fault_apply(unapplied, NULL));
    assert_string_equal(script_of(unapplied)->calls, "pas");
    fault_end_twice(unapplied, "pascr");
}

static void a_failed_revert_never_turns_into_success(void **state)
{
    g_autoptr(Fault) fault = fault_make(*state, 'r');
    assert_true(fault_prepare(fault, NULL));
    for (int i = 0; i < 2; i++) {
        GError *error = NULL;
        assert_false(fault_revert(fault, &error));
        assert_error(&error, ERROR_FAILED, "call r failed");
    }
    assert_string_equal(script_of(fault)->calls, "pcr");
}

static void a_refusal_reaches_no_method(void **state)
{
    Lab *lab = *state;
    GError *error = NULL;
    g_autoptr(Fault) orphan = fault_make(lab, 0);
    lab_kill(lab, g_array_index(lab->children, pid_t, 0));
    assert_false(fault_prepare(orphan, &error));
    assert_error(&error, ERROR_REFUSED, "matches no process");
    fault_end_twice(orphan, "");

    lab_add_policy(lab, "max_duration: 59s");
    g_autoptr(Fault) overlong = fault_make(lab, 0);
    assert_null(fault_plan(overlong, &error));
    assert_error(&error, ERROR_REFUSED, "max_duration");
    assert_false(fault_prepare(overlong, &error));
    assert_error(&error, ERROR_REFUSED, "max_duration");
    fault_end_twice(overlong, "");
}

static void a_stall_during_renewal_is_an_expiry(void **state)
{
    g_autoptr(Fault) fault = fault_start(*state);
    script_of(fault)->stall = LEASE_LENGTH;
    Instant next;
    assert_int_equal(fault_renew(fault, &next), FAULT_EXPIRED);
    assert_int_equal(fault_renew(fault, &next), FAULT_EXPIRED);
    fault_end_twice(fault, "panscr");
    assert_int_equal(fault_renew(fault, &next), FAULT_EXPIRED);
}

static void *follow_once(void *fault)
{
    return GINT_TO_POINTER(fault_follow(fault, NULL));
}

static void a_blocked_worker_holds_up_nothing(void **state)
{
    Lab *lab = *state;
    g_autoptr(Fault) fault = fault_start(lab);
    lab_kill(lab, g_array_index(lab->children, pid_t, 0));
    script_of(fault)->hold = true;
    GThread *worker = g_thread_new("worker", follow_once, fault);
    assert_soon(script_of(fault)->length == 3);
    json_decref(fault_counters(fault));
    fault_stop(fault);
    script_of(fault)->hold = false;
    assert_true(g_thread_join(worker));
    assert_true(script_of(fault)->saw_empty);
    fault_end_twice(fault, "pafcscr");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        lab_test(each_method_is_called_in_turn),
        lab_test(a_stopped_fault_never_starts),
        lab_test(half_done_work_is_taken_back),
        lab_test(a_failed_revert_never_turns_into_success),
        lab_test(a_refusal_reaches_no_method),
        lab_test(a_stall_during_renewal_is_an_expiry),
        lab_test(a_blocked_worker_holds_up_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
