/* A breaker is open when the target goes on serving, is waiting for nothing, and yet hardly calls.
 */
#include <math.h>

#include "controller/patterns/background.h"

#define FEWEST_BASELINE_CALLS 5

/* Of the baseline's rate of calls: the most that trials may come to, and the least once closed. */
#define MOST_TRIALS 0.3
#define LEAST_RESUMED 0.6

/* Trials in large rounds may come to more, if they leave this share of the time to long pauses. */
#define MOST_ROUNDS 0.45
#define LEAST_PAUSED 0.5

/* The last rest is this many times the first, if they grow. */
#define GROWTH 2.5

/* Of the baseline's rate of replies, for the load to be going on. */
#define LEAST_SERVED 0.5

/* While some probe gets no answer, other routes must not make up for it. */
#define NEARLY_ALL_SERVED 0.9

/* Of the time that it is open, the least with no call in flight. */
#define LEAST_REST 0.1

/* A round of trials may be twice what it took to open, or this many. */
#define LARGEST_ROUND 20

/* A step ends a little after its fault does, and calls that were held up come in a rush then. */
#define END_SLACK (100 * MILLISECOND)

/* Of the rounds of trials, how many have their time reported. */
#define MOST_LISTED 200

#define SHORTEST_PAUSE (100 * MILLISECOND)
#define SHORTEST_PROOF (500 * MILLISECOND)

typedef struct {
    ProbeChoice calls;
    Duration opens_within, closes_within;
} Settings;

static const Param params[] = {
    {"calls", &param_probe, offsetof(Settings, calls), "the probe that watches the dependency",
     .flags = PARAM_REQUIRED},
    {"opens_within", &param_duration, offsetof(Settings, opens_within),
     "how soon it must open (default: within the step)", .flags = PARAM_POSITIVE},
    {"closes_within", &param_duration, offsetof(Settings, closes_within),
     "how soon after the step it must close", .flags = PARAM_POSITIVE | PARAM_QUIET,
     .fallback = "30s", .maximum = (double)HOUR},
    {0},
};

static bool validate(void *settings, const Node *map, GHashTable *probes, GError **error)
{
    return probe_choose(&((Settings *)settings)->calls, WANT_CALLS, map, "calls", probes, error);
}

typedef struct {
    const Scene *scene;
    const Background *background;
    GPtrArray *calls; /* of the load, during the step */
    Duration pause;   /* a gap this long is no accident */
    unsigned trials;  /* the index of the first call after it opened */
    Instant opened;
} Inquest;

static const Episode *call_at(const GPtrArray *calls, unsigned index)
{
    return calls->pdata[index];
}

/* When the call after that one starts, or else the step's end. */
static Instant inquest_next(const Inquest *inquest, unsigned index)
{
    return index < inquest->calls->len ? call_at(inquest->calls, index)->start
                                       : inquest->scene->end;
}

/* The time from `since` to that call, if it is twice a pause. */
static Duration inquest_lull(const Inquest *inquest, unsigned index, Instant since)
{
    Duration gap = inquest_next(inquest, index) - since;
    return gap >= 2 * inquest->pause ? gap : 0;
}

/* The first pause after which calls stay rare. It opened before the next call would have come. */
static bool inquest_find_opening(Inquest *inquest)
{
    double rate = inquest->background->load_rate;
    Duration paused = inquest_lull(inquest, 0, inquest->scene->start);
    for (unsigned index = 0; index < inquest->calls->len; index++)
        paused += inquest_lull(inquest, index + 1, inquest_next(inquest, index));
    for (unsigned index = 0; index <= inquest->calls->len; index++) {
        const Episode *last = index > 0 ? call_at(inquest->calls, index - 1) : NULL;
        Instant since = last ? last->start : inquest->scene->start;
        Duration left = inquest->scene->end - since;
        double most = (double)paused >= LEAST_PAUSED * (double)left ? MOST_ROUNDS : MOST_TRIALS;
        paused -= inquest_lull(inquest, index, since);
        if (inquest_next(inquest, index) - since < inquest->pause ||
            per_second(inquest->calls->len - index, left) > most * rate)
            continue;
        inquest->trials = index;
        inquest->opened = last ? MIN(last->end, since + (Duration)(SECOND / rate)) : since;
        inquest->opened = MAX(inquest->opened, inquest->scene->start);
        return true;
    }
    return false;
}

