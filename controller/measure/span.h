/* A condition that must hold for the requests that started in a stretch of time: taken together, or
 * in every window of its own length. */
#pragma once

#include "controller/measure/contrast.h"

typedef struct {
    const Condition *condition;
    Window *window;
    Contrast *contrast; /* judges in its place, for a condition with `control` */
    Duration length;    /* of its windows, or 0 */
    Instant from, until;

    bool begun; /* it has taken a sample, or a gap */

    /* Of the windows judged so far. */
    bool judged;
    Reading worst, latest;
    Reading last_bad;
    Instant last_bad_start; /* where that window's first request lies, or INT64_MIN */
    GHashTable *wanting;    /* hosts with no latest sample that holds; NULL unless that decides */

    /* For one that seeks an onset. */
    bool cumulative;                     /* its window is all that has come so far */
    Instant onset;                       /* when the condition first broke, or 0 */
    Instant failing_since, last_failure; /* of the latest run of failures, however sparse */
} Span;

/* `until` is NEVER while it is not known. With `slides`, the caller may slide the window of a
 * condition that has no length of its own. */
Span *span_new(const Condition *condition, double limit, Instant from, Instant until, bool slides);
/* One that finds when a condition first breaks, in short windows if it has none of its own. NULL
 * for a condition that only the whole stretch can decide. */
Span *span_new_seeker(const Span *span, double limit);
/* For span_judge_latest, before any sample: how many hosts its probe runs on. */
void span_set_hosts(Span *span, unsigned hosts);

void span_free(Span *span);

/* Takes requests in the order of their starts, and ignores those outside the span. */
void span_add(Span *span, const Observation *observation);

/* The judgement, once every request before `until` has been added. */
Reading span_judge(const Span *span);

/* For a condition that is waited for: how it stands now. */
Reading span_judge_latest(const Span *span);

/* What span_judge says, as a result with no phase. */
CheckResult span_report(const Span *span);
