#include "controller/measure/window.h"

#include <math.h>

#include "probes/histogram.h"

#define NO_GAP INT64_MIN
#define DETAIL_SIZE 160

/* So that 999 of 1000 equals 99.9%, however each was rounded. */
#define RELATIVE_TOLERANCE 1e-12

typedef struct {
    GList link;
    Instant at;
    Duration latency, lag;
    double level;
    unsigned host;
    bool failed, timed_out, unanswered, outstanding;
} Entry;

/* Latencies against the limit. Counting decides a percentile exactly, where a histogram cannot. */
typedef struct {
    int64_t below, equal;
    double sum;
} Spread;

typedef struct {
    double sum;
    int64_t count;
} Level;

struct Window {
    const Condition *condition;
    double limit;
    bool slides;
    GQueue entries;
    int64_t count, failures, timeouts, unanswered, outstanding;
    GHashTable *levels; /* Level, for each host that has samples; NULL for other metrics */
    Spread seen, without_lag;
    Histogram *histogram;
    Instant gap_end;
    uint64_t gap_samples;
    Duration worst_lag;
    char failure[DETAIL_SIZE], gap[DETAIL_SIZE];
};

Observation *observation_copy(const Observation *observation)
{
    size_t size = observation->detail ? strlen(observation->detail) + 1 : 0;
    Observation *copy = g_malloc(sizeof *copy + size);
    *copy = *observation;
    if (size)
        copy->detail = memcpy(copy + 1, observation->detail, size);
    return copy;
}

Window *window_new(const Condition *condition, double limit, bool slides)
{
    Window *window = g_new(Window, 1);
    *window = (Window){.condition = condition, .limit = limit, .slides = slides, .gap_end = NO_GAP};
    if (condition->metric == METRIC_PERCENTILE)
        window->histogram = histogram_new();
    if (metric_is_level(condition->metric))
        window->levels = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    return window;
}

void window_free(Window *window)
{
    while (window->entries.head)
        g_free(g_queue_pop_head_link(&window->entries)->data);
    g_clear_pointer(&window->histogram, histogram_free);
    g_clear_pointer(&window->levels, g_hash_table_unref);
    g_free(window);
}

static void spread_count(Spread *spread, Duration latency, bool timed_out, double limit, int sign)
{
    spread->sum += (double)(sign * latency);
    if (timed_out)
        return;
    spread->below += (double)latency < limit ? sign : 0;
    spread->equal += (double)latency == limit ? sign : 0;
}

static void levels_count(GHashTable *levels, const Entry *entry, int sign)
{
    void *host = GUINT_TO_POINTER(entry->host);
    Level *level = g_hash_table_lookup(levels, host);
    if (!level) {
        level = g_new0(Level, 1);
        g_hash_table_insert(levels, host, level);
    }
    level->sum += sign * entry->level;
    level->count += sign;
    if (level->count == 0)
        g_hash_table_remove(levels, host);
}

static void window_count(Window *window, const Entry *entry, int sign)
{
    window->count += sign;
    window->failures += entry->failed ? sign : 0;
    window->timeouts += entry->timed_out ? sign : 0;
    window->unanswered += entry->unanswered ? sign : 0;
    window->outstanding += entry->outstanding ? sign : 0;
    if (window->levels)
        levels_count(window->levels, entry, sign);
    spread_count(&window->seen, entry->latency, entry->timed_out, window->limit, sign);
    spread_count(&window->without_lag, entry->latency - entry->lag, entry->timed_out, window->limit,
                 sign);
    if (window->histogram)
        (sign > 0 ? histogram_add : histogram_remove)(window->histogram, entry->latency);
}

static void window_add_gap(Window *window, const Observation *observation, const char *why)
{
    window->gap_end = MAX(window->gap_end, observation->start + observation->latency);
    window->gap_samples +=
        1 + (uint64_t)probe_requests_in(window->condition->probe, observation->latency);
    g_strlcpy(window->gap, why ? why : "a sample is missing", sizeof window->gap);
}

void window_add(Window *window, const Observation *observation, Instant at)
{
    bool of_value = window->condition->metric == METRIC_VALUE;
    bool failed = observation->outcome == SAMPLE_FAILED;
    if (observation->outcome == SAMPLE_IDLE && window->condition->metric != METRIC_INFLIGHT)
        return;
    if (observation->outcome == SAMPLE_MISSING ||
        (of_value && failed && isnan(observation->value))) {
        window_add_gap(window, observation, observation->detail);
        return;
    }
    if (of_value && !isfinite(observation->value)) {
        window_add_gap(window, observation, "the value is not a number");
        return;
    }
    Entry entry = {
        .at = at,
        .latency = observation->latency,
        .lag = observation->lag,
        .level = of_value ? observation->value : (double)observation->inflight,
        .host = observation->host,
        .failed = failed,
        .timed_out = observation->timed_out,
        .unanswered = observation->unanswered,
        .outstanding = observation->outstanding,
    };
    window_count(window, &entry, 1);
    window->worst_lag = MAX(window->worst_lag, entry.lag);
    if (failed && observation->detail)
        g_strlcpy(window->failure, observation->detail, sizeof window->failure);
    if (window->slides) {
        Entry *kept = g_memdup2(&entry, sizeof entry);
        kept->link.data = kept;
        g_queue_push_tail_link(&window->entries, &kept->link);
    }
}

