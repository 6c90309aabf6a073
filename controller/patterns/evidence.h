/* What several pattern checks need. */
#pragma once

#include "controller/patterns/pattern.h"

/* The runner hears that a fault is active a little after it is. */
#define START_SLACK (25 * MILLISECOND)

#define TIME(duration) (duration_format((Duration)(duration)).text)
#define RATE(rate) (units_format(UNIT_RATE, rate).text)
#define SHARE(share) (units_format(UNIT_SHARE, share).text)

const Track *scene_track(const Scene *scene, ProbeChoice choice);

static inline Stretch scene_baseline(const Scene *scene, const Track *track)
{
    return track_stretch(track, scene->baseline_start, scene->baseline_end);
}

/* Whether the track has yet to show all that starts before `until`; with `ended`, or how it ends.
 * Never for longer than the probe's timeout and a little more. */
bool track_is_behind(const Track *track, const Scene *scene, Instant until, bool ended);

/* If the track lacks data between the step's start and `until`, says so and is true. */
bool finding_lacks_data(Finding *finding, const Scene *scene, const Track *track, Instant until);

/* The same for a `calls` probe over the step, and also if it could not tell the calls apart. */
bool finding_lacks_calls(Finding *finding, const Scene *scene, const Track *calls);

/* For a check on one probe's requests: as PatternKind's `judge`, which it leaves to `judge` once
 * those of the step have all ended, and none is missing. */
typedef bool (*RequestsJudge)(const void *settings, const Scene *scene, const Track *track,
                              Finding *finding);
bool requests_judge(ProbeChoice probe, RequestsJudge judge, const void *settings,
                    const Scene *scene, Finding *finding);

/* Each adds to the note. The last two change the outcome too, and are true, as `judge` is then. */
void finding_say(Finding *finding, const char *format, ...) G_GNUC_PRINTF(2, 3);
bool finding_break(Finding *finding, const char *format, ...) G_GNUC_PRINTF(2, 3);
bool finding_doubt(Finding *finding, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* Durations are reported in seconds. With `main`, it is the check's value too. */
void finding_note(Finding *finding, const char *name, Unit unit, double value, bool main);

static inline double per_second(double count, Duration span)
{
    return span > 0 ? count * SECOND / (double)span : 0;
}

static inline bool episode_failed(const Episode *episode)
{
    return episode->ending == ENDING_REJECTED || episode->ending == ENDING_FAILED ||
           episode->ending == ENDING_UNREACHED || episode->ending == ENDING_GIVEN_UP;
}

/* How long it took, or has taken by `now`. */
static inline Duration episode_length(const Episode *episode, Instant now)
{
    return MIN(episode->end, now) - episode->start;
}

GArray *numbers_new(void);
void numbers_add(GArray *numbers, double number);

/* Sorts them. NAN if there is none. */
double numbers_quantile(GArray *numbers, double quantile);
double numbers_mean(const GArray *numbers);

/* When the target of a `calls` probe was first seen with no process, from then on; or NEVER. */
Instant target_find_death(const Track *calls, Instant from);

/* Whether that was by `until`. */
bool target_died(const Track *calls, Instant from, Instant until);
