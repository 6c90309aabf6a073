/* Controllers on simulated clocks, which share a record in memory. */
#include "controller/fleet/budget.h"
#include "controller/schedule/rota.h"
#include "tests/unit/controller/support.h"

#define START INT64_C(1932595200) /* Sun 2031-03-30 00:00 UTC, an hour before Berlin's change */
#define STEP 5                    /* seconds between turns */
#define TEN_MINUTELY "'*/10 * * * *'"

typedef struct {
    Rota *rota;   /* NULL while it is down */
    int64_t skew; /* of its wall clock */
    int64_t ends; /* when its run does, or 0 */
} Controller;

typedef struct {
    Store store;
    json_t *record;
    uint64_t revision;
    bool down, loses_answers;
    Controller *intruder; /* takes a turn between the next read and its swap */

    Controller controllers[2];
    Experiment *experiment; /* or NULL */
    int64_t elapsed, run_length;
    const char *verdict, *hindrance;
    bool busy_elsewhere; /* the second controller runs it on someone's orders */
    GArray *started;     /* the slots, in minutes from START */
    GPtrArray *missed;   /* the reasons */
} Stage;

static void controller_turn(Stage *stage, Controller *controller);

static json_t *memory_read(Store *store, uint64_t *revision, GError **error)
{
    const Stage *stage = (Stage *)store;
    *revision = stage->revision;
    if (!stage->down)
        return json_deep_copy(stage->record);
    g_set_error(error, SQUALL_ERROR, ERROR_FAILED, "down");
    return NULL;
}

static SwapOutcome memory_swap(Store *store, const json_t *record, uint64_t revision,
                               GError **error)
{
    Stage *stage = (Stage *)store;
    if (stage->intruder)
        controller_turn(stage, g_steal_pointer(&stage->intruder));
    if (revision != stage->revision)
        return SWAP_OUTDATED;
    json_decref(stage->record);
    stage->record = json_deep_copy(record);
    stage->revision++;
    if (!stage->loses_answers)
        return SWAP_DONE;
    g_set_error(error, SQUALL_ERROR, ERROR_FAILED, "no answer");
    return SWAP_FAILED;
}

static void controller_launch(Stage *stage, Controller *controller, int64_t due)
{
    int64_t minute = (due - START) / 60;
    ARRAY_FOREACH (const int64_t, earlier, stage->started)
        assert_int_not_equal(*earlier, minute);
    assert_false(stage->controllers[0].ends || stage->controllers[1].ends);
    g_array_append_val(stage->started, minute);
    controller->ends = stage->elapsed + stage->run_length;
}

static void controller_turn(Stage *stage, Controller *controller)
{
    if (!controller->rota)
        return;
    if (controller->ends && controller->ends <= stage->elapsed) {
        rota_end(controller->rota, "drill", "r1", stage->verdict);
        controller->ends = 0;
    }
    g_autoptr(Turn) turn =
        turn_new(START + stage->elapsed + controller->skew, stage->elapsed * SECOND);
    if (stage->experiment) {
        Duty duty = {g_strdup("drill"), NULL, timetable_ref(stage->experiment->schedule),
                     g_strdup(stage->hindrance),
                     stage->busy_elsewhere && controller == &stage->controllers[1]};
        g_array_append_val(turn->duties, duty);
    }
    rota_turn(controller->rota, &stage->store, turn, NULL);
    ARRAY_FOREACH (const Slot, slot, turn->slots) {
        if (slot->reason)
            g_ptr_array_add(stage->missed, g_strdup(slot->reason));
        else
            controller_launch(stage, controller, slot->due);
    }
}

static void stage_pass(Stage *stage, int64_t minutes)
{
    for (int64_t end = stage->elapsed + minutes * 60; stage->elapsed < end; stage->elapsed += STEP)
        for (int i = 0; i < 2; i++)
            controller_turn(stage, &stage->controllers[i]);
}

static void stage_boot(Stage *stage, int index)
{
    stage->controllers[index].rota = rota_new("host");
}

static void stage_kill(Stage *stage, int index)
{
    g_clear_pointer(&stage->controllers[index].rota, rota_free);
    stage->controllers[index].ends = 0;
}

static void stage_edit(Stage *stage, const char *schedule)
{
    g_autofree char *yaml =
        g_strdup_printf("{name: drill, steps: [{wait: 1s}], schedule: %s}", schedule ?: "");
    experiment_free(stage->experiment);
    stage->experiment = schedule ? experiment_require(yaml, NULL) : NULL;
}

static bool stage_resume(Stage *stage)
{
    return rota_resume(&stage->store, "drill", START + stage->elapsed, NULL);
}

