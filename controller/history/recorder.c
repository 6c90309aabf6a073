/* The run's loop changes only memory, under a lock that is never held across a call to the disk. A
 * thread stores what is new, and what it cannot store now is still there for its next try. */
#include "controller/history/recorder.h"

#include "common/protocol.h"
#include "common/thread.h"
#include "controller/history/database.h"
#include "controller/history/writing.h"

#define FLUSH_INTERVAL (500 * G_TIME_SPAN_MILLISECOND)
#define FINISH_PATIENCE (3 * G_TIME_SPAN_SECOND)

/* Bytes of the timeline, for events and again for notes. */
#define TIMELINE_ROOM (INT64_C(256) * 1024)
#define ENTRY_OVERHEAD 48

/* Describing the steps of a large fleet may take up one part in this many of the loop's time. */
#define STEPS_COST_RATIO 200

struct Recorder {
    /* These never change. */
    json_t *setup;
    char *path;
    Duration keep_for;
    int64_t keep_runs;
    bool spreads;

    /* The loop's own. */
    Instant next_steps;
    int64_t event_room, note_room;
    unsigned marks; /* see snapshot_marks */

    /* The thread's own: what is stored. */
    History *history;
    int64_t number;
    size_t entries;
    unsigned points, edition;

    GMutex lock; /* for the rest */
    GCond changed;
    json_t *state; /* its members are replaced, and never changed */
    json_t *timeline;
    Trace trace;
    bool urgent, over, stored, closed;
    GError *failure; /* of the last try */
};

static void recorder_clear(void *data)
{
    Recorder *recorder = data;
    json_decref(recorder->setup);
    json_decref(recorder->state);
    json_decref(recorder->timeline);
    g_array_unref(recorder->trace.points);
    g_free(recorder->path);
    g_clear_error(&recorder->failure);
    g_mutex_clear(&recorder->lock);
    g_cond_clear(&recorder->changed);
}

/* With the lock held. The update's `record` is only the state as yet. */
static Update recorder_take_update(const Recorder *recorder)
{
    const GArray *points = recorder->trace.points;
    Update update = {json_copy(recorder->state), json_array(),
                     g_array_new(false, false, sizeof(Point)),
                     .thinned = recorder->trace.edition != recorder->edition};
    for (size_t i = recorder->entries; i < json_array_size(recorder->timeline); i++)
        json_array_append(update.entries, json_array_get(recorder->timeline, i));
    unsigned first = update.thinned ? 0 : recorder->points;
    if (first < points->len)
        g_array_append_vals(update.points, &g_array_index(points, Point, first),
                            points->len - first);
    return update;
}

/* Called with the lock held, which it lets go of meanwhile. */
static bool recorder_store(Recorder *recorder)
{
    Update update = recorder_take_update(recorder);
    unsigned points = recorder->trace.points->len, edition = recorder->trace.edition;
    recorder->urgent = false;
    g_mutex_unlock(&recorder->lock);

    g_autoptr(json_t) state = update.record;
    update.record = record_make(recorder->setup, state);
    GError *failure = NULL;
    if (!recorder->history)
        recorder->history = history_open_at(recorder->path, true, &failure);
    bool stored = recorder->history &&
                  history_update(recorder->history, &update, &recorder->number, &failure);
    if (stored) {
        recorder->entries += json_array_size(update.entries);
        recorder->points = points;
        recorder->edition = edition;
    } else if (recorder->number == 0) {
        recorder->entries = recorder->points = 0;
    }
    json_decref(update.record);
    json_decref(update.entries);
    g_array_unref(update.points);

    g_mutex_lock(&recorder->lock);
    g_clear_error(&recorder->failure);
    recorder->failure = failure;
    return stored;
}

/* A new file, in place of one that was moved aside, gets the whole run. */
static bool recorder_flush(Recorder *recorder)
{
    bool known = recorder->number != 0;
    return recorder_store(recorder) || (known && recorder->number == 0 && recorder_store(recorder));
}

