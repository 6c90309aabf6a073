#include "injector/discovery/usage.h"

#define FIRST_FAILING_STATUS 400

typedef struct {
    float seconds;
    uint32_t weight;
} Timing;

void usage_count(Usage *usage, const CallSample *call)
{
    if (call->ending == CALL_AHEAD)
        return;
    usage->calls += call->weight;
    usage->sampled |= call->weight > 1;
    if (call->ending == CALL_ANSWERED ? call->status >= FIRST_FAILING_STATUS
                                      : call->ending != CALL_EMPTY)
        usage->failures += call->weight;
}

static void usage_append(Usage *usage, const void *timings, unsigned count)
{
    if (!usage->timings)
        usage->timings = g_array_new(false, false, sizeof(Timing));
    g_array_append_vals(usage->timings, timings, count);
}

void usage_time(Usage *usage, Duration latency, uint32_t weight)
{
    usage->sampled |= weight > 1;
    usage_append(usage, &(Timing){(float)MAX(latency, 0) / SECOND, weight}, 1);
}

void usage_merge(Usage *usage, const Usage *part)
{
    usage->calls += part->calls;
    usage->failures += part->failures;
    usage->sampled |= part->sampled;
    if (part->timings)
        usage_append(usage, part->timings->data, part->timings->len);
}

void usage_clear(Usage *usage)
{
    g_clear_pointer(&usage->timings, g_array_unref);
}

static int timing_compare(const void *one, const void *other)
{
    float first = ((const Timing *)one)->seconds, second = ((const Timing *)other)->seconds;
    return (first > second) - (first < second);
}

static json_t *timings_percentile(const GArray *sorted, unsigned percent)
{
    uint64_t total = 0, below = 0;
    ARRAY_FOREACH (const Timing, timing, sorted)
        total += timing->weight;
    ARRAY_FOREACH (const Timing, timing, sorted) {
        below += timing->weight;
        if (100 * below >= percent * total)
            return json_real(timing->seconds);
    }
    return json_null();
}

void usage_describe(Usage *usage, double seconds, json_t *members)
{
    GArray *timings = usage->timings;
    if (timings)
        g_array_sort(timings, timing_compare);
    json_object_update_new(
        members,
        json_pack("{sI sf sI so so so so}", "calls", (json_int_t)usage->calls, "rate",
                  (double)usage->calls / seconds, "failures", (json_int_t)usage->failures, "p50",
                  timings_percentile(timings, 50), "p95", timings_percentile(timings, 95), "p99",
                  timings_percentile(timings, 99), "max", timings_percentile(timings, 100)));
}