/* A full pool makes no new calls either, but it is never at rest. */
static bool inquest_finds_rest(const Inquest *inquest)
{
    Instant busy = inquest->scene->start;
    Duration rested = 0;
    for (unsigned index = 0; index <= inquest->calls->len; index++) {
        Duration rest = inquest_next(inquest, index) - busy;
        if (index >= inquest->trials && rest >= inquest->pause / 2)
            rested += rest;
        if (index < inquest->calls->len)
            busy = MAX(busy, MIN(call_at(inquest->calls, index)->end, inquest->scene->end));
    }
    return rested >= inquest->pause &&
           (double)rested >= LEAST_REST * (double)(inquest->scene->end - inquest->opened);
}

/* Whether there were trials, though no call that was in flight ended to make room for them. */
static bool inquest_finds_room(const Inquest *inquest)
{
    bool room = inquest->trials < inquest->calls->len;
    PTR_ARRAY_FOREACH (const Episode, call, inquest->calls)
        room &= call->end < inquest->opened + inquest->pause || call->end >= inquest->scene->end ||
                call->start < inquest->scene->start + inquest->pause;
    return room;
}

/* What the target sent between the two, as a share of the baseline's rate: its replies, or if it
 * serves nobody, as a queue's consumer does, its other traffic. NAN if it had neither. */
static double inquest_activity(const Inquest *inquest, Instant from, Instant until)
{
    const Track *track = inquest->background->calls;
    Vitals marks[] = {track_vitals(track, inquest->scene->baseline_start),
                      track_vitals(track, inquest->scene->baseline_end), track_vitals(track, from),
                      track_vitals(track, until)};
    bool serves = (marks[1].served - marks[0].served) * 4 >= marks[1].other - marks[0].other;
    double rates[2];
    for (size_t index = 0; index < 2; index++) {
        const Vitals *first = &marks[2 * index], *last = first + 1;
        rates[index] =
            per_second((double)(serves ? last->served - first->served : last->other - first->other),
                       last->at - first->at);
    }
    return rates[0] > 0 ? rates[1] / rates[0] : NAN;
}

static bool scene_has_unanswered_load(const Scene *scene, Instant from)
{
    PTR_ARRAY_FOREACH (const Track, track, scene->tracks) {
        Stretch stretch = track_stretch(track, from, scene->end);
        size_t unanswered = 0;
        STRETCH_FOREACH (request, stretch)
            unanswered += request->ending == ENDING_FAILED || request->ending == ENDING_GIVEN_UP ||
                          request->end > scene->end;
        if (!probe_is_passive(track->probe->spec) && unanswered * 2 > stretch_length(stretch))
            return true;
    }
    return false;
}

/* True if the silence has another cause. */
static bool inquest_explain_silence(const Inquest *inquest, Finding *finding)
{
    const Scene *scene = inquest->scene;
    UnitText after = duration_format(inquest->opened - scene->start);
    double activity = inquest_activity(inquest, inquest->opened, scene->end);
    if (target_died(inquest->background->calls, scene->start, scene->end))
        return finding_break(finding, "calls stopped after %s, but the target had died",
                             after.text);
    if (!(activity >= NEARLY_ALL_SERVED) && scene_has_unanswered_load(scene, inquest->opened))
        return finding_break(finding, "calls fell after %s, but the target had stopped answering",
                             after.text);
    if (isnan(activity))
        return finding_doubt(finding,
                             "calls fell after %s, but nothing shows that load went on: "
                             "the target serves no connection that Squall can see",
                             after.text);
    if (activity < LEAST_SERVED)
        return finding_doubt(finding,
                             "calls fell after %s, but so did the load, to %s of the "
                             "baseline's",
                             after.text, SHARE(activity));
    if (!inquest_finds_rest(inquest) && inquest_finds_room(inquest))
        return finding_doubt(finding,
                             "calls fell after %s, but the target left earlier ones open, as a "
                             "full pool would: use a fault that ends them",
                             after.text);
    if (!inquest_finds_rest(inquest))
        return finding_break(finding,
                             "calls fell after %s only because earlier ones were still in flight",
                             after.text);
    return scene->end - inquest->opened < 2 * inquest->pause &&
           finding_doubt(finding, "calls stopped only as the step ended: lengthen it");
}