/* Returns whether the end of the run was stored. */
static bool recorder_follow(Recorder *recorder)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&recorder->lock);
    while (!recorder->over) {
        int64_t next = g_get_monotonic_time() + FLUSH_INTERVAL;
        recorder_flush(recorder);
        while (!recorder->urgent && g_cond_wait_until(&recorder->changed, &recorder->lock, next))
            ;
    }
    recorder->stored = recorder_flush(recorder);
    return recorder->stored;
}

static void *recorder_main(void *data)
{
    Recorder *recorder = data;
    GError *failure = NULL;
    if (recorder_follow(recorder))
        history_prune(recorder->history, recorder->keep_for, recorder->keep_runs, recorder->number,
                      &failure);
    history_close(recorder->history);
    g_mutex_lock(&recorder->lock);
    if (failure)
        recorder->failure = failure;
    recorder->closed = true;
    g_cond_broadcast(&recorder->changed);
    g_mutex_unlock(&recorder->lock);
    g_atomic_rc_box_release_full(recorder, recorder_clear);
    return NULL;
}

Recorder *recorder_new(const Experiment *experiment, const Provenance *provenance,
                       const Settings *settings)
{
    Recorder *recorder = g_atomic_rc_box_new0(Recorder);
    json_t *setup = setup_describe(experiment, provenance);
    *recorder = (Recorder){
        setup,
        database_path(),
        settings->keep_for,
        settings->keep_runs,
        experiment_has_hosts(experiment),
        .event_room = TIMELINE_ROOM,
        .note_room = TIMELINE_ROOM,
        .state = json_pack("{sf ss ss ss sn sn s[] s{s[]}}", "elapsed", 0.0, "verdict", "running",
                           "reason", "", "phase", phase_name(PHASE_PLAN), "recovery_time", "seed",
                           "waiting", "result", "steps"),
        .timeline = json_array(),
        .trace = trace_make((unsigned)json_array_size(json_object_get(setup, "probes")))};
    g_mutex_init(&recorder->lock);
    g_cond_init(&recorder->changed);
    thread_start_detached(recorder_main, g_atomic_rc_box_acquire(recorder));
    return recorder;
}

/* With the lock held. */
static void recorder_hurry(Recorder *recorder)
{
    recorder->urgent = true;
    g_cond_broadcast(&recorder->changed);
}

/* `user` is NULL for an event. */
static void recorder_add_entry(Recorder *recorder, Duration elapsed, const char *user,
                               const char *text)
{
    int64_t *room = user ? &recorder->note_room : &recorder->event_room;
    if (*room < 0)
        return;
    *room -= ENTRY_OVERHEAD + (int64_t)strlen(text);
    if (*room < 0)
        text = user ? "The timeline has no room for more notes."
                    : "The timeline has no room for more events.";
    double at = (double)elapsed / SECOND;
    json_t *entry = json_pack("{sf ss so so*}", "at", at, "kind", user ? "note" : "event", "text",
                              json_text(text), "user", user ? json_text(user) : NULL);
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&recorder->lock);
    json_array_append_new(recorder->timeline, entry);
    json_object_set_new(recorder->state, "elapsed", json_real(at));
    if (user)
        recorder_hurry(recorder);
}

static void recorder_on_event(void *context, Duration elapsed, const char *text)
{
    recorder_add_entry(context, elapsed, NULL, text);
}

static void recorder_on_note(void *context, Duration elapsed, const char *user, const char *text)
{
    recorder_add_entry(context, elapsed, user, text);
}

/* Changes with the phase, the open gates and the broken checks, which are stored without delay. */
static unsigned snapshot_marks(const Snapshot *snapshot)
{
    g_autofree char *gates = json_dumps(snapshot->gates, JSON_COMPACT);
    unsigned broken = 0;
    ARRAY_FOREACH (const CheckResult, check, snapshot->checks)
        broken += check->outcome == CHECK_BROKEN;
    return g_str_hash(gates ?: "") + broken * (PHASE_DONE + 1) + snapshot->phase;
}

