/* A set of samples, and what one condition makes of it. Adding, dropping and judging each cost the
 * same however many samples there are. */
#pragma once

#include "controller/model/condition.h"
#include "controller/result.h"

/* Planned starts are rounded to nanoseconds, which must not move one across a window's edge. */
#define EDGE_SLACK 10

/* A sample, as conditions see it. */
typedef struct {
    Instant start;    /* planned */
    Duration latency; /* of a missing sample: how long the gap is */
    Duration lag;     /* Squall's own part of the latency */
    double value;
    uint64_t inflight; /* as it started, itself included */
    SampleOutcome outcome;
    bool timed_out, unanswered;
    bool outstanding; /* so `latency` is only its age */
    const char *detail;
    unsigned host; /* its place among the probe's */
    int status;
    uint32_t marks;
} Observation;

/* With its detail, in one block for g_free. */
Observation *observation_copy(const Observation *observation);

/* A value is judged sample by sample, so a read that gave none must not empty the window. */
static inline bool observation_is_void(const Observation *observation, const Condition *condition)
{
    return observation->outcome == SAMPLE_IDLE && condition->metric == METRIC_VALUE;
}

typedef enum {
    DOUBT_NONE,
    DOUBT_GAP,  /* a sample is missing */
    DOUBT_FEW,  /* too few samples to show that it holds */
    DOUBT_LATE, /* it depends on whether Squall's own lag is counted */
    DOUBT_MUTE, /* a latency is low only because no request got a reply */
} Doubt;

/* CHECK_HELD means that the condition is true, and CHECK_BROKEN that it is false. */
typedef struct {
    CheckOutcome outcome;
    Doubt doubt;
    double value; /* or NAN */
    double limit;
    uint64_t samples, failures, outstanding;
    struct {
        double value;
        uint64_t samples, needed;
        bool doubted; /* the doubt is about this side */
    } control;        /* of a condition that has one */
} Reading;

typedef struct Window Window;

/* `limit` is what the condition compares with: per second for a relative `count` or `failures`, or
 * NAN to measure only. Only a window that slides keeps its samples, and can drop them. */
Window *window_new(const Condition *condition, double limit, bool slides);
void window_free(Window *window);

/* `at` places it in the window, and does not fall from call to call. */
void window_add(Window *window, const Observation *observation, Instant at);

/* Drops the samples, and forgets the gaps, that lie before `from`. */
void window_slide(Window *window, Instant from);

/* The place of the oldest sample, or NEVER. */
Instant window_oldest(const Window *window);

/* How a window is looked at. */
typedef struct {
    Duration span;           /* the time that it stands for */
    uint64_t padding;        /* imagined requests that succeeded at once */
    bool without_lag;        /* leave Squall's own lateness out */
    uint64_t unfinished;     /* outstanding requests, for a mean */
    Duration unfinished_age; /* in sum */
} View;

/* Whether the condition is true; false if there is nothing to compute it from. It is exact. */
bool window_test(const Window *window, View view);

/* The condition's figures, with neither outcome nor doubt. A percentile is within 1%. */
Reading window_read(const Window *window, Duration span);

/* The same, judged as something that must hold. */
Reading window_judge(const Window *window, Duration span);

bool window_has_gap(const Window *window);

/* For a window of a percentile: another one, or NAN. */
double window_percentile(const Window *window, double quantile);

/* The result for a reading that this window gave, now or earlier. Leaves the phase unset. */
CheckResult window_report(const Window *window, const Reading *reading);

/* Whether `value` lies further than `other` in the direction that makes the condition `truth`. */
bool condition_leans(const Condition *condition, bool truth, double value, double other);

/* The same of two readings, whose limits differ if there is a control. */
bool reading_leans(const Condition *condition, bool truth, const Reading *reading,
                   const Reading *other);

/* An observer that is alive and sees no call has measured something. */
bool condition_counts_calls(const Condition *condition);

bool condition_accepts(const Condition *condition, double value, double limit);
