/* Turns one host's reports of a probe into samples, on the controller's clock. */
#include <math.h>

#include "common/calls.h"
#include "common/protocol.h"
#include "common/text.h"
#include "controller/runner/lookout.h"
#include "probes/parcel.h"

/* If no report in that time came sooner than this, the agent's clock runs slow. */
#define CALIBRATION_INTERVAL MINUTE
#define DRIFT_TOLERANCE (20 * MILLISECOND)

typedef struct {
    json_int_t id;
    uint64_t serial;
    Instant start;
    GList link; /* in `timely`, if its data is set */
} OpenCall;

Reporter *reporter_new(Lookout *lookout, unsigned host)
{
    Reporter *reporter = g_new(Reporter, 1);
    *reporter =
        (Reporter){lookout, lookout->posts->pdata[host], host, NEVER,
                   .open = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, g_free)};
    return reporter;
}

void reporter_free(Reporter *reporter)
{
    g_hash_table_unref(reporter->open);
    g_free(reporter);
}

static bool reporter_is_passive(const Reporter *reporter)
{
    return probe_is_passive(reporter->lookout->probe->spec);
}

static Confluence *reporter_confluence(const Reporter *reporter)
{
    return monitor_probe_confluence(reporter->lookout->runner->monitor,
                                    reporter->lookout->probe->index);
}

static Duration reporter_elapsed(const Reporter *reporter, const json_t *time)
{
    Duration unit = reporter_is_passive(reporter) ? MICROSECOND : 1;
    return CLAMP(json_integer_value(time), 0, NEVER / 4 / unit) * unit;
}

static void reporter_calibrate(Reporter *reporter, const json_t *message)
{
    Instant now = reporter->lookout->runner->now;
    Instant origin = now - reporter_elapsed(reporter, json_object_get(message, "now"));
    reporter->origin = MIN(reporter->origin, origin);
    reporter->least_delay = MIN(reporter->least_delay, origin - reporter->origin);
    if (now - reporter->calibrated < CALIBRATION_INTERVAL)
        return;
    reporter->origin += reporter->least_delay > DRIFT_TOLERANCE ? reporter->least_delay : 0;
    reporter->least_delay = NEVER;
    reporter->calibrated = now;
}

static Instant reporter_instant(const Reporter *reporter, const json_t *time)
{
    return MIN(reporter->origin + reporter_elapsed(reporter, time), reporter->lookout->runner->now);
}

/* Only the calls of a single host are kept one by one. The confluence keeps requests. */
static Track *reporter_track(const Reporter *reporter)
{
    return reporter_is_passive(reporter) && reporter->lookout->posts->len == 1
               ? reporter_confluence(reporter)->track
               : NULL;
}

static uint64_t reporter_begin_sample(Reporter *reporter, Instant start)
{
    reporter->complete = start;
    confluence_begin(reporter_confluence(reporter), reporter->host, reporter->serial, start);
    return reporter->serial++;
}

static void reporter_finish_sample(Reporter *reporter, Sample sample)
{
    Instant now = reporter->lookout->runner->now;
    g_autofree char *detail = sample.detail ? text_printable(sample.detail, -1) : NULL;
    g_autofree char *blamed = detail ? post_blame(reporter->post, detail) : NULL;
    sample.detail = blamed;
    sample.value = reporter_is_passive(reporter) ? NAN : sample.value;
    confluence_finish(reporter_confluence(reporter), reporter->host, &sample, now);
    reporter->tripped |= confluence_judge(reporter_confluence(reporter), now);
}

static void reporter_begin_call(Reporter *reporter, json_int_t id, Instant at)
{
    if (g_hash_table_contains(reporter->open, &id))
        return;
    OpenCall *call = g_new(OpenCall, 1);
    *call = (OpenCall){id, .start = MAX(at, reporter->complete), .link.data = call};
    call->serial = reporter_begin_sample(reporter, call->start);
    g_hash_table_insert(reporter->open, &call->id, call);
    g_queue_push_tail_link(&reporter->timely, &call->link);
    if (reporter_track(reporter))
        track_begin(reporter_track(reporter), call->serial, call->start);
}

static void reporter_sample_call(Reporter *reporter, OpenCall *call, Sample sample)
{
    if (!call->link.data)
        return;
    g_queue_unlink(&reporter->timely, &call->link);
    call->link.data = NULL;
    sample.serial = call->serial;
    sample.start = call->start;
    reporter_finish_sample(reporter, sample);
}

/* A server is not to blame for a bad request, unless it was too slow or too busy for it. */
static bool status_is_failure(unsigned status, bool served)
{
    return served ? status >= 500 || status == 408 || status == 429 : status >= 400;
}