static json_t *snapshot_describe(const Snapshot *snapshot)
{
    json_t *waiting = json_array();
    for (size_t i = 0; i < json_array_size(snapshot->gates); i++)
        json_array_append_new(
            waiting, json_text(message_text(json_array_get(snapshot->gates, i), "question")));
    return json_pack("{sf ss sI so}", "elapsed", (double)snapshot->elapsed / SECOND, "phase",
                     phase_name(snapshot->phase), "seed", (json_int_t)snapshot->seed, "waiting",
                     waiting);
}

static void recorder_on_snapshot(void *context, const Snapshot *snapshot)
{
    Recorder *recorder = context;
    g_autoptr(json_t) state = snapshot_describe(snapshot);
    unsigned marks = snapshot_marks(snapshot);
    Instant began = clock_now();
    if (began >= recorder->next_steps || marks != recorder->marks) {
        json_object_set_new(state, "result",
                            json_pack("{so so}", "steps",
                                      steps_to_json(snapshot->steps, recorder->spreads), "checks",
                                      checks_to_json(snapshot->checks)));
        recorder->next_steps = began + MIN((clock_now() - began) * STEPS_COST_RATIO, SECOND);
    }
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&recorder->lock);
    json_object_update(recorder->state, state);
    trace_add(&recorder->trace, snapshot->elapsed, snapshot->probes);
    if (marks != recorder->marks && snapshot->phase != PHASE_DONE)
        recorder_hurry(recorder);
    recorder->marks = marks;
}

Observer recorder_observer(Recorder *recorder)
{
    return (Observer){.on_event = recorder_on_event,
                      .on_snapshot = recorder_on_snapshot,
                      .on_note = recorder_on_note,
                      .context = recorder};
}

/* With the lock held. */
static void recorder_take_result(Recorder *recorder, const Result *result)
{
    static const char *const shared[] = {"elapsed", "verdict", "reason", "recovery_time", "seed"};
    json_t *json = result_to_json(result);
    for (size_t i = 0; i < G_N_ELEMENTS(shared); i++)
        json_object_set(recorder->state, shared[i], json_object_get(json, shared[i]));
    json_object_set_new(recorder->state, "result", json);
    json_object_set_new(recorder->state, "phase", json_string(phase_name(PHASE_DONE)));
    json_object_set_new(recorder->state, "waiting", json_array());
}

/* With the lock held. NULL if all went well. */
static char *recorder_complaint(const Recorder *recorder)
{
    if (recorder->failure)
        return g_strdup_printf("%s: %s",
                               recorder->stored ? "old runs were not dropped"
                                                : "this run was not stored, or not to its end",
                               recorder->failure->message);
    return recorder->stored ? NULL
                            : g_strdup_printf("this run may not be stored to its end: the history "
                                              "%s is too slow; check its disk",
                                              recorder->path);
}

json_t *recorder_finish(Recorder *recorder, Result *result)
{
    int64_t deadline = g_get_monotonic_time() + FINISH_PATIENCE;
    g_mutex_lock(&recorder->lock);
    recorder_take_result(recorder, result);
    trace_even(&recorder->trace);
    recorder->over = true;
    recorder_hurry(recorder);
    while (!recorder->closed && g_cond_wait_until(&recorder->changed, &recorder->lock, deadline))
        ;
    char *complaint = recorder_complaint(recorder);
    if (complaint) {
        g_ptr_array_add(result->warnings, complaint);
        recorder_take_result(recorder, result);
    }
    json_t *dossier = record_make(recorder->setup, recorder->state);
    dossier_complete(dossier, json_copy(recorder->timeline), recorder->trace.points);
    g_mutex_unlock(&recorder->lock);
    g_atomic_rc_box_release_full(recorder, recorder_clear);
    return dossier;
}
