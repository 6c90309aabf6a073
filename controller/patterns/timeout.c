#include <math.h>

#include "controller/patterns/background.h"

/* A caller may drop its call as soon as its own client has left. */
#define ECHO (50 * MILLISECOND)

/* A request may take this many times as long as usual to get to its call. */
#define LEAD_FACTOR 1.5

/* A target's calls close as it dies, and a busy agent may see that it is gone this much later. */
#define DEATH_NOTICE SECOND

/* A call that was let hang this many times as long as others shows that theirs was no timeout. */
#define OUTLASTING 1.5

#define SAME_AGE 1.25

typedef struct {
    ProbeChoice calls;
    Duration within;
} Settings;

static const Param params[] = {
    {"calls", &param_probe, offsetof(Settings, calls), "the probe that watches the dependency",
     .flags = PARAM_REQUIRED},
    {"within", &param_duration, offsetof(Settings, within), "how soon the caller must give up",
     .flags = PARAM_REQUIRED | PARAM_POSITIVE, .maximum = (double)HOUR},
    {0},
};

static bool validate(void *settings, const Node *map, GHashTable *probes, GError **error)
{
    return probe_choose(&((Settings *)settings)->calls, WANT_CALLS, map, "calls", probes, error);
}

/* Of the lengths of the baseline's successes; or 0. */
static double baseline_length(const Scene *scene, const Track *track, double quantile)
{
    g_autoptr(GArray) lengths = numbers_new();
    Stretch baseline = scene_baseline(scene, track);
    STRETCH_FOREACH (episode, baseline)
        if (episode->ending == ENDING_OK)
            numbers_add(lengths, (double)(episode->end - episode->start));
    return lengths->len ? numbers_quantile(lengths, quantile) : 0;
}

/* For each track: how long after its start a request may make a call. The time that it usually
 * spends in the call cannot come before the call. */
static GArray *scene_leads(const Scene *scene, const Track *calls)
{
    GArray *leads = numbers_new();
    double inside = baseline_length(scene, calls, 0.1);
    PTR_ARRAY_FOREACH (const Track, track, scene->tracks)
        numbers_add(leads, fmax(LEAD_FACTOR * (baseline_length(scene, track, 0.5) - inside), ECHO));
    return leads;
}

/* The probe whose request could have made the call, and timed out as it was dropped; or NULL. */
static const NamedProbe *call_find_deserter(const Scene *scene, const GArray *leads,
                                            const Episode *call)
{
    PTR_ARRAY_FOREACH (const Track, track, scene->tracks) {
        if (probe_is_passive(track->probe->spec))
            continue;
        Duration lead = (Duration)g_array_index(leads, double, track->probe->index);
        Stretch near = track_stretch(track, call->start - lead, call->start);
        STRETCH_FOREACH (request, near)
            if (request->ending == ENDING_GIVEN_UP && llabs(call->end - request->end) <= ECHO)
                return track->probe;
    }
    return NULL;
}

/* A caller that shuts a connection down as it is being made looks like a host that is unreachable.
 * But that ends all such calls at once, and a timeout ends each at the same age. */
static bool calls_expire_unreached(const GPtrArray *calls)
{
    g_autoptr(GArray) lengths = numbers_new();
    const Episode *before = NULL;
    bool staggered = false;
    PTR_ARRAY_FOREACH (const Episode, call, calls) {
        if (call->ending != ENDING_UNREACHED)
            continue;
        numbers_add(lengths, (double)(call->end - call->start));
        staggered |= before && call->start < before->end;
        before = call;
    }
    double shortest = numbers_quantile(lengths, 0.1);
    return staggered && lengths->len >= 3 && shortest >= ECHO &&
           numbers_quantile(lengths, 0.9) <= SAME_AGE * shortest;
}

typedef struct {
    bool expiring; /* calls that end unreached were given up */
    const GArray *leads;
    Instant death; /* of the target, after the step; or NEVER */
    GArray *timeouts;
    Instant first_timeout; /* or NEVER */
    unsigned late, deserted, orphaned;
    Duration longest, longest_deserted;
    const NamedProbe *deserter;
} Tally;

