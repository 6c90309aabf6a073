/* A `calls` probe: asks the agent to watch, and turns its reports into samples. */
#include <math.h>

#include "common/calls.h"
#include "common/protocol.h"
#include "controller/runner/state.h"

#define FIRST_ERROR_STATUS 400

typedef struct {
    json_int_t id;
    uint64_t serial;
    Instant start;
    GList link; /* in `timely`, if its data is set */
} OpenCall;

struct Lookout {
    Runner *runner;
    const NamedProbe *probe;
    Instant origin;   /* of the agent's times, as early as its reports allow */
    Instant complete; /* no later call starts before this */
    uint64_t serial;
    GHashTable *open; /* OpenCall, by id */
    GQueue timely;    /* those of them that have not outlasted the probe's timeout */
    bool tripped;
};

static void lookout_on_reply(void *subject, const json_t *reply, const GError *error)
{
    Lookout *lookout = subject;
    Runner *runner = lookout->runner;
    runner->plans_awaited--;
    if (error)
        runner_stop(runner, verdict_of_error(error), "probe %s: %s", lookout->probe->name,
                    error->message);
    size_t index = 0;
    const json_t *note = NULL;
    json_array_foreach (json_object_get(reply, "notes"), index, note)
        if (json_is_string(note))
            runner_tell(runner, "probe %s: %s", lookout->probe->name, json_string_value(note));
}

bool lookouts_choose(Runner *runner, GError **error)
{
    PTR_ARRAY_FOREACH (const NamedProbe, probe, runner->experiment->probes) {
        if (probe->hosts)
            return raise_error(error, ERROR_REFUSED, "probe %s cannot run on hosts", probe->name);
        if (probe_is_passive(probe->spec))
            post_of(runner, runner->setup.roster->here)->enlisted = true;
    }
    return true;
}

void lookouts_post(Runner *runner)
{
    PTR_ARRAY_FOREACH (const NamedProbe, probe, runner->experiment->probes) {
        if (!probe_is_passive(probe->spec))
            continue;
        Lookout *lookout = g_new(Lookout, 1);
        *lookout =
            (Lookout){runner, probe, NEVER,
                      .open = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, g_free)};
        g_ptr_array_add(runner->lookouts, lookout);
        runner->plans_awaited++;
        Post *post = post_of(runner, runner->setup.roster->here);
        post->hooked |= !runner->result->dry_run;
        session_request(post->session, "observe",
                        json_pack("{si sO sb}", "probe", probe->index, "scope",
                                  probe_calls_scope(probe->spec), "dry_run",
                                  runner->result->dry_run),
                        lookout_on_reply, lookout);
    }
}

void lookout_free(Lookout *lookout)
{
    g_hash_table_unref(lookout->open);
    g_free(lookout);
}

static Instant lookout_instant(const Lookout *lookout, const json_t *microseconds)
{
    return MIN(lookout->origin +
                   CLAMP(json_integer_value(microseconds), 0, NEVER / SECOND) * MICROSECOND,
               lookout->runner->now);
}

static Track *lookout_track(const Lookout *lookout)
{
    return monitor_track(lookout->runner->monitor, lookout->probe->index);
}

static uint64_t lookout_begin_sample(Lookout *lookout, Instant start)
{
    const Runner *runner = lookout->runner;
    lookout->complete = start;
    monitor_begin_unjudged(runner->monitor, lookout->probe->index, lookout->serial, start);
    return lookout->serial++;
}

static void lookout_finish_sample(Lookout *lookout, Sample sample)
{
    const Runner *runner = lookout->runner;
    sample.value = NAN;
    lookout->tripped |=
        monitor_finish(runner->monitor, lookout->probe->index, &sample, runner->now);
}

static void lookout_begin_call(Lookout *lookout, json_int_t id, Instant at)
{
    if (g_hash_table_contains(lookout->open, &id))
        return;
    OpenCall *call = g_new(OpenCall, 1);
    *call = (OpenCall){id, .start = MAX(at, lookout->complete), .link.data = call};
    call->serial = lookout_begin_sample(lookout, call->start);
    g_hash_table_insert(lookout->open, &call->id, call);
    g_queue_push_tail_link(&lookout->timely, &call->link);
    if (lookout_track(lookout))
        track_begin(lookout_track(lookout), call->serial, call->start);
}

static void lookout_sample_call(Lookout *lookout, OpenCall *call, Sample sample)
{
    if (!call->link.data)
        return;
    g_queue_unlink(&lookout->timely, &call->link);
    call->link.data = NULL;
    sample.serial = call->serial;
    sample.start = call->start;
    lookout_finish_sample(lookout, sample);
}

