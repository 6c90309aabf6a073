#include "controller/patterns/evidence.h"

#include <math.h>

#include "common/format.h"
#include "common/text.h"

#define REPORT_PATIENCE (3 * SECOND)

/* For each call that is seen, how many may hide behind others. */
#define MOST_OVERLAPS 0.1

const Track *scene_track(const Scene *scene, ProbeChoice choice)
{
    return scene->tracks->pdata[choice.probe->index];
}

bool track_is_behind(const Track *track, const Scene *scene, Instant until, bool ended)
{
    const ProbeSpec *spec = track->probe->spec;
    if (scene->now > until + (ended ? spec->timeout : 0) + REPORT_PATIENCE)
        return false;
    Instant reach = probe_is_passive(spec)
                        ? track->frontier
                        : MIN(track->frontier + probe_interval(track->probe), scene->now);
    if (reach < until)
        return true;
    Stretch stretch = track_stretch(track, ended ? scene->start - START_SLACK : until, until);
    STRETCH_FOREACH (episode, stretch)
        if (episode->ending == ENDING_PENDING)
            return true;
    return false;
}

bool finding_lacks_data(Finding *finding, const Scene *scene, const Track *track, Instant until)
{
    if (track->gap_end >= scene->start)
        return finding_doubt(finding, "no data from '%s': %s", track->probe->name, track->gap);
    return track->frontier + probe_interval(track->probe) < until &&
           finding_doubt(finding, "no data from '%s': the probe fell silent", track->probe->name);
}

bool finding_lacks_calls(Finding *finding, const Scene *scene, const Track *calls)
{
    uint64_t overlaps =
        track_vitals(calls, scene->end).overlaps - track_vitals(calls, scene->start).overlaps;
    size_t seen = stretch_length(track_stretch(calls, scene->start, scene->end));
    if (finding_lacks_data(finding, scene, calls, scene->end))
        return true;
    return (double)overlaps > MOST_OVERLAPS * (double)seen &&
           finding_doubt(finding,
                         "calls overlap on one connection, where '%s' cannot tell them apart: "
                         "use a fault that fails them at once, or one that reads HTTP/2",
                         calls->probe->name);
}

bool requests_judge(ProbeChoice probe, RequestsJudge judge, const void *settings,
                    const Scene *scene, Finding *finding)
{
    const Track *track = scene_track(scene, probe);
    if (track_is_behind(track, scene, scene->end, true))
        return false;
    return finding_lacks_data(finding, scene, track, scene->end) ||
           judge(settings, scene, track, finding);
}

void finding_say(Finding *finding, const char *format, ...)
{
    g_autofree char *text = TEXT_OF(format);
    text_join(finding->note, ", ", text);
}

bool finding_break(Finding *finding, const char *format, ...)
{
    g_autofree char *text = TEXT_OF(format);
    text_join(finding->note, "; ", text);
    finding->outcome = CHECK_BROKEN;
    return true;
}

bool finding_doubt(Finding *finding, const char *format, ...)
{
    g_autofree char *text = TEXT_OF(format);
    text_join(finding->note, "; ", text);
    if (finding->outcome != CHECK_BROKEN)
        finding->outcome = CHECK_UNKNOWN;
    return true;
}

void finding_note(Finding *finding, const char *name, Unit unit, double value, bool main)
{
    json_t *figure = !isfinite(value)        ? json_null()
                     : unit == UNIT_DURATION ? json_real(value / SECOND)
                     : unit == UNIT_NUMBER && value == nearbyint(value)
                         ? json_integer((json_int_t)value)
                         : json_real(value);
    json_object_set_new(finding->figures, name, figure);
    if (main) {
        finding->unit = unit;
        finding->value = value;
    }
}

GArray *numbers_new(void)
{
    return g_array_new(false, false, sizeof(double));
}

void numbers_add(GArray *numbers, double number)
{
    g_array_append_val(numbers, number);
}

static int number_compare(const void *one, const void *other)
{
    double first = *(const double *)one, second = *(const double *)other;
    return (first > second) - (first < second);
}

double numbers_quantile(GArray *numbers, double quantile)
{
    if (numbers->len == 0)
        return NAN;
    g_array_sort(numbers, number_compare);
    return g_array_index(numbers, double, (unsigned)lround(quantile * (numbers->len - 1)));
}

double numbers_mean(const GArray *numbers)
{
    if (numbers->len == 0)
        return NAN;
    double sum = 0;
    ARRAY_FOREACH (const double, number, numbers)
        sum += *number;
    return sum / numbers->len;
}

Instant target_find_death(const Track *calls, Instant from)
{
    ARRAY_FOREACH (const Vitals, vitals, calls->vitals)
        if (vitals->at >= from && vitals->processes == 0)
            return vitals->at;
    return NEVER;
}

bool target_died(const Track *calls, Instant from, Instant until)
{
    Instant death = target_find_death(calls, from);
    return death != NEVER && death <= until;
}