static void tally_add(Tally *tally, const Scene *scene, const Episode *call, Duration length,
                      Duration within)
{
    bool given_up =
        call->ending == ENDING_GIVEN_UP || (call->ending == ENDING_UNREACHED && tally->expiring);
    bool orphaned = given_up && call->end >= tally->death - DEATH_NOTICE;
    const NamedProbe *deserter = given_up ? call_find_deserter(scene, tally->leads, call) : NULL;
    tally->longest = MAX(tally->longest, length);
    tally->late += length > within;
    tally->deserted += deserter != NULL;
    tally->longest_deserted = MAX(tally->longest_deserted, deserter ? length : 0);
    tally->deserter = deserter ? deserter : tally->deserter;
    tally->orphaned += orphaned;
    if (!given_up || deserter || orphaned)
        return;
    numbers_add(tally->timeouts, (double)length);
    tally->first_timeout = MIN(tally->first_timeout, call->end);
}

static bool tally_report(const Tally *tally, const Settings *settings, Finding *finding)
{
    unsigned count = tally->timeouts->len;
    double timeout = numbers_quantile(tally->timeouts, 0.5);
    finding_note(finding, "timeout", UNIT_DURATION, timeout, true);
    finding_note(finding, "longest_wait", UNIT_DURATION, (double)tally->longest,
                 count == 0 && tally->late);
    finding_note(finding, "timed_out", UNIT_NUMBER, count, false);
    if (count > 0)
        finding_say(finding, "the caller gave up on %u call%s, after %s", count,
                    count == 1 ? "" : "s", TIME(timeout));
    if (tally->late > 0)
        return finding_break(finding, "%u call%s waited longer than %s, up to %s", tally->late,
                             tally->late == 1 ? "" : "s", TIME(settings->within),
                             TIME(tally->longest));
    if (count == 0 && tally->orphaned)
        return finding_doubt(finding, "its calls ended only as the target died, after the step");
    if (tally->deserter &&
        (tally->deserted > count || (double)tally->longest_deserted > OUTLASTING * timeout))
        return finding_doubt(finding,
                             "the caller gave up only when the probe '%s' did: give that a "
                             "'timeout' above %s",
                             tally->deserter->name,
                             TIME((double)settings->within +
                                  g_array_index(tally->leads, double, tally->deserter->index)));
    return count > 0 ||
           finding_doubt(finding, "no call hung until the caller gave up: the longest took %s",
                         TIME(tally->longest));
}

/* Whether a call of the step has yet to end, or to overrun. */
static bool calls_are_undecided(const Track *track, const Scene *scene, Duration within)
{
    Stretch stretch = track_stretch(track, scene->from, scene->end);
    STRETCH_FOREACH (call, stretch)
        if (call->ending == ENDING_PENDING &&
            track_is_behind(track, scene, call->start + within + MILLISECOND, false))
            return true;
    return false;
}

static bool judge(const void *untyped, const Scene *scene, Finding *finding)
{
    const Settings *settings = untyped;
    const Track *track = scene_track(scene, settings->calls);
    if (track_is_behind(track, scene, scene->end, false) ||
        calls_are_undecided(track, scene, settings->within))
        return false;
    if (finding_lacks_calls(finding, scene, track))
        return true;
    Instant death = target_find_death(track, scene->start);
    if (death <= scene->end)
        return finding_break(finding, "the target died");
    g_autoptr(Background) background = background_new(scene, track, NULL);
    g_autoptr(GPtrArray) calls = background_subtract(background, scene->from, scene->end);
    if (calls->len == 0)
        return finding_doubt(finding, "the target made no call during the step");
    g_autoptr(GArray) timeouts = numbers_new();
    g_autoptr(GArray) leads = scene_leads(scene, track);
    Tally tally = {calls_expire_unreached(calls), leads, death, timeouts, .first_timeout = NEVER};
    PTR_ARRAY_FOREACH (const Episode, call, calls)
        tally_add(&tally, scene, call, episode_length(call, MAX(track->frontier, call->start)),
                  settings->within);
    if (timeouts->len > 0 && !tally.late &&
        track_is_behind(track, scene, tally.first_timeout + DEATH_NOTICE, false))
        return false;
    return tally_report(&tally, settings, finding);
}

const PatternKind timeout_kind = {
    .name = "timeout",
    .summary = "The caller gives up on a hung dependency in time",
    .params = params,
    .settings_size = sizeof(Settings),
    .validate = validate,
    .judge = judge,
};