static void lookout_end_call(Lookout *lookout, OpenCall *call, const json_t *event)
{
    static const struct {
        Ending ending;
        const char *failure;
    } endings[] = {
        [CALL_ANSWERED] = {ENDING_OK, NULL},
        [CALL_REFUSED] = {ENDING_FAILED, "no connection"},
        [CALL_BROKEN] = {ENDING_FAILED, "closed by the server"},
        [CALL_ABANDONED] = {ENDING_GIVEN_UP, "the caller gave up"},
        [CALL_EMPTY] = {ENDING_EMPTY, NULL},
        [CALL_UNREACHED] = {ENDING_UNREACHED, "no connection"},
        [CALL_AHEAD] = {ENDING_EMPTY, NULL},
    };
    size_t how =
        MIN((size_t)json_integer_value(json_array_get(event, 2)), G_N_ELEMENTS(endings) - 1);
    Episode episode = {call->serial,
                       .end = MAX(lookout_instant(lookout, json_array_get(event, 1)), call->start),
                       .marks = (uint32_t)json_integer_value(json_array_get(event, 4)),
                       .status = (uint16_t)json_integer_value(json_array_get(event, 3)),
                       .ending = endings[how].ending};
    Sample sample = {
        .end = episode.end, .detail = endings[how].failure, .unanswered = endings[how].failure};
    char status[16];
    if (how == CALL_ANSWERED && episode.status >= FIRST_ERROR_STATUS) {
        g_snprintf(status, sizeof status, "status %d", episode.status);
        sample.detail = status;
        episode.ending = ENDING_REJECTED;
    }
    sample.outcome = sample.detail ? SAMPLE_FAILED : how == CALL_AHEAD ? SAMPLE_IDLE : SAMPLE_OK;
    if (lookout_track(lookout))
        track_end(lookout_track(lookout), &episode);
    lookout_sample_call(lookout, call, sample);
    g_hash_table_remove(lookout->open, &call->id);
}

static void lookout_take_event(Lookout *lookout, const json_t *event)
{
    json_int_t id = json_integer_value(json_array_get(event, 0));
    Instant at = lookout_instant(lookout, json_array_get(event, 1));
    OpenCall *call = g_hash_table_lookup(lookout->open, &id);
    if (json_array_size(event) == 2 &&
        at >= monitor_scene(lookout->runner->monitor, 0).baseline_start)
        lookout_begin_call(lookout, id, at);
    else if (json_array_size(event) > 2 && call)
        lookout_end_call(lookout, call, event);
}

/* The missed calls may lie anywhere in the time that the message covers. */
static void lookout_take_gap(Lookout *lookout, const json_t *message)
{
    const char *gap = json_string_value(json_object_get(message, "gap"));
    if (!gap)
        return;
    Instant from = lookout->complete;
    Instant until = MAX(lookout_instant(lookout, json_object_get(message, "complete")), from);
    lookout_finish_sample(lookout, (Sample){lookout_begin_sample(lookout, from), from, until,
                                            .outcome = SAMPLE_MISSING, .detail = gap});
    if (lookout_track(lookout))
        track_note_gap(lookout_track(lookout), until, gap);
}

/* Tells the conditions that time has passed, with calls or without. */
static void lookout_take_report(Lookout *lookout, const json_t *message)
{
    Instant before = lookout->complete;
    Instant complete = MAX(lookout_instant(lookout, json_object_get(message, "complete")), before);
    for (OpenCall *call = NULL; (call = g_queue_peek_head(&lookout->timely)) &&
                                complete - call->start >= lookout->probe->spec->timeout;)
        lookout_sample_call(lookout, call,
                            (Sample){.end = complete,
                                     .outcome = SAMPLE_FAILED,
                                     .detail = "timeout",
                                     .unanswered = true});
    lookout_finish_sample(lookout, (Sample){lookout_begin_sample(lookout, complete), complete,
                                            complete, .outcome = SAMPLE_IDLE});
    Track *track = lookout_track(lookout);
    if (track)
        track_note_vitals(track, (Vitals){complete, (uint64_t)message_integer(message, "served"),
                                          (uint64_t)message_integer(message, "other"),
                                          (unsigned)message_integer(message, "processes"),
                                          (uint64_t)message_integer(message, "overlaps")});
}

void lookouts_on_message(Post *post, const json_t *message)
{
    Runner *runner = post->runner;
    PTR_ARRAY_FOREACH (Lookout, lookout, runner->lookouts) {
        if (lookout->probe->index != message_integer(message, "probe"))
            continue;
        Duration elapsed = CLAMP(message_integer(message, "now"), 0, NEVER / SECOND) * MICROSECOND;
        lookout->origin = MIN(lookout->origin, runner->now - elapsed);
        if (!runner->monitor)
            return;
        lookout->complete =
            MAX(lookout->complete, monitor_scene(runner->monitor, 0).baseline_start);
        lookout_take_gap(lookout, message);
        size_t index = 0;
        const json_t *event = NULL;
        json_array_foreach (json_object_get(message, "events"), index, event)
            lookout_take_event(lookout, event);
        lookout_take_report(lookout, message);
        if (lookout->tripped)
            runner_trip(runner);
        lookout->tripped = false;
    }
}
