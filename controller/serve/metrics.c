#include "controller/serve/metrics.h"

#include <math.h>

#include "common/protocol.h"
#include "controller/verdict.h"

/* Every metric is a gauge: retention makes even the counts of runs fall. */
typedef struct {
    GString *text;
    const char *name;
} Family;

static Family family_begin(GString *text, const char *name, const char *help)
{
    g_string_append_printf(text, "# HELP squall_%s %s\n# TYPE squall_%s gauge\n", name, help, name);
    return (Family){text, name};
}

static void label_append(GString *text, const char *name, const char *value)
{
    g_autoptr(GString) escaped = g_string_new(value);
    g_string_replace(escaped, "\\", "\\\\", 0);
    g_string_replace(escaped, "\"", "\\\"", 0);
    g_string_replace(escaped, "\n", "\\n", 0);
    g_string_append_printf(text, "%s=\"%s\"", name, escaped->str);
}

/* Takes each label's name and value in turn, and then NULL. NAN adds nothing. */
static G_GNUC_NULL_TERMINATED void family_add(Family family, double value, ...)
{
    if (isnan(value))
        return;
    g_string_append_printf(family.text, "squall_%s", family.name);
    va_list labels;
    va_start(labels, value);
    size_t count = 0;
    for (const char *name = NULL; (name = va_arg(labels, const char *)); count++) {
        g_string_append_c(family.text, count ? ',' : '{');
        label_append(family.text, name, va_arg(labels, const char *));
    }
    va_end(labels);
    char number[G_ASCII_DTOSTR_BUF_SIZE];
    g_string_append_printf(family.text, "%s %s\n", count ? "}" : "",
                           g_ascii_formatd(number, sizeof number, "%.15g", value));
}

static void gauge_add(GString *text, const char *name, const char *help, double value)
{
    family_add(family_begin(text, name, help), value, NULL);
}

static double number_of(const json_t *value)
{
    if (json_is_boolean(value))
        return json_is_true(value);
    return json_is_number(value) ? json_number_value(value) : NAN;
}

static double member_figure(const json_t *object, const char *key)
{
    return number_of(json_object_get(object, key));
}

static double member_length(const json_t *object, const char *key)
{
    return (double)json_array_size(json_object_get(object, key));
}

/* Each has a series from the outset, so that an alert sees the first of its kind as a change. */
static GPtrArray *outcomes_list(void)
{
    GPtrArray *outcomes = g_ptr_array_new();
    for (Verdict verdict = VERDICT_PASSED; verdict <= VERDICT_ERROR; verdict++)
        g_ptr_array_add(outcomes, (void *)verdict_name(verdict));
    g_ptr_array_add(outcomes, "interrupted");
    return outcomes;
}

static void counts_render(const json_t *trends, GString *text)
{
    g_autoptr(GPtrArray) outcomes = outcomes_list();
    g_ptr_array_add(outcomes, "missed");
    Family family = family_begin(text, "stored_runs", "Ended runs that the history holds.");
    for (size_t i = 0; i < json_array_size(trends); i++) {
        const json_t *trend = json_array_get(trends, i),
                     *counts = json_object_get(trend, "verdicts");
        PTR_ARRAY_FOREACH (const char, outcome, outcomes)
            family_add(family, (double)message_integer(counts, outcome), "experiment",
                       message_text(trend, "name"), "verdict", outcome, NULL);
    }
}

/* Maps each experiment's name to its last run that took place and is over. */
static json_t *last_runs_find(const json_t *trends)
{
    json_t *last = json_object();
    for (size_t i = 0; i < json_array_size(trends); i++) {
        const json_t *trend = json_array_get(trends, i);
        size_t index = 0;
        json_t *run = NULL;
        json_array_foreach (json_object_get(trend, "latest"), index, run)
            if (!g_str_equal(message_text(run, "verdict"), "running") &&
                !g_str_equal(message_text(run, "verdict"), "missed"))
                json_object_set(last, message_text(trend, "name"), run);
    }
    return last;
}