Instant window_oldest(const Window *window)
{
    return window->entries.head ? ((const Entry *)window->entries.head->data)->at : NEVER;
}

void window_slide(Window *window, Instant from)
{
    while (window_oldest(window) < from) {
        g_autofree Entry *entry = g_queue_pop_head_link(&window->entries)->data;
        window_count(window, entry, -1);
    }
    if (window->gap_end < from) {
        window->gap_end = NO_GAP;
        window->gap_samples = 0;
    }
}

bool window_has_gap(const Window *window)
{
    return window->gap_end != NO_GAP;
}

static int64_t quantile_rank(double quantile, int64_t count)
{
    return MAX(1, (int64_t)ceil(quantile * (double)count * (1 - RELATIVE_TOLERANCE)));
}

double window_percentile(const Window *window, double quantile)
{
    if (window->count == 0)
        return NAN;
    return (double)histogram_at_rank(window->histogram, quantile_rank(quantile, window->count));
}

static const Spread *window_spread(const Window *window, View view)
{
    return view.without_lag ? &window->without_lag : &window->seen;
}

static double ratio(double part, double whole)
{
    return whole > 0 ? part / whole : NAN;
}

/* The mean of the host that is worst off: healthy hosts must not hide it. */
static double window_level(const Window *window)
{
    const Condition *condition = window->condition;
    double worst = NAN;
    GHashTableIter levels;
    g_hash_table_iter_init(&levels, window->levels);
    for (void *level; g_hash_table_iter_next(&levels, NULL, &level);) {
        double mean = ((const Level *)level)->sum / (double)((const Level *)level)->count;
        bool truth = condition_accepts(condition, mean, window->limit);
        bool alike = isnan(worst) || truth == condition_accepts(condition, worst, window->limit);
        if (alike ? condition_leans(condition, condition->alarm, mean, worst)
                  : truth == condition->alarm)
            worst = mean;
    }
    return worst;
}

static double window_value(const Window *window, View view)
{
    double count = (double)window->count + (double)view.padding;
    switch (window->condition->metric) {
    case METRIC_SUCCESS:
        return ratio(count - (double)window->failures, count);
    case METRIC_ERRORS:
        return ratio((double)window->failures, count);
    case METRIC_FAILURES:
        return (double)window->failures;
    case METRIC_COUNT:
        return count;
    case METRIC_RATE:
        return ratio(count * SECOND, (double)view.span);
    case METRIC_MEAN:
        return ratio(window_spread(window, view)->sum + (double)view.unfinished_age,
                     count + (double)view.unfinished);
    case METRIC_PERCENTILE:
        return window_percentile(window, window->condition->quantile);
    default:
        return window_level(window);
    }
}

static double window_limit(const Window *window, Duration span)
{
    const Condition *condition = window->condition;
    bool grows = condition->metric == METRIC_COUNT || condition->metric == METRIC_FAILURES;
    return condition->relative && grows ? window->limit * (double)span / SECOND : window->limit;
}

static Order order_of(double value, double limit)
{
    if (fabs(value - limit) <= RELATIVE_TOLERANCE * fabs(limit))
        return ORDER_EQUAL;
    return value < limit ? ORDER_LESS : ORDER_GREATER;
}

static Order percentile_order(const Window *window, View view)
{
    const Spread *spread = window_spread(window, view);
    int64_t padding = (int64_t)view.padding;
    int64_t rank = quantile_rank(window->condition->quantile, window->count + padding);
    if (spread->below + padding >= rank)
        return ORDER_LESS;
    return spread->below + padding + spread->equal >= rank ? ORDER_EQUAL : ORDER_GREATER;
}

bool condition_accepts(const Condition *condition, double value, double limit)
{
    return !isnan(value) && (isnan(limit) || (condition->accepts & order_of(value, limit)));
}

bool window_test(const Window *window, View view)
{
    const Condition *condition = window->condition;
    double limit = window_limit(window, view.span);
    if (condition->metric == METRIC_PERCENTILE && !isnan(limit))
        return window->count > 0 && (condition->accepts & percentile_order(window, view));

    /* Latencies stop at the timeout, so their mean could never pass a limit beyond it. */
    if (condition->metric == METRIC_MEAN && window->timeouts > 0 &&
        limit >= (double)condition->probe->spec->timeout)
        return condition->accepts & ORDER_GREATER;
    return condition_accepts(condition, window_value(window, view), limit);
}

