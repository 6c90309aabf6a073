/* What can be told about an experiment's conditions before it runs. */
#include <math.h>

#include "common/format.h"
#include "controller/model/model.h"

G_GNUC_PRINTF(3, 4)
static void warn(Experiment *experiment, const Node *node, const char *format, ...)
{
    g_autofree char *text = TEXT_OF(format);
    g_autofree char *position = node_position(node);
    g_ptr_array_add(experiment->warnings,
                    position ? g_strjoin(": ", position, text, NULL) : g_steal_pointer(&text));
}

static uint64_t samples_needed(const Condition *condition)
{
    return condition_samples_needed(
        condition, condition->relative || condition->control ? NAN : condition->value);
}

/* In whole milliseconds, and at most a year. */
static Duration time_needed(const Condition *condition)
{
    double milliseconds = (double)samples_needed(condition) / condition->probe->spec->rate * 1000;
    return (Duration)ceil(fmin(milliseconds - 1e-6, 365 * 86400e3)) * MILLISECOND;
}

static void review_samples(Experiment *experiment, const Condition *condition, Duration span,
                           const char *place, const char *consequence)
{
    if (span >= time_needed(condition) || probe_is_passive(condition->probe->spec))
        return;
    g_autofree char *outlook =
        g_strconcat(consequence, condition->probe->hosts ? " with one host" : "", NULL);
    warn(experiment, condition->node,
         "'%s' needs %" G_GUINT64_FORMAT " samples, and %s of %s holds %.0f, so %s; allow %s or "
         "raise the probe's rate",
         condition->text, samples_needed(condition), place, duration_format(span).text,
         floor(probe_requests_in(condition->probe, span)), outlook,
         duration_format(time_needed(condition)).text);
}

/* `span` is the time that the condition is judged over, or NEVER if that is not known. */
static void review_test(Experiment *experiment, const Condition *condition, Duration span,
                        const char *place)
{
    if (condition->window > span)
        warn(experiment, condition->node, "'%s' has a window longer than %s of %s", condition->text,
             place, duration_format(span).text);
    if (condition->window && condition->window < span)
        review_samples(experiment, condition, condition->window, "its window", "it cannot pass");
    else
        review_samples(experiment, condition, span, place, "it cannot pass");
}

/* A total that must be reached counts from the step's start. Anything else is judged in a window
 * that is long enough to show it. */
static void review_until(Experiment *experiment, Condition *condition, Duration span)
{
    bool total = (condition->metric == METRIC_COUNT || condition->metric == METRIC_FAILURES) &&
                 (condition->accepts & ~ORDER_EQUAL) == ORDER_GREATER && !condition->relative;
    if (!condition->window && !total && !metric_is_level(condition->metric))
        condition->window = MAX(probe_default_window(condition->probe), time_needed(condition));
    review_test(experiment, condition, span, "the step");
}

static void review_steps(Experiment *experiment, const GPtrArray *steps)
{
    PTR_ARRAY_FOREACH (const Step, step, steps) {
        PTR_ARRAY_FOREACH (const Condition, condition, step->expect)
            review_test(experiment, condition, step->length - step->settle, "the step");
        PTR_ARRAY_FOREACH (Condition, condition, step->until)
            review_until(experiment, condition, step->length - step->settle);
        review_steps(experiment, step->children);
    }
}

static void review_timeout(Experiment *experiment, const Condition *condition)
{
    Duration timeout = condition->probe->spec->timeout;
    if (metric_is_latency(condition->metric) && !condition->relative && !condition->control &&
        condition->value > (double)timeout)
        warn(experiment, condition->node,
             "'%s' looks past the probe's timeout of %s; a request that times out counts as "
             "slower than any limit",
             condition->text, duration_format(timeout).text);
}

/* The shortest baseline that can judge the steady state and measure what others refer to, or 0. */
static Duration baseline_needed(const Experiment *experiment)
{
    Duration needed = experiment->pattern_count > 0 ? MILLISECOND : 0;
    PTR_ARRAY_FOREACH (const Condition, condition, experiment->steady)
        needed = MAX(needed, condition->window ? condition->window : time_needed(condition));
    PTR_ARRAY_FOREACH (const Condition, condition, experiment->conditions)
        if (condition->relative)
            needed = MAX(needed, time_needed(condition));
    return needed;
}

static bool settle_baseline(Experiment *experiment, const Node *document, GError **error)
{
    const Node *given = node_get(document, "baseline");
    const Node *steady = node_get(document, "steady");
    Duration needed = baseline_needed(experiment);
    if (needed == 0) {
        if (given)
            warn(experiment, given, "'baseline' has no effect without 'steady'");
        experiment->baseline = 0;
    } else if (!given && needed > experiment->baseline) {
        experiment->baseline = needed;
        warn(experiment, steady ? steady : document,
             "the baseline is lengthened to %s, to collect enough samples",
             duration_format(needed).text);
    }
    PTR_ARRAY_FOREACH (const Condition, condition, experiment->steady)
        if (probe_requests_in(condition->probe, experiment->baseline) > WINDOW_MAX_SAMPLES)
            return node_fail(error, given ? given : condition->node,
                             "the baseline would hold more than %d samples of '%s'",
                             WINDOW_MAX_SAMPLES, condition->probe->name);
    return true;
}

/* The waves of a step are steps of their own, with the same conditions. */
static void warnings_drop_repeats(GPtrArray *warnings)
{
    size_t count = 0;
    g_autofree char **all = (char **)g_ptr_array_steal(warnings, &count);
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    for (size_t i = 0; i < count; i++) {
        if (g_hash_table_contains(seen, all[i])) {
            g_free(all[i]);
        } else {
            g_hash_table_add(seen, all[i]);
            g_ptr_array_add(warnings, all[i]);
        }
    }
}

bool experiment_review(Experiment *experiment, const Node *document, GError **error)
{
    PTR_ARRAY_FOREACH (Condition, condition, experiment->abort)
        condition->alarm = true;
    PTR_ARRAY_FOREACH (const Condition, condition, experiment->steady)
        if (condition->control)
            return node_fail(error, condition->node,
                             "no host is struck while 'steady' is judged, so 'control' belongs in "
                             "'expect' or 'abort'");
    if (!settle_baseline(experiment, document, error))
        return false;
    if (experiment->steady->len == 0 && node_get(document, "recovery"))
        warn(experiment, node_get(document, "recovery"),
             "'recovery' has no effect without 'steady'");
    PTR_ARRAY_FOREACH (const Condition, condition, experiment->steady)
        review_test(experiment, condition, experiment->baseline, "the baseline");
    PTR_ARRAY_FOREACH (const Condition, condition, experiment->abort)
        if (samples_needed(condition) > 1 && !condition->control)
            review_samples(experiment, condition, condition_abort_window(condition), "its window",
                           "one request can trip it");
    review_steps(experiment, experiment->steps);
    review_steps(experiment, experiment->rollback);
    PTR_ARRAY_FOREACH (const Condition, condition, experiment->conditions) {
        review_timeout(experiment, condition);
        if (condition->relative && !g_ptr_array_find(experiment->steady, condition, NULL))
            review_samples(experiment, condition, experiment->baseline, "the baseline",
                           "it has nothing to compare with");
    }
    warnings_drop_repeats(experiment->warnings);
    return true;
}
