/* Which of a probe's hosts are struck and which are its control, and what several rule out. */
#include "controller/runner/lookout.h"

/* By a fault of the task, or by its program too. */
static bool task_strikes(const Task *task, const Post *post, bool programs)
{
    bool strikes =
        task->posts && (programs || task->step->fault) && task_find_post(task, post) >= 0;
    PTR_ARRAY_FOREACH (const Task, child, task->children)
        strikes = strikes || task_strikes(child, post, programs);
    return strikes;
}

static bool post_is_touched(const Post *post)
{
    PTR_ARRAY_FOREACH (const Task, task, post->runner->tasks)
        if (!task->parent && task_strikes(task, post, false))
            return true;
    return false;
}

bool post_is_struck_now(const Post *post)
{
    PTR_ARRAY_FOREACH (const Task, task, post->runner->tasks) {
        int place = task->striking ? task_find_post(task, post) : -1;
        if (place >= 0 && g_array_index(task->strikes, Strike, place).striking)
            return true;
    }
    return false;
}

GByteArray *task_sides(const Task *task, const NamedProbe *probe)
{
    GByteArray *sides = g_byte_array_new();
    PTR_ARRAY_FOREACH (const Lookout, lookout, task->runner->lookouts) {
        for (unsigned host = 0; lookout->probe == probe && host < lookout->posts->len; host++) {
            uint8_t side = task_strikes(task, lookout->posts->pdata[host], true)
                               ? SIDE_STRUCK
                               : lookout->sides->data[host];
            g_byte_array_append(sides, &side, 1);
        }
    }
    return sides;
}

static bool sides_check(const Condition *condition, const GByteArray *sides, Side struck,
                        const char *striker, GError **error)
{
    if (!memchr(sides->data, struck, sides->len))
        return raise_error(error, ERROR_REFUSED,
                           "'%s' has nothing to measure: %s strikes none of the hosts of probe %s",
                           condition->text, striker, condition->probe->name);
    if (!memchr(sides->data, SIDE_CONTROL, sides->len))
        return raise_error(error, ERROR_REFUSED,
                           "'%s' has no control: the run strikes every host of probe %s; give the "
                           "probe more hosts, or the faults fewer",
                           condition->text, condition->probe->name);
    return true;
}

static bool lookout_review_task(const Lookout *lookout, const Task *task, GError **error)
{
    const NamedProbe *probe = lookout->probe;
    PTR_ARRAY_FOREACH (const Condition, condition, task->step->expect) {
        if (!condition->control || condition->probe != probe)
            continue;
        g_autoptr(GByteArray) sides = task_sides(task, probe);
        if (!sides_check(condition, sides, SIDE_STRUCK, "its step", error))
            return false;
    }
    PTR_ARRAY_FOREACH (const Pattern, pattern, task->step->patterns)
        if (lookout->posts->len > 1 && !pattern->kind->pools_hosts && pattern_uses(pattern, probe))
            return raise_error(error, ERROR_REFUSED,
                               "the '%s' check judges what one host does, and probe %s runs on "
                               "%u; give the probe 'hosts' that name one",
                               pattern->kind->name, probe->name, lookout->posts->len);
    return true;
}

static bool lookout_review_size(const Lookout *lookout, const Condition *condition, GError **error)
{
    const Experiment *experiment = lookout->runner->experiment;
    Duration kept = condition->alarm ? condition_abort_window(condition) : condition->window;
    if (g_ptr_array_find(experiment->steady, condition, NULL))
        kept = MAX(kept, experiment->baseline);
    if (probe_requests_in(lookout->probe, kept) * lookout->posts->len <= WINDOW_MAX_SAMPLES)
        return true;
    return raise_error(error, ERROR_REFUSED,
                       "on %u hosts, '%s' would keep more than %d samples; lower the probe's rate",
                       lookout->posts->len, condition->text, WINDOW_MAX_SAMPLES);
}

bool lookout_review(Lookout *lookout, GError **error)
{
    const Runner *runner = lookout->runner;
    PTR_ARRAY_FOREACH (const Post, post, lookout->posts)
        g_byte_array_append(lookout->sides,
                            &(uint8_t){post_is_touched(post) ? SIDE_NEITHER : SIDE_CONTROL}, 1);
    PTR_ARRAY_FOREACH (const Condition, condition, runner->experiment->conditions) {
        if (condition->probe != lookout->probe)
            continue;
        bool contrasts = condition->control && condition->alarm;
        lookout->contrasted |= contrasts;
        if (!lookout_review_size(lookout, condition, error) ||
            (contrasts && !sides_check(condition, lookout->sides, SIDE_NEITHER, "the run", error)))
            return false;
    }
    PTR_ARRAY_FOREACH (const Task, task, runner->tasks)
        if (!lookout_review_task(lookout, task, error))
            return false;
    return true;
}
