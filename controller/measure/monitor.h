/* Everything that is measured in a run: it takes the probes' samples and judges the conditions. */
#pragma once

#include "controller/measure/confluence.h"
#include "controller/measure/recovery.h"
#include "controller/model/model.h"
#include "controller/patterns/pattern.h"

typedef struct Monitor Monitor;

/* Every probe's first request is planned for `first`, where the baseline starts too. `sides` may
 * be NULL; for each probe it holds what confluence_new takes. */
Monitor *monitor_new(const Experiment *experiment, const GPtrArray *sides, Instant first);
void monitor_free(Monitor *monitor);

/* These three judge the abort rules and nothing else, and are true if one has tripped. */
bool monitor_begin(Monitor *monitor, unsigned probe, uint64_t serial, Instant planned, Instant now);
bool monitor_finish(Monitor *monitor, unsigned probe, const Sample *sample, Instant now);
bool monitor_tick(Monitor *monitor, Instant now);

/* What agents report of a probe goes straight to this. */
Confluence *monitor_probe_confluence(const Monitor *monitor, unsigned probe);

/* Does the rest, which can wait until the faults have been ended. */
void monitor_digest(Monitor *monitor);

/* Squall itself has just been held up for so long. */
void monitor_stall(Monitor *monitor, Duration length);

/* Whether every abort rule has data, and none is about to trip. */
bool monitor_is_calm(const Monitor *monitor);

/* Whether abort rules have seen one whole window after `instant`, and every request before it. */
bool monitor_has_watched(const Monitor *monitor, Instant instant, Instant now);

/* Appends a CheckResult for each abort rule, and watches them no longer. */
void monitor_report_aborts(Monitor *monitor, GArray *checks);
void monitor_forget_aborts(Monitor *monitor);

/* Once every request of the baseline has ended: appends a CheckResult for each steady condition,
 * and for each other relative one that has nothing to go by, and is true. */
bool monitor_report_baseline(Monitor *monitor, GArray *checks);

/* Conditions under test over the requests that start from `from` until `until`, which may be NEVER
 * until it is known. The monitor owns it. */
typedef struct Trial Trial;
Trial *monitor_open_trial(Monitor *monitor, const GPtrArray *conditions, Instant from,
                          Instant until);

/* Its checks will have their `onset`. */
void monitor_seek_onsets(Monitor *monitor, Trial *trial);

/* Needed for each of its conditions with `control`: a Side for each host of the probe. */
void trial_set_sides(Trial *trial, const Condition *condition, const GByteArray *sides);
void trial_set_end(Trial *trial, Instant until);
bool monitor_trial_is_complete(const Monitor *monitor, const Trial *trial);

/* For a trial of one condition that is waited for: whether its latest window holds. */
bool trial_is_attained(const Trial *trial);

/* Frees such a trial, and returns what that window showed. */
CheckResult monitor_close_wait(Monitor *monitor, Trial *trial);

/* Appends a CheckResult for each condition, and frees the trial. */
void monitor_close_trial(Monitor *monitor, Trial *trial, GArray *checks);

/* Starts the search for the steady state afresh. The monitor owns the result. */
Recovery *monitor_restart_recovery(Monitor *monitor, Instant origin);

/* Keeps of the tracks only the baseline, and what starts from `from` on. */
void monitor_forget_before(Monitor *monitor, Instant from);

/* Without the step's own times. */
Scene monitor_scene(const Monitor *monitor, Instant now);

/* Sets `figures`, an array of ProbeFigures. */
void monitor_figures(Monitor *monitor, Instant now, GArray *figures);