/* The calls that it took: those that failed, unless the fault leaves no sign of that. */
static unsigned inquest_count_calls(const Inquest *inquest)
{
    unsigned failed = 0, all = 0;
    for (unsigned index = 0; index < inquest->trials; index++) {
        failed += episode_failed(call_at(inquest->calls, index));
        all += call_at(inquest->calls, index)->start >= inquest->scene->start;
    }
    return failed ? failed : all;
}

/* Trials may come several at a time. The rest is from the end of one round to the next. */
static void inquest_report_trials(const Inquest *inquest, Finding *finding)
{
    g_autoptr(GArray) rests = numbers_new();
    json_t *starts = json_array();
    json_object_set_new(finding->figures, "trials_after", starts);
    Instant last_start = inquest->opened, rested = inquest->opened;
    unsigned round = 0, largest = 0;
    for (unsigned index = inquest->trials; index < inquest->calls->len; index++) {
        const Episode *call = call_at(inquest->calls, index);
        if (index == inquest->trials || call->start - last_start >= inquest->pause) {
            numbers_add(rests, (double)(call->start - MIN(rested, call->start)));
            if (rests->len <= MOST_LISTED)
                json_array_append_new(
                    starts, json_real((double)(call->start - inquest->scene->start) / SECOND));
            round = 0;
        }
        round += episode_failed(call);
        largest = MAX(largest, round);
        last_start = call->start;
        rested = call->end;
    }
    size_t checks = stretch_length(track_stretch(inquest->background->calls, inquest->opened,
                                                 inquest->scene->end)) -
                    (inquest->calls->len - inquest->trials);
    double first = rests->len ? g_array_index(rests, double, 0) : NAN;
    double last = rests->len ? g_array_index(rests, double, rests->len - 1) : NAN;
    double interval = numbers_quantile(rests, 0.5);
    finding_note(finding, "trials", UNIT_NUMBER, inquest->calls->len - inquest->trials, false);
    finding_note(finding, "trial_interval", UNIT_DURATION, interval, false);
    finding_note(finding, "background_calls", UNIT_NUMBER, (double)checks, false);
    if (last > GROWTH * first && last == numbers_quantile(rests, 1))
        finding_say(finding, "tried again after rests that grew from %s to %s", TIME(first),
                    TIME(last));
    else if (rests->len > 0)
        finding_say(finding, "tried again every %s", TIME(interval));
    else
        finding_say(finding, "made no trial%s", checks ? " beside its background calls" : "");
    if (largest > MAX(LARGEST_ROUND, 2 * inquest->trials))
        finding_break(finding, "it then let %u failing calls through in a row", largest);
}

/* The start of the first steady run of good calls after the step, or NEVER. */
static Instant closing_find(const Inquest *inquest, Duration proof)
{
    const Track *track = inquest->background->calls;
    g_autoptr(GPtrArray) calls =
        background_subtract(inquest->background, inquest->scene->end, NEVER);
    unsigned first = 0;
    for (unsigned index = 0; index < calls->len; index++) {
        const Episode *call = call_at(calls, index);
        if (episode_failed(call) ||
            (call->ending == ENDING_PENDING && track->frontier - call->start > proof)) {
            first = index + 1;
            continue;
        }
        if (index > first && call->start - call_at(calls, index - 1)->start >= inquest->pause)
            first = index;
        while (call->start - call_at(calls, first)->start >= proof) {
            Instant start = call_at(calls, first)->start;
            if (per_second(index - first, call->start - start) >=
                LEAST_RESUMED * inquest->background->load_rate)
                return start;
            first++;
        }
    }
    return NEVER;
}