static void assert_started(const Stage *stage, const char *expected)
{
    g_autoptr(GString) text = g_string_new(NULL);
    ARRAY_FOREACH (const int64_t, minute, stage->started)
        g_string_append_printf(text, "%s%d", text->len ? " " : "", (int)*minute);
    assert_string_equal(text->str, expected);
}

static void assert_missed(Stage *stage, unsigned count, const char *last_reason)
{
    assert_int_equal(stage->missed->len, count);
    if (count > 0)
        assert_contains(stage->missed->pdata[count - 1], last_reason);
    g_ptr_array_set_size(stage->missed, 0);
}

static int stage_make(void **state)
{
    static const StoreMethods methods = {memory_read, memory_swap, NULL};
    Stage *stage = *state = g_new(Stage, 1);
    *stage = (Stage){.store = {.methods = &methods},
                     .record = json_object(),
                     .run_length = 90,
                     .verdict = "passed",
                     .started = g_array_new(FALSE, FALSE, sizeof(int64_t)),
                     .missed = g_ptr_array_new_with_free_func(g_free)};
    stage_edit(stage, TEN_MINUTELY);
    stage_boot(stage, 0);
    return 0;
}

static int stage_remove(void **state)
{
    g_autofree Stage *stage = *state;
    stage_kill(stage, 0);
    stage_kill(stage, 1);
    stage_edit(stage, NULL);
    json_decref(stage->record);
    g_array_unref(stage->started);
    g_ptr_array_unref(stage->missed);
    return 0;
}

static void a_skipped_hour_runs_once(void **state)
{
    stage_edit(*state, "{cron: '*/20 2 * * *', zone: Europe/Berlin}");
    stage_pass(*state, 130);
    assert_started(*state, "60");
    assert_missed(*state, 0, NULL);
}

static void steps_of_the_clock_repeat_nothing_and_jam_nothing(void **state)
{
    Stage *stage = *state;
    stage_pass(stage, 25);
    stage->controllers[0].skew = -20 * INT64_C(60);
    stage_pass(stage, 30);
    assert_started(stage, "10 20 30");
    assert_missed(stage, 0, NULL);

    stage->controllers[0].skew = 10 * INT64_C(60);
    stage_pass(stage, 10);
    assert_started(stage, "10 20 30 70");
    assert_missed(stage, 1, "the same goes for the next 2");

    stage->controllers[0].skew += 365 * DAY_SECONDS;
    stage_pass(stage, 10);
    stage->controllers[0].skew -= 365 * DAY_SECONDS;
    stage_pass(stage, 10);
    assert_started(stage, "10 20 30 70 525680 90");
    assert_missed(stage, 1, "the next 1000 or more");
}

static void resuming_frees_a_schedule_that_began_on_a_wrong_clock(void **state)
{
    Stage *stage = *state;
    stage->controllers[0].skew = 30 * DAY_SECONDS;
    stage_pass(stage, 5);
    stage->controllers[0].skew = 0;
    stage_pass(stage, 10);
    assert_true(stage_resume(stage));
    stage_pass(stage, 10);
    assert_started(stage, "20");
}

static void a_restart_repeats_nothing_and_an_outage_is_one_miss(void **state)
{
    Stage *stage = *state;
    stage->run_length = STEP;
    stage->elapsed = 15;
    stage_pass(stage, 10);
    stage_kill(stage, 0);
    stage_boot(stage, 0);
    stage_pass(stage, 15);
    stage_kill(stage, 0);
    stage->elapsed += 10 * HOUR_SECONDS;
    stage_boot(stage, 0);
    stage_pass(stage, 10);
    assert_started(stage, "10 20 630");
    assert_missed(stage, 1, "the next 59");
}

static void a_dead_leader_is_replaced_whatever_the_clocks_say(void **state)
{
    Stage *stage = *state;
    stage_boot(stage, 1);
    stage->controllers[1].skew = -17 * INT64_C(60);
    stage_pass(stage, 25);
    assert_false(rota_leads(stage->controllers[1].rota));
    stage_kill(stage, 0);
    stage_pass(stage, 1);
    assert_true(rota_leads(stage->controllers[1].rota));
    stage_boot(stage, 0);
    stage->controllers[0].skew = 3 * HOUR_SECONDS;
    stage_pass(stage, 35);
    assert_started(stage, "10 20 30 40");
    assert_missed(stage, 0, NULL);
}

static void of_two_that_reach_for_a_slot_one_gets_it(void **state)
{
    Stage *stage = *state;
    stage_pass(stage, 10);
    stage_boot(stage, 1);
    json_object_del(stage->record, "controllers");
    json_object_del(json_object_get(json_object_get(stage->record, "schedules"), "drill"),
                    "leader");
    stage->intruder = &stage->controllers[1];
    stage_pass(stage, 1);
    assert_started(stage, "10");
    assert_true(stage->controllers[1].ends);
}