/* Moves an estimate to the side of the limit on which the true percentile is known to lie. */
static double percentile_correct(const Window *window, double estimate)
{
    Order order = percentile_order(window, (View){0});
    if (order == ORDER_LESS)
        return fmin(estimate, window->limit - 1);
    if (order == ORDER_EQUAL)
        return window->limit;
    return estimate > window->limit * 0.98 ? fmax(estimate, window->limit + 1) : estimate;
}

Reading window_read(const Window *window, Duration span)
{
    Reading reading = {
        .value = window_value(window, (View){.span = span}),
        .limit = window_limit(window, span),
        .samples = window->count,
        .failures = window->failures,
        .outstanding = window->outstanding,
    };
    if (window->histogram && window->count > 0 && !isnan(window->limit))
        reading.value = percentile_correct(window, reading.value);
    return reading;
}

bool condition_counts_calls(const Condition *condition)
{
    return probe_is_passive(condition->probe->spec) &&
           (condition->metric == METRIC_COUNT || condition->metric == METRIC_RATE);
}

static Doubt window_doubt(const Window *window, const Reading *reading, Duration span, bool holds)
{
    View kindest = {.span = span, .padding = window->gap_samples, .without_lag = true};
    bool surely_broken = !holds && !isnan(reading->value) && !window_test(window, kindest);
    if (window_has_gap(window))
        return surely_broken ? DOUBT_NONE : DOUBT_GAP;
    if (isnan(reading->value))
        return DOUBT_FEW;
    if (holds != window_test(window, kindest))
        return DOUBT_LATE;
    if (holds && metric_is_latency(window->condition->metric) &&
        window->unanswered == window->count)
        return DOUBT_MUTE;
    if (condition_counts_calls(window->condition))
        return DOUBT_NONE;
    bool few = reading->samples < condition_samples_needed(window->condition, reading->limit);
    return holds && few ? DOUBT_FEW : DOUBT_NONE;
}

Reading window_judge(const Window *window, Duration span)
{
    Reading reading = window_read(window, span);
    bool holds = window_test(window, (View){.span = span});
    reading.doubt = window_doubt(window, &reading, span, holds);
    reading.outcome = reading.doubt ? CHECK_UNKNOWN : holds ? CHECK_HELD : CHECK_BROKEN;
    return reading;
}

bool condition_leans(const Condition *condition, bool truth, double value, double other)
{
    unsigned toward = truth ? condition->accepts : ~condition->accepts;
    return isnan(other) || ((toward & ORDER_GREATER) && value > other) ||
           (!(toward & ORDER_GREATER) && (toward & ORDER_LESS) && value < other);
}

bool reading_leans(const Condition *condition, bool truth, const Reading *reading,
                   const Reading *other)
{
    if (!condition->control)
        return condition_leans(condition, truth, reading->value, other->value);
    return condition_leans(condition, truth, reading->value - reading->limit,
                           other->value - other->limit);
}

static char *doubt_describe(const Window *window, const Reading *reading)
{
    const Condition *condition = window->condition;
    switch (reading->doubt) {
    case DOUBT_GAP:
        return g_strconcat("no data: ", window->gap, NULL);
    case DOUBT_MUTE:
        return g_strdup("no request got a reply to time");
    case DOUBT_FEW:
        return g_strdup_printf(
            "too few samples: %" G_GUINT64_FORMAT " of the %" G_GUINT64_FORMAT " needed",
            reading->samples, condition_samples_needed(condition, reading->limit));
    default:
        return g_strdup_printf("Squall's own probe was up to %s late, which decides this",
                               duration_format(window->worst_lag).text);
    }
}

static char *reading_describe(const Window *window, const Reading *reading)
{
    g_autoptr(GPtrArray) parts = g_ptr_array_new_null_terminated(4, g_free, true);
    if (reading->doubt)
        g_ptr_array_add(parts, doubt_describe(window, reading));
    if (window->condition->relative && !isnan(reading->limit))
        g_ptr_array_add(
            parts, g_strconcat("the limit is ",
                               units_format(window->condition->unit, reading->limit).text, NULL));
    if (reading->failures > 0)
        g_ptr_array_add(parts, g_strdup_printf("%" G_GUINT64_FORMAT " of %" G_GUINT64_FORMAT
                                               " requests failed%s%s",
                                               reading->failures, reading->samples,
                                               *window->failure ? ": " : "", window->failure));
    if (reading->outstanding > 0)
        g_ptr_array_add(parts, g_strdup("at least; unanswered requests count at their age"));
    return parts->len ? g_strjoinv(", ", (char **)parts->pdata) : NULL;
}

CheckResult window_report(const Window *window, const Reading *reading)
{
    return (CheckResult){
        .check = g_strdup(window->condition->text),
        .outcome = reading->outcome,
        .unit = window->condition->unit,
        .value = reading->value,
        .samples = reading->samples,
        .note = reading_describe(window, reading),
    };
}
