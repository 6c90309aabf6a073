#include "support.h"

#include <glib/gstdio.h>

#include "common/protocol.h"
#include "controller/history/database.h"
#include "controller/history/recorder.h"

#define PROBES 6
#define SPIKE_AT (1234 * SECOND + SNAPSHOT_INTERVAL)

static Recorder *recorder_start(const char *id, Settings settings)
{
    g_autoptr(GString) yaml = g_string_new("name: trial\nsteps: [{wait: 1s}]\nprobes:\n");
    for (int i = 0; i < PROBES; i++)
        g_string_append_printf(yaml, "  p%d: {tcp: '127.0.0.1:9'}\n", i);
    g_autoptr(Experiment) experiment = experiment_require(yaml->str, NULL);
    return recorder_new(experiment, &(Provenance){id, "root", .origin = "command"}, &settings);
}

static json_t *recorder_end(Recorder *recorder, Verdict verdict)
{
    g_autoptr(Result) result = result_new("unused", "trial");
    result->verdict = verdict;
    json_t *dossier = recorder_finish(recorder, result);
    assert_int_equal(result->warnings->len, 0);
    return dossier;
}

/* Noise, with one bad snapshot. */
static void recorder_feed(Recorder *recorder, Duration length)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    g_autoptr(GArray) figures = g_array_new(false, true, sizeof(ProbeFigures));
    g_array_set_size(figures, PROBES);
    Observer observer = recorder_observer(recorder);
    for (Duration at = 0; at < length; at += SNAPSHOT_INTERVAL) {
        ARRAY_FOREACH (ProbeFigures, probe, figures) {
            double noise = g_rand_double_range(random, 0.9, 1), time = noise * MILLISECOND;
            *probe = at == SPIKE_AT ? (ProbeFigures){.success = 0.1, .p95 = SECOND, .value = 50}
                                    : (ProbeFigures){NULL, 10 * noise, noise,         time,
                                                     time, time,       .value = noise};
        }
        observer.on_snapshot(observer.context,
                             &(Snapshot){.phase = PHASE_STEPS, .elapsed = at, .probes = figures});
        if (at % MINUTE == 0)
            g_usleep(100);
    }
}

static const json_t *figure_of(const json_t *dossier, const char *figure)
{
    return json_object_get(json_object_get(json_object_get(dossier, "series"), "p3"), figure);
}

static bool figure_has(const json_t *dossier, const char *figure, double value)
{
    const json_t *values = figure_of(dossier, figure);
    bool found = false;
    for (size_t i = 0; i < json_array_size(values); i++)
        found |= json_real_value(json_array_get(values, i)) == value;
    return found;
}

static void an_hour_is_small_and_keeps_its_spikes(void **state G_GNUC_UNUSED)
{
    Recorder *recorder = recorder_start("long", (Settings){0});
    recorder_feed(recorder, HOUR);
    g_autoptr(json_t) dossier = recorder_end(recorder, VERDICT_PASSED);
    g_autofree char *text = json_dumps(dossier, 0);
    assert_in_range(strlen(text), 100000, 1024 * 1024);
    assert_true(figure_has(dossier, "p95", 1) && figure_has(dossier, "success", 0.1));
    assert_true(figure_has(dossier, "rate", 0) && figure_has(dossier, "value", 50));

    g_autoptr(History) history = history_open(false, NULL);
    g_autoptr(json_t) stored = history_dossier(history, "long", -1, NULL);
    assert_true(json_equal(stored, dossier));
}