static void runs_never_overlap_even_across_a_handover(void **state)
{
    Stage *stage = *state;
    stage_boot(stage, 1);
    stage->run_length = 15 * INT64_C(60);
    stage_pass(stage, 21);
    assert_missed(stage, 1, "still going on");
    rota_retire(stage->controllers[0].rota);
    stage_pass(stage, 3);
    assert_false(rota_leads(stage->controllers[1].rota));
    stage_pass(stage, 7);
    assert_true(rota_is_absent(stage->controllers[0].rota));
    assert_started(stage, "10 30");
}

static void hindrances_skip_runs_and_are_reported_a_few_times(void **state)
{
    Stage *stage = *state;
    stage_boot(stage, 1);
    stage->busy_elsewhere = true;
    stage_pass(stage, 15);
    assert_missed(stage, 1, "still going on");
    stage->busy_elsewhere = false;
    stage->hindrance = "a blackout";
    stage_pass(stage, 10);
    assert_missed(stage, 1, "a blackout");
    stage->hindrance = NULL;
    budget_set_halted(stage->record, true);
    stage_pass(stage, 130);
    assert_missed(stage, ROTA_MAX_MISSES, "halted (no more like this");
    budget_set_halted(stage->record, false);
    stage_pass(stage, 10);
    assert_started(stage, "160");
}

static void a_new_or_edited_schedule_has_no_past(void **state)
{
    Stage *stage = *state;
    stage_edit(stage, "'@yearly'");
    stage->elapsed = 15;
    stage_pass(stage, 20);
    stage_edit(stage, TEN_MINUTELY);
    stage_pass(stage, 15);
    stage_edit(stage, NULL);
    stage_pass(stage, 15);
    assert_true(rota_is_absent(stage->controllers[0].rota));
    stage_edit(stage, TEN_MINUTELY);
    stage_pass(stage, 11);
    assert_started(stage, "30 60");
    assert_missed(stage, 0, NULL);
}

static void a_run_that_goes_wrong_suspends_until_it_is_resumed(void **state)
{
    static const char *const verdicts[] = {"aborted", "error", "interrupted"};
    Stage *stage = *state;
    stage_pass(stage, 5);
    for (size_t i = 0; i < G_N_ELEMENTS(verdicts); i++) {
        stage->verdict = verdicts[i];
        stage_pass(stage, 10);
        stage_kill(stage, 0);
        stage_boot(stage, 0);
        stage_edit(stage, i % 2 ? TEN_MINUTELY : "0-50/10 * * * *");
        stage_pass(stage, 10);
        assert_missed(stage, 1, verdicts[i]);
        assert_true(stage_resume(stage));
    }
    stage->verdict = "failed";
    stage_pass(stage, 16);
    assert_false(stage_resume(stage));
    stage_kill(stage, 0);
    stage_boot(stage, 1);
    stage_pass(stage, 10);
    assert_missed(stage, 1, "fell silent during a run");
    assert_started(stage, "10 30 50 70 80");
}

static void a_store_in_trouble_starts_nothing_and_suspends_nothing(void **state)
{
    Stage *stage = *state;
    stage_boot(stage, 1);
    stage_pass(stage, 11);
    stage->down = true;
    stage_pass(stage, 14);
    stage->down = false;
    controller_turn(stage, &stage->controllers[1]);
    stage_pass(stage, 5);
    assert_missed(stage, 1, "in reach of the record");
    stage->loses_answers = true;
    controller_turn(stage, &stage->controllers[0]);
    stage->loses_answers = false;
    stage_pass(stage, 11);
    assert_missed(stage, 1, "did not confirm");
    assert_started(stage, "10 40");
}

#define ROTA_CASE(name) cmocka_unit_test_setup_teardown(name, stage_make, stage_remove)

int main(void)
{
    const struct CMUnitTest tests[] = {
        ROTA_CASE(a_skipped_hour_runs_once),
        ROTA_CASE(steps_of_the_clock_repeat_nothing_and_jam_nothing),
        ROTA_CASE(resuming_frees_a_schedule_that_began_on_a_wrong_clock),
        ROTA_CASE(a_restart_repeats_nothing_and_an_outage_is_one_miss),
        ROTA_CASE(a_dead_leader_is_replaced_whatever_the_clocks_say),
        ROTA_CASE(of_two_that_reach_for_a_slot_one_gets_it),
        ROTA_CASE(runs_never_overlap_even_across_a_handover),
        ROTA_CASE(hindrances_skip_runs_and_are_reported_a_few_times),
        ROTA_CASE(a_new_or_edited_schedule_has_no_past),
        ROTA_CASE(a_run_that_goes_wrong_suspends_until_it_is_resumed),
        ROTA_CASE(a_store_in_trouble_starts_nothing_and_suspends_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
