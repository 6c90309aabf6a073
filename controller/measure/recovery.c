#include "controller/measure/recovery.h"

#include <math.h>

#include "controller/measure/span.h"

typedef struct {
    Span *span;
    GQueue waiting; /* Observation: past the end of the current window */
    Reading reading;
} Part;

struct Recovery {
    GPtrArray *parts;
    Instant origin, floor;
    Duration length, allowed;
    Instant start; /* of the window to judge next */
    Duration time;
    CheckOutcome outcome_in_time;
    bool over;
};

static void part_free(void *data)
{
    Part *part = data;
    span_free(part->span);
    g_queue_clear_full(&part->waiting, g_free);
    g_free(part);
}

Recovery *recovery_new(Instant origin, Duration length, Duration allowed)
{
    Recovery *recovery = g_new(Recovery, 1);
    *recovery = (Recovery){
        .parts = g_ptr_array_new_with_free_func(part_free),
        .origin = origin,
        .floor = NEVER,
        .length = length,
        .allowed = allowed,
        .start = origin,
        .time = -1,
        .outcome_in_time = CHECK_UNKNOWN,
    };
    return recovery;
}

void recovery_free(Recovery *recovery)
{
    g_ptr_array_unref(recovery->parts);
    g_free(recovery);
}

void recovery_require(Recovery *recovery, const Condition *condition, double limit)
{
    Part *part = g_new0(Part, 1);
    part->span = span_new(condition, limit, recovery->origin, NEVER, true);
    part->span->length = part->span->length < recovery->length ? part->span->length : 0;
    part->reading = (Reading){.outcome = CHECK_UNKNOWN, .value = NAN, .limit = limit};
    g_ptr_array_add(recovery->parts, part);
}

void recovery_add(Recovery *recovery, const NamedProbe *probe, const Observation *observation)
{
    PTR_ARRAY_FOREACH (Part, part, recovery->parts)
        if (!recovery->over && part->span->condition->probe == probe)
            g_queue_push_tail(&part->waiting, observation_copy(observation));
}

static void part_judge(Part *part, Instant start, Duration length)
{
    Span *span = part->span;
    const Observation *next = NULL;
    while ((next = g_queue_peek_head(&part->waiting)) &&
           next->start < start + length - EDGE_SLACK) {
        span_add(span, next);
        g_free(g_queue_pop_head(&part->waiting));
    }
    if (span->judged) {
        part->reading = span->last_bad_start >= start ? span->last_bad : span->latest;
        return;
    }
    window_slide(span->window, start);
    part->reading = window_judge(span->window, length);
}

static CheckOutcome recovery_judge(Recovery *recovery)
{
    CheckOutcome outcome = CHECK_HELD;
    PTR_ARRAY_FOREACH (Part, part, recovery->parts) {
        part_judge(part, recovery->start, recovery->length);
        if (outcome != CHECK_BROKEN && part->reading.outcome != CHECK_HELD)
            outcome = part->reading.outcome;
    }
    return outcome;
}

/* Windows start one interval of the fastest probe apart. */
static Duration recovery_stride(const Recovery *recovery)
{
    Duration stride = MIN(recovery->length, SECOND);
    PTR_ARRAY_FOREACH (const Part, part, recovery->parts)
        stride = MIN(stride, probe_interval(part->span->condition->probe));
    return MAX(stride, MILLISECOND);
}

void recovery_advance(Recovery *recovery, Instant frontier)
{
    while (!recovery->over && recovery->start + recovery->length - EDGE_SLACK <= frontier) {
        Duration elapsed = recovery->start - recovery->origin;
        CheckOutcome outcome = recovery_judge(recovery);
        bool holds = outcome == CHECK_HELD;
        if (recovery->time < 0 && elapsed <= recovery->allowed)
            recovery->outcome_in_time = outcome;
        if (recovery->time < 0 && holds)
            recovery->time = elapsed;
        recovery->over = holds && recovery->start >= recovery->floor;
        recovery->start += recovery_stride(recovery);
        if (recovery->floor != NEVER &&
            recovery->start - recovery->floor > MAX(recovery->allowed, recovery_stride(recovery)))
            recovery->over = true;
    }
}

void recovery_set_floor(Recovery *recovery, Instant floor)
{
    recovery->floor = floor;
}

bool recovery_is_over(const Recovery *recovery)
{
    return recovery->over;
}

Duration recovery_time(const Recovery *recovery)
{
    return recovery->time;
}

CheckOutcome recovery_outcome_in_time(const Recovery *recovery)
{
    return recovery->outcome_in_time;
}

void recovery_report(const Recovery *recovery, GArray *checks)
{
    PTR_ARRAY_FOREACH (const Part, part, recovery->parts) {
        CheckResult check = window_report(part->span->window, &part->reading);
        g_array_append_val(checks, check);
    }
}