static void a_short_run_is_fine_and_its_timeline_bounded(void **state G_GNUC_UNUSED)
{
    Recorder *recorder = recorder_start("short", (Settings){0});
    recorder_feed(recorder, MINUTE);
    Observer observer = recorder_observer(recorder);
    for (int i = 0; i < 20000; i++)
        observer.on_event(observer.context, SECOND, "again");
    observer.on_note(observer.context, MINUTE, "root", "still heard");
    g_autoptr(json_t) dossier = recorder_end(recorder, VERDICT_PASSED);
    assert_int_equal(json_array_size(figure_of(dossier, "at")), 240);
    assert_in_range(json_array_size(json_object_get(dossier, "timeline")), 1000, 6000);

    g_autoptr(History) history = history_open(false, NULL);
    g_autoptr(json_t) rest = history_dossier(history, "last", 59, NULL);
    assert_int_equal(json_array_size(figure_of(rest, "at")), 3);
    assert_string_equal(message_text(json_array_get(json_object_get(rest, "timeline"), 0), "text"),
                        "still heard");
}

static void retention_drops_the_old_and_a_refusal_is_no_previous_run(void **state G_GNUC_UNUSED)
{
    g_autoptr(History) reader = history_open(false, NULL);
    g_autoptr(History) writer = history_open(true, NULL);
    assert_true(history_add_missed(writer, "trial", NULL, history_now() - 7200, "halted", NULL));
    json_decref(recorder_end(recorder_start("one", (Settings){0}), VERDICT_FAILED));
    g_autoptr(json_t) refused =
        recorder_end(recorder_start("two", (Settings){.keep_for = HOUR}), VERDICT_REFUSED);

    g_autoptr(json_t) runs = history_list(reader, &(HistoryFilter){0}, NULL);
    assert_int_equal(json_array_size(runs), 2);

    g_autoptr(json_t) next = json_pack("{ss sf}", "name", "trial", "started", G_MAXDOUBLE);
    g_autoptr(json_t) latest = history_previous(reader, next, NULL);
    g_autoptr(json_t) previous = history_previous(reader, refused, NULL);
    assert_string_equal(message_text(latest, "id"), "one");
    assert_true(json_equal(latest, previous));
    assert_true(json_is_null(history_previous(reader, latest, NULL)));
}

static void history_await(const char *id)
{
    for (Instant deadline = clock_now() + 30 * SECOND; clock_now() < deadline; g_usleep(2000)) {
        g_autoptr(History) history = history_open(false, NULL);
        g_autoptr(json_t) dossier = history ? history_dossier(history, id, -1, NULL) : NULL;
        if (json_array_size(json_object_get(dossier, "timeline")) > 0)
            return;
    }
    fail_msg("run %s was not stored", id);
}

/* Each is the first of its file, so they have one number. */
static void a_run_follows_a_history_that_is_moved_aside(void **state)
{
    Recorder *recorder = recorder_start("early", (Settings){0});
    Observer observer = recorder_observer(recorder);
    observer.on_note(observer.context, SECOND, "root", "before the move");
    history_await("early");
    g_autofree char *path = database_path(), *aside = g_build_filename(*state, "aside", NULL);
    assert_int_equal(g_rename(path, aside), 0);
    json_decref(recorder_end(recorder_start("late", (Settings){0}), VERDICT_FAILED));
    g_autoptr(json_t) dossier = recorder_end(recorder, VERDICT_PASSED);

    g_autoptr(History) history = history_open(false, NULL);
    g_autoptr(json_t) late = history_dossier(history, "late", -1, NULL);
    assert_string_equal(message_text(late, "verdict"), "failed");
    g_autoptr(json_t) early = history_dossier(history, "early", -1, NULL);
    assert_true(json_equal(early, dossier));
}

int main(void)
{
#define IN_FOLDER(test)                                                                            \
    cmocka_unit_test_setup_teardown(test, state_folder_make, state_folder_remove)
    const struct CMUnitTest tests[] = {
        IN_FOLDER(an_hour_is_small_and_keeps_its_spikes),
        IN_FOLDER(a_short_run_is_fine_and_its_timeline_bounded),
        IN_FOLDER(retention_drops_the_old_and_a_refusal_is_no_previous_run),
        IN_FOLDER(a_run_follows_a_history_that_is_moved_aside),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