static void last_runs_render(const json_t *trends, GString *text)
{
    g_autoptr(json_t) last = last_runs_find(trends);
    g_autoptr(GPtrArray) outcomes = outcomes_list();
    const char *name = NULL;
    const json_t *run = NULL;
    Family family = family_begin(text, "last_run_timestamp_seconds", "When the last run started.");
    json_object_foreach (last, name, run)
        family_add(family, member_figure(run, "started"), "experiment", name, NULL);
    family = family_begin(text, "last_run_verdict", "1 for the last run's verdict, else 0.");
    json_object_foreach (last, name, run)
        PTR_ARRAY_FOREACH (const char, outcome, outcomes)
            family_add(family, g_str_equal(outcome, message_text(run, "verdict")), "experiment",
                       name, "verdict", outcome, NULL);
    family = family_begin(text, "last_run_recovery_seconds", "The last run's time to recover.");
    json_object_foreach (last, name, run)
        family_add(family, member_figure(run, "recovery_time"), "experiment", name, NULL);
}

static double members_sum(const json_t *list, const char *key,
                          double (*measure)(const json_t *object, const char *key))
{
    double sum = 0;
    for (size_t i = 0; i < json_array_size(list); i++)
        sum += measure(json_array_get(list, i), key);
    return sum;
}

static void budget_render(const json_t *budget, GString *text)
{
    gauge_add(text, "budget_runs", "Runs that hold some of the fleet's budget.",
              member_length(budget, "runs"));
    gauge_add(text, "budget_max_runs", "The policy's limit on them.",
              member_figure(budget, "max_runs"));
    gauge_add(text, "budget_hosts", "Hosts that those runs strike.",
              members_sum(json_object_get(budget, "groups"), "struck", member_figure));
    gauge_add(text, "budget_max_hosts", "The policy's limit on them.",
              member_figure(budget, "max_hosts"));
}

/* Without a fleet, the status is one host's reply, and has none of a digest's counts. */
static void status_render(const json_t *status, GString *text)
{
    const json_t *runs = json_object_get(status, "runs"),
                 *budget = json_object_get(status, "budget");
    bool wide = json_object_get(status, "asked");
    gauge_add(text, "active_runs", "Runs under way.", (double)json_array_size(runs));
    gauge_add(text, "active_faults", "Faults in force, on each host.",
              members_sum(runs, "faults", member_length));
    gauge_add(text, "leftovers", "Things that should have been undone, and are still in place.",
              member_length(status, "left"));
    gauge_add(text, "halted", "1 while runs are refused after a halt.",
              member_figure(status, "halted"));
    Family hosts = family_begin(text, "hosts", "Hosts, by whether they answer.");
    family_add(hosts, wide ? member_figure(status, "answered") : 1, "state", "up", NULL);
    family_add(hosts, member_length(status, "unanswered"), "state", "down", NULL);
    if (json_is_object(budget))
        budget_render(budget, text);
}

/* Two files may have one name, and a series may appear only once: so the file is a label too. */
static void schedule_add(Family family, const json_t *schedule, double value)
{
    family_add(family, value, "experiment", message_text(schedule, "name"), "file",
               message_text(schedule, "file"), NULL);
}

static void schedules_render(const json_t *described, GString *text)
{
    const json_t *schedules = json_object_get(described, "schedules"), *schedule = NULL;
    size_t index = 0;
    Family family =
        family_begin(text, "schedule_next_timestamp_seconds", "When a run is next due.");
    json_array_foreach (schedules, index, schedule)
        schedule_add(family, schedule,
                     number_of(json_array_get(json_object_get(schedule, "next"), 0)));
    family = family_begin(text, "schedule_suspended", "1 while a schedule waits to be resumed.");
    json_array_foreach (schedules, index, schedule)
        schedule_add(family, schedule, json_is_string(json_object_get(schedule, "suspended")));
    family = family_begin(text, "schedule_problem", "1 while something is wrong with its file.");
    json_array_foreach (schedules, index, schedule)
        schedule_add(family, schedule, json_is_string(json_object_get(schedule, "problem")));
}

GString *metrics_render(const json_t *trends, const json_t *status, const json_t *schedules)
{
    GString *text = g_string_new(NULL);
    family_add(family_begin(text, "build_info", "Always 1."), 1, "version", SQUALL_VERSION, NULL);
    Family sources =
        family_begin(text, "source_up", "1 if this part of the metrics could be read.");
    family_add(sources, trends != NULL, "source", "history", NULL);
    family_add(sources, status != NULL, "source", "status", NULL);
    family_add(sources, schedules != NULL, "source", "schedules", NULL);
    counts_render(trends, text);
    last_runs_render(trends, text);
    if (status)
        status_render(status, text);
    schedules_render(schedules, text);
    return text;
}
