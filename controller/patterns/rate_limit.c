#include <math.h>

#include "controller/patterns/evidence.h"

/* The load must be this much over the limit to show anything. */
#define LEAST_EXCESS 1.1

/* Of the excess, the share that may be slow or fail in some other way. */
#define STRAYS 0.05

typedef struct {
    ProbeChoice probe;
    double at_most, at_least;
    Duration within;
} Settings;

static const Param params[] = {
    {"probe", &param_probe, offsetof(Settings, probe), "the probe that sends too many requests",
     .flags = PARAM_REQUIRED},
    {"at_most", &param_rate, offsetof(Settings, at_most), "the most that may be served",
     .flags = PARAM_REQUIRED | PARAM_POSITIVE},
    {"at_least", &param_rate, offsetof(Settings, at_least),
     "the least that must be (default: a quarter of at_most)", .flags = PARAM_POSITIVE},
    {"within", &param_duration, offsetof(Settings, within), "how soon the excess is turned away",
     .flags = PARAM_POSITIVE | PARAM_QUIET, .fallback = "250ms"},
    {0},
};

static bool validate(void *untyped, const Node *map, GHashTable *probes, GError **error)
{
    Settings *settings = untyped;
    if (settings->at_least > settings->at_most)
        return node_fail(error, node_get(map, "at_least"), "'at_least' is above 'at_most'");
    return probe_choose(&settings->probe, WANT_LOAD, map, "probe", probes, error);
}

static bool request_was_turned_away(const Episode *request)
{
    return request->status == 429 || request->status == 503;
}

typedef struct {
    unsigned served, failed, slow;
    GArray *refusals; /* their latencies */
    int status;       /* of one that failed */
} Tally;

/* A probe may list 429 among the statuses that it expects. Only HTTP says why it fails. */
static void tally_add(Tally *tally, const Episode *request, const Settings *settings)
{
    bool http = g_str_equal(settings->probe.probe->spec->kind->name, "http");
    Duration latency = request->end - request->start - request->lag;
    if (http ? request_was_turned_away(request) : request->ending == ENDING_REJECTED) {
        numbers_add(tally->refusals, (double)latency);
        tally->slow += latency > settings->within;
    } else if (request->ending == ENDING_OK) {
        tally->served++;
    } else {
        tally->failed++;
        tally->status = request->status;
    }
}

static bool tally_judge(const Tally *tally, const Settings *settings, Duration span,
                        Finding *finding)
{
    double excess = tally->refusals->len + tally->failed;
    double least = settings->at_least ? settings->at_least : settings->at_most / 4;
    /* Where the step's edges fall can add one request, or take one away. */
    if (per_second(MAX(tally->served, 1) - 1, span) > settings->at_most)
        return finding_break(finding, "the limit is %s", RATE(settings->at_most));
    if (tally->failed > STRAYS * excess && tally->status)
        return finding_break(finding, "%u failed with another status than 429 or 503, such as %d",
                             tally->failed, tally->status);
    if (tally->failed > STRAYS * excess)
        return finding_break(finding, "%u got no answer, in place of a refusal", tally->failed);
    if (tally->slow > STRAYS * excess)
        return finding_break(finding, "%u refusals took longer than %s", tally->slow,
                             TIME(settings->within));
    if (per_second(tally->served + excess, span) < LEAST_EXCESS * settings->at_most)
        return finding_doubt(finding, "the probe must send well over %s to show a limit",
                             RATE(settings->at_most));
    if (tally->served == 0 || per_second(tally->served + 1, span) < least)
        return finding_break(finding, "at least %s must be served", RATE(least));
    if (tally->refusals->len == 0)
        finding_doubt(finding, "none was turned away, and the step is too short to tell if that "
                               "is wrong");
    return true;
}

static bool judge_step(const void *untyped, const Scene *scene, const Track *track,
                       Finding *finding)
{
    const Settings *settings = untyped;
    Stretch stretch = track_stretch(track, scene->from, scene->end);
    g_autoptr(GArray) refusals = numbers_new();
    Tally tally = {.refusals = refusals};
    STRETCH_FOREACH (request, stretch)
        tally_add(&tally, request, settings);

    Duration span = scene->end - scene->from;
    double admitted = per_second(tally.served, span),
           offered = per_second((double)stretch_length(stretch), span);
    double latency = numbers_quantile(refusals, 0.5);
    finding_note(finding, "admitted", UNIT_RATE, admitted, true);
    finding_note(finding, "offered", UNIT_RATE, offered, false);
    finding_note(finding, "turned_away", UNIT_NUMBER, refusals->len, false);
    finding_note(finding, "turned_away_in", UNIT_DURATION, latency, false);
    finding_say(finding, "of %s offered, %s were served", RATE(offered), RATE(admitted));
    if (refusals->len > 0)
        finding_say(finding, "and %u requests were turned away in %s", refusals->len,
                    TIME(latency));
    return tally_judge(&tally, settings, span, finding);
}

static bool judge(const void *settings, const Scene *scene, Finding *finding)
{
    return requests_judge(((const Settings *)settings)->probe, judge_step, settings, scene,
                          finding);
}

const PatternKind rate_limit_kind = {
    .name = "rate_limit",
    .summary = "The excess is turned away quickly, and the rest is served",
    .params = params,
    .settings_size = sizeof(Settings),
    .validate = validate,
    .judge = judge,
};