static void reporter_end_call(Reporter *reporter, OpenCall *call, const json_t *event)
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
    Episode episode = {
        call->serial, .end = MAX(reporter_instant(reporter, json_array_get(event, 1)), call->start),
        .marks = (uint32_t)json_integer_value(json_array_get(event, 4)),
        .status = (uint16_t)json_integer_value(json_array_get(event, 3)),
        .ending = endings[how].ending};
    Sample sample = {
        .end = episode.end, .detail = endings[how].failure, .unanswered = endings[how].failure};
    bool served = probe_watches_served(reporter->lookout->probe->spec);
    bool idle = how == CALL_AHEAD || (served && how == CALL_EMPTY);
    char status[16];
    if (how == CALL_ANSWERED && status_is_failure(episode.status, served)) {
        g_snprintf(status, sizeof status, "status %d", episode.status);
        sample.detail = status;
        episode.ending = ENDING_REJECTED;
    }
    sample.outcome = sample.detail ? SAMPLE_FAILED : idle ? SAMPLE_IDLE : SAMPLE_OK;
    if (reporter_track(reporter))
        track_end(reporter_track(reporter), &episode);
    reporter_sample_call(reporter, call, sample);
}

static void reporter_take_event(Reporter *reporter, const json_t *event, Instant first)
{
    json_int_t id = json_integer_value(json_array_get(event, 0));
    Instant at = reporter_instant(reporter, json_array_get(event, 1));
    OpenCall *call = g_hash_table_lookup(reporter->open, &id);
    if (json_array_size(event) == 2 && at >= first)
        reporter_begin_call(reporter, id, at);
    if (json_array_size(event) <= 2 || !call)
        return;
    if (reporter_is_passive(reporter))
        reporter_end_call(reporter, call, event);
    else
        reporter_sample_call(reporter, call, sample_unpack(event, call->start));
    g_hash_table_remove(reporter->open, &id);
}

/* The missed calls may lie anywhere in the time that the message covers. */
static void reporter_take_gap(Reporter *reporter, const json_t *message)
{
    const char *gap = json_string_value(json_object_get(message, "gap"));
    if (!gap)
        return;
    Instant from = reporter->complete;
    Instant until = MAX(reporter_instant(reporter, json_object_get(message, "complete")), from);
    reporter_finish_sample(reporter, (Sample){reporter_begin_sample(reporter, from), from, until,
                                              .outcome = SAMPLE_MISSING, .detail = gap});
    if (reporter_track(reporter))
        track_note_gap(reporter_track(reporter), until, gap);
}

/* Tells the conditions that time has passed, with calls or without. */
static void reporter_pass_time(Reporter *reporter, const json_t *message, Instant complete)
{
    for (OpenCall *call = NULL; (call = g_queue_peek_head(&reporter->timely)) &&
                                complete - call->start >= reporter->lookout->probe->spec->timeout;)
        reporter_sample_call(reporter, call,
                             (Sample){.end = complete,
                                      .outcome = SAMPLE_FAILED,
                                      .detail = "timeout",
                                      .unanswered = true});
    reporter_finish_sample(reporter, (Sample){reporter_begin_sample(reporter, complete), complete,
                                              complete, .outcome = SAMPLE_IDLE});
    Track *track = reporter_track(reporter);
    if (track)
        track_note_vitals(track, (Vitals){complete, (uint64_t)message_integer(message, "served"),
                                          (uint64_t)message_integer(message, "other"),
                                          (unsigned)message_integer(message, "processes"),
                                          (uint64_t)message_integer(message, "overlaps")});
}

bool reporter_take(Reporter *reporter, const json_t *message)
{
    const Runner *runner = reporter->lookout->runner;
    reporter_calibrate(reporter, message);
    if (!runner->monitor)
        return false;
    Confluence *confluence = reporter_confluence(reporter);
    Instant first = monitor_scene(runner->monitor, 0).baseline_start;
    reporter->complete = MAX(reporter->complete, first);
    reporter->tripped = false;
    if (reporter->lookout->contrasted)
        confluence_mark(confluence, reporter->host, post_is_struck_now(reporter->post),
                        runner->now);
    reporter_take_gap(reporter, message);
    size_t index = 0;
    const json_t *event = NULL;
    json_array_foreach (json_object_get(message, "events"), index, event)
        reporter_take_event(reporter, event, first);
    reporter->complete =
        MAX(reporter_instant(reporter, json_object_get(message, "complete")), reporter->complete);
    if (reporter_is_passive(reporter))
        reporter_pass_time(reporter, message, reporter->complete);
    confluence_hear(confluence, reporter->host, reporter->complete);
    return confluence_judge(confluence, runner->now) || reporter->tripped;
}
