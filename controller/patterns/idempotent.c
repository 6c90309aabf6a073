/* The load never rests, so effects are compared with requests by the lead of one count over the
 * other: it is the same after the step as before, if each request took effect once. */
#include <math.h>

#include "controller/patterns/evidence.h"

#define FEWEST_READINGS 3
#define DEFAULT_PATIENCE (10 * SECOND)

/* In the baseline, effects may be this share off the requests. */
#define DRIFT 0.1

typedef struct {
    ProbeChoice effects, per;
    Duration within;
} Settings;

static const Param params[] = {
    {"effects", &param_probe, offsetof(Settings, effects), "a probe whose value counts the effects",
     .flags = PARAM_REQUIRED},
    {"per", &param_probe, offsetof(Settings, per), "the probe whose requests each have one",
     .flags = PARAM_REQUIRED},
    {"within", &param_duration, offsetof(Settings, within),
     "how long after the step to watch for late effects (default: until they catch up, 10s at "
     "most)",
     .flags = PARAM_POSITIVE, .maximum = (double)HOUR},
    {0},
};

/* A reading that is taken between two requests is exact. */
static bool validate(void *untyped, const Node *map, GHashTable *probes, GError **error)
{
    Settings *settings = untyped;
    if (!probe_choose(&settings->effects, WANT_VALUE, map, "effects", probes, error) ||
        !probe_choose(&settings->per, WANT_LOAD, map, "per", probes, error))
        return false;
    if (settings->effects.probe == settings->per.probe)
        return node_fail(error, node_get(map, "per"), "'effects' and 'per' are two probes");
    settings->effects.probe->phase =
        MIN(probe_interval(settings->per.probe), probe_interval(settings->effects.probe)) * 2 / 3;
    return true;
}

/* Bounds on the lead of effects over requests. */
typedef struct {
    double least, most;
    unsigned readings;
} Lead;

/* Requests that had started by that moment; with `ended`, less those still under way. */
static double requests_by(const Track *load, Instant moment, bool ended)
{
    Stretch recent = track_stretch(
        load, moment - load->probe->spec->timeout - probe_interval(load->probe), moment);
    double count = stretch_length(recent) ? (double)recent.end[-1].serial + 1 : 0;
    STRETCH_FOREACH (request, recent)
        count -= ended && request->end > moment;
    return count;
}

/* Effects may trail their requests, so the highest lead that is certain counts for most. */
static Lead lead_measure(const Track *effects, const Track *load, Instant from, Instant until)
{
    Lead lead = {-INFINITY, INFINITY, 0};
    Stretch readings = track_stretch(effects, from, until);
    STRETCH_FOREACH (reading, readings) {
        if (reading->ending != ENDING_OK || !isfinite(reading->value) || reading->end > until)
            continue;
        lead.least = MAX(lead.least, reading->value - requests_by(load, reading->end, false));
        lead.most = MIN(lead.most, reading->value - requests_by(load, reading->start, true));
        lead.readings++;
    }
    lead.most = MAX(lead.most, lead.least);
    return lead;
}

/* While a backlog drains, the lead passes its old level on the way to a surplus. */
static bool lead_is_rising(const Track *effects, const Track *load, Instant from, Instant until)
{
    Instant middle = from + (until - from) / 2;
    return lead_measure(effects, load, from, middle).least <
           lead_measure(effects, load, middle, until).least;
}

static bool finding_doubt_drift(Finding *finding, const Scene *scene, const Track *effects,
                                const Track *load)
{
    Instant middle = (scene->baseline_start + scene->baseline_end) / 2;
    Lead early = lead_measure(effects, load, scene->baseline_start, middle);
    Lead late = lead_measure(effects, load, middle, scene->baseline_end);
    double allowed = MAX(1, DRIFT * (double)stretch_length(scene_baseline(scene, load)) / 2);
    if (early.readings == 0 || late.readings == 0)
        return finding_doubt(finding, "'%s' gave too few values in the baseline",
                             effects->probe->name);
    return (late.least - early.most > allowed || early.least - late.most > allowed) &&
           finding_doubt(finding,
                         "in the baseline, '%s' did not rise by one for each request of '%s'",
                         effects->probe->name, load->probe->name);
}

static unsigned stretch_failures(Stretch stretch)
{
    unsigned failures = 0;
    STRETCH_FOREACH (request, stretch)
        failures += episode_failed(request);
    return failures;
}

static bool judge_leads(Lead before, Lead after, size_t requests, unsigned failed, Finding *finding)
{
    double surplus = MAX(after.least - before.most, 0), missing = MAX(before.least - after.most, 0);
    finding_note(finding, "surplus", UNIT_NUMBER, surplus, true);
    finding_note(finding, "missing", UNIT_NUMBER, missing, false);
    finding_note(finding, "requests", UNIT_NUMBER, (double)requests, false);
    finding_note(finding, "failed", UNIT_NUMBER, failed, false);
    if (requests == 0)
        return finding_doubt(finding, "no request was sent during the step");
    if (surplus > 0)
        return finding_break(finding, "%zu requests had %.0f effect%s too many", requests, surplus,
                             surplus == 1 ? "" : "s");
    if (missing > failed)
        return finding_break(finding, "at least %.0f of %zu requests succeeded without an effect",
                             missing - failed, requests);
    if (missing > 0)
        return finding_doubt(finding,
                             "%.0f of %u failed requests had no effect, which could hide "
                             "others that had two",
                             missing, failed);
    if (after.most - before.least >= 1)
        return finding_doubt(finding,
                             "requests were always under way, so up to %.0f surplus effects could "
                             "hide: lower their rate",
                             after.most - before.least);
    finding_say(finding, "each of %zu requests took effect once", requests);
    return true;
}

static bool judge(const void *untyped, const Scene *scene, Finding *finding)
{
    const Settings *settings = untyped;
    const Track *effects = scene_track(scene, settings->effects),
                *load = scene_track(scene, settings->per);
    Duration window = MAX(SECOND, (FEWEST_READINGS + 1) * probe_interval(effects->probe));
    Stretch during = track_stretch(load, scene->start - START_SLACK, scene->end);
    Instant calm = scene->end;
    STRETCH_FOREACH (request, during)
        calm = MAX(calm, MIN(request->end, request->start + load->probe->spec->timeout));
    if (scene->now < calm + settings->within + window)
        return false;
    if (finding_lacks_data(finding, scene, load, scene->end) ||
        finding_doubt_drift(finding, scene, effects, load))
        return true;

    Lead before = lead_measure(effects, load, scene->start - window, scene->start);
    Lead after = lead_measure(effects, load, scene->now - window, scene->now);
    bool blurred =
        before.least == before.most && after.least <= before.most && after.least < after.most;
    bool rising = after.least <= before.most &&
                  lead_is_rising(effects, load, MAX(calm, scene->now - 2 * window), scene->now);
    if ((after.readings == 0 || after.most < before.least || blurred || rising) &&
        !settings->within && scene->now < calm + window + DEFAULT_PATIENCE)
        return false;
    if (before.readings == 0 || after.readings == 0)
        return finding_doubt(finding, "no data from '%s' %s the step", effects->probe->name,
                             before.readings ? "after" : "before");
    unsigned failed = stretch_failures(track_stretch(load, scene->start - window, scene->now));
    return judge_leads(before, after, stretch_length(track_stretch(load, scene->start, scene->end)),
                       failed, finding);
}

const PatternKind idempotent_kind = {
    .name = "idempotent",
    .summary = "With replies lost or requests doubled, each request takes effect once",
    .params = params,
    .settings_size = sizeof(Settings),
    .validate = validate,
    .judge = judge,
};