static bool inquest_judge_closing(const Inquest *inquest, const Settings *settings,
                                  Finding *finding)
{
    const Scene *scene = inquest->scene;
    const Track *track = inquest->background->calls;
    Duration proof = MAX(SHORTEST_PROOF, 2 * inquest->pause);
    Instant closed = closing_find(inquest, proof),
            last = scene->end + settings->closes_within + proof + inquest->pause;
    if (closed == NEVER && track_is_behind(track, scene, last, false))
        return false;
    if (finding_lacks_data(finding, scene, track, closed == NEVER ? last : closed))
        return true;
    if (closed == NEVER && !(inquest_activity(inquest, scene->end, last) >= LEAST_SERVED) &&
        !target_died(track, scene->end, last))
        return finding_doubt(finding,
                             "the load fell after the step, so its closing could not be seen");
    if (closed == NEVER)
        return finding_break(finding, "it had not closed %s after the step",
                             TIME(settings->closes_within));
    finding_note(finding, "closed_after", UNIT_DURATION, (double)(closed - scene->end), false);
    finding_say(finding, "and closed %s after the step", TIME(closed - scene->end));
    if (closed - scene->end > settings->closes_within)
        finding_break(finding, "it had to close within %s", TIME(settings->closes_within));
    return true;
}

static bool inquest_report_closed(const Inquest *inquest, Finding *finding)
{
    Duration length = inquest->scene->end - inquest->scene->start;
    if (length < 2 * inquest->pause)
        return finding_doubt(finding, "at %s of calls, the step must last %s to show a breaker",
                             RATE(inquest->background->load_rate),
                             TIME(2 * inquest->pause + END_SLACK));
    finding_note(finding, "calls", UNIT_NUMBER, inquest->calls->len, false);
    return finding_break(
        finding, "it never opened: calls went on at %s, against %s in the baseline",
        RATE(per_second(inquest->calls->len, length)), RATE(inquest->background->load_rate));
}

static bool judge(const void *untyped, const Scene *scene, Finding *finding)
{
    const Settings *settings = untyped;
    const Track *track = scene_track(scene, settings->calls);
    if (track_is_behind(track, scene, scene->end, false))
        return false;
    if (finding_lacks_calls(finding, scene, track))
        return true;
    g_autoptr(Background) background = background_new(scene, track, NULL);
    double seen =
        background->load_rate * (double)(scene->baseline_end - scene->baseline_start) / SECOND;
    if (lround(seen) < FEWEST_BASELINE_CALLS)
        return finding_doubt(finding,
                             "the baseline had %.0f calls of the load, and it takes %d: add "
                             "load, or lengthen 'baseline'",
                             seen, FEWEST_BASELINE_CALLS);

    Scene struck = *scene;
    struck.end = MAX(scene->end - END_SLACK, scene->start);
    g_autoptr(GPtrArray) calls =
        background_subtract(background, scene->start - START_SLACK, struck.end);
    Duration pause =
        MAX((Duration)(3 * SECOND / background->load_rate), 2 * background->longest_gap);
    Inquest inquest = {&struck, background, calls, MAX(pause, SHORTEST_PAUSE), 0, 0};
    if (!inquest_find_opening(&inquest))
        return inquest_report_closed(&inquest, finding);
    if (inquest_explain_silence(&inquest, finding))
        return true;

    Duration took = inquest.opened - scene->start;
    unsigned count = inquest_count_calls(&inquest);
    json_object_set_new(finding->figures, "probe", json_string(settings->calls.name));
    finding_note(finding, "opened_after", UNIT_DURATION, (double)took, true);
    finding_note(finding, "calls_until_open", UNIT_NUMBER, count, false);
    finding_say(finding, "it opened after %u call%s and %s", count, count == 1 ? "" : "s",
                TIME(took));
    inquest_report_trials(&inquest, finding);
    if (settings->opens_within && took > settings->opens_within)
        return finding_break(finding, "it had to open within %s", TIME(settings->opens_within));
    inquest.scene = scene;
    return finding->outcome == CHECK_BROKEN || inquest_judge_closing(&inquest, settings, finding);
}

const PatternKind breaker_kind = {
    .name = "breaker",
    .summary = "Calls fall to occasional trials while load goes on, and return afterwards",
    .params = params,
    .settings_size = sizeof(Settings),
    .validate = validate,
    .judge = judge,
};
