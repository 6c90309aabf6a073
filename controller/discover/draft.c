#include "controller/discover/draft.h"

#include <math.h>

#include "common/document.h"
#include "common/text.h"
#include "common/units.h"

/* Calls a second. Below the first, a short step may strike nothing. Below the second, a baseline
 * holds too few to judge. */
#define FREQUENT 1
#define STEADY 5

typedef struct {
    const Vantage *vantage;
    const Dependency *dependency;
    const Mishap *mishap;
    const Means *means;
    json_t *vars;
} Draft;

static void draft_declare(const Draft *draft, const char *name, Unit unit, double value)
{
    json_object_set_new(draft->vars, name, json_string(units_format_exact(unit, value).text));
}

static void draft_declare_time(const Draft *draft, const char *name, Duration value)
{
    draft_declare(draft, name, UNIT_DURATION, (double)value);
}

/* Where the service's errors cannot be seen, its calls are judged as well. */
static bool draft_judges_calls(const Draft *draft)
{
    return draft->vantage->sight >= SIGHT_ANSWERS && dependency_shows_calls(draft->dependency);
}

/* Then a service that never takes the dependency up again has not recovered. */
static bool draft_awaits_calls(const Draft *draft)
{
    const Dependency *dependency = draft->dependency;
    return dependency_shows_calls(dependency) && dependency->rate >= STEADY &&
           dependency->failures <= 0.02 * dependency->calls;
}

static bool draft_has_trial(const Draft *draft)
{
    return draft->dependency->rate >= FREQUENT && draft->vantage->rate >= FREQUENT;
}

/* A refusal does not touch open connections, so those of a pool must be broken for it to tell. */
static bool draft_breaks_pool(const Draft *draft)
{
    return draft->dependency->pooled && draft->dependency->talk == TALK_STREAM &&
           g_str_equal(draft->means->kind, "net.refuse");
}

static void draft_declare_thresholds(const Draft *draft, Duration patience)
{
    const Vantage *vantage = draft->vantage;
    draft_declare(draft, "success", UNIT_SHARE, vantage->success / 100.0);
    if (vantage->sight != SIGHT_PROCESS) {
        draft_declare_time(draft, "steady_p95", vantage->steady_p95);
        draft_declare_time(draft, "fault_p95", vantage->fault_p95);
    }
    if (draft_has_trial(draft))
        draft_declare(draft, "trial_success", UNIT_SHARE, MIN(vantage->success, 90) / 100.0);
    if (draft_awaits_calls(draft))
        draft_declare(draft, "calls_success", UNIT_SHARE, 0.9);
    if (draft_judges_calls(draft) && draft->mishap->hangs)
        draft_declare_time(draft, "gives_up_within", patience);
    else if (draft_judges_calls(draft))
        draft_declare(draft, "most_calls", UNIT_RATE,
                      ceil(4 * (draft->dependency->rate + DISCOVERY_PROBE_RATE)));
    draft_declare(draft, "abort_below", UNIT_SHARE, 0.5);
}

/* How long so many events take, in whole seconds and up to two minutes. */
static Duration time_for(double count, double rate)
{
    return (Duration)ceil(count / fmax(rate, count / 120)) * SECOND;
}

/* For enough requests to judge a share of successes and a p95 by, with a quarter to spare. */
static Duration draft_time_to_judge(const Draft *draft, int success)
{
    return time_for(1.25 * MAX(20, 100 / (100 - success)), draft->vantage->rate);
}

/* The abort rule's window holds the baseline and the trial, and the trial is under half of it. So a
 * service that breaks outright fails the trial, and only one that gives way later is aborted. */
static void draft_declare_times(const Draft *draft, Duration patience)
{
    Duration delay = 2 * patience, trial = MAX(3 * SECOND, delay);
    if (draft_has_trial(draft))
        trial = MAX(trial, draft_time_to_judge(draft, 90));
    Duration enough = draft_time_to_judge(draft, draft->vantage->success);
    Duration ten_calls = time_for(10, draft->dependency->rate);
    draft_declare_time(draft, "abort_window", 2 * trial + 2 * SECOND);
    draft_declare(draft, "rate", UNIT_RATE, DISCOVERY_PROBE_RATE);
    draft_declare_time(draft, "timeout", 3 * delay);
    if (g_strcmp0(draft->means->key, "delay") == 0)
        draft_declare_time(draft, "delay", delay);
    draft_declare_time(draft, "baseline", MAX(trial + 2 * SECOND, enough));
    if (draft_has_trial(draft))
        draft_declare_time(draft, "trial", trial);
    draft_declare_time(draft, "step", MAX(5 * trial, MAX(ten_calls, enough)));
    draft_declare_time(draft, "recovery", MINUTE);
}

static void draft_declare_all(const Draft *draft)
{
    Duration patience = draft->vantage->fault_p95;
    if (draft_judges_calls(draft))
        patience = threshold_round(3 * draft->dependency->p99, patience, 20 * SECOND);
    json_object_set_new(draft->vars, "peer", json_string(draft->dependency->peer));
    draft_declare_thresholds(draft, patience);
    draft_declare_times(draft, patience);
}

/* By the variables of those names. A failure can be quick, so both are needed. */
static json_t *draft_promise(const Draft *draft, const char *success, const char *p95)
{
    json_t *conditions = json_array(), *probe = NULL;
    const char *name = NULL;
    json_object_foreach (draft->vantage->probes, name, probe) {
        json_array_append_new(conditions, json_sprintf("%s.success >= ${%s}", name, success));
        if (draft->vantage->sight != SIGHT_PROCESS)
            json_array_append_new(conditions, json_sprintf("%s.p95 < ${%s}", name, p95));
    }
    if (draft->vantage->door)
        json_array_append_new(conditions, json_sprintf("reachable.success >= ${%s}", success));
    return conditions;
}

static json_t *draft_abort(const Draft *draft)
{
    return json_pack(
        "[ss*]", "service.success < ${abort_below} over ${abort_window}",
        draft->vantage->door ? "reachable.success < ${abort_below} over ${abort_window}" : NULL);
}

static json_t *draft_steady(const Draft *draft)
{
    json_t *conditions = draft_promise(draft, "success", "steady_p95");
    if (draft_awaits_calls(draft))
        json_array_append_new(conditions, json_string("dependency.success >= ${calls_success}"));
    return conditions;
}

static json_t *draft_probes(const Draft *draft)
{
    json_t *probes = json_copy(draft->vantage->probes);
    if (draft->vantage->door)
        json_object_set(probes, "reachable", draft->vantage->door);
    if (draft_judges_calls(draft) || draft_awaits_calls(draft))
        json_object_set_new(
            probes, "dependency",
            json_pack("{s{sO ss}}", "calls", "target", draft->vantage->target, "peer", "${peer}"));
    return probes;
}

static json_t *draft_fault(const Draft *draft, const Means *means, const char *length)
{
    const Dependency *dependency = draft->dependency;
    json_t *fault = json_pack("{ss}", "fault", means->kind);
    if (means->key)
        json_object_set_new(fault, means->key, json_string(means->value));
    json_object_set(fault, "target", draft->vantage->target);
    json_object_set_new(fault, "peer", json_string("${peer}"));
    if (g_str_has_prefix(means->kind, "net."))
        json_object_set_new(fault, "protocol",
                            json_string(dependency->talk == TALK_DATAGRAM ? "udp" : "tcp"));
    /* Under the probe's load, a kept connection is never silent for the default time. */
    if (g_str_has_prefix(means->kind, "http.") && dependency->pooled)
        json_object_set_new(fault, "quiet", json_string("5ms"));
    json_object_set_new(fault, "for", json_string(length));
    return fault;
}

/* Takes ownership of `expect`. */
static json_t *draft_step(const Draft *draft, const char *name, const char *length, json_t *expect)
{
    json_t *step = json_pack("{so}", "name", json_sprintf("%s, %s", draft->mishap->name, name));
    json_t *action = draft_fault(draft, draft->means, length);
    if (draft_breaks_pool(draft))
        action = json_pack("{s[oo]}", "parallel", action,
                           draft_fault(draft, &(Means){.kind = "net.reset"}, length));
    json_object_update_new(step, action);
    json_object_set_new(step, "expect", expect);
    return step;
}

static json_t *draft_steps(const Draft *draft)
{
    json_t *trial =
        draft_has_trial(draft) ? draft_promise(draft, "trial_success", "fault_p95") : NULL;
    json_t *full = draft_promise(draft, "success", "fault_p95");
    /* A timeout shows in the first step. Later, a breaker may leave no call to judge. */
    if (draft_judges_calls(draft) && draft->mishap->hangs)
        json_array_append_new(trial ? trial : full,
                              json_pack("{s{ss ss}}", "timeout", "calls", "dependency", "within",
                                        "${gives_up_within}"));
    else if (draft_judges_calls(draft))
        json_array_append_new(full, json_string("dependency.rate <= ${most_calls}"));

    json_t *steps = json_array();
    if (trial)
        json_array_append_new(steps, draft_step(draft, "briefly", "${trial}", trial));
    if (trial && draft_breaks_pool(draft))
        json_array_append_new(steps, json_pack("{ss ss}", "name", "reconnect", "wait", "${trial}"));
    json_array_append_new(steps, draft_step(draft, "at length", "${step}", full));
    return steps;
}

static json_t *draft_describe(const Draft *draft)
{
    const Vantage *vantage = draft->vantage;
    g_autoptr(GString) text = g_string_new(NULL);
    g_string_printf(text, "Whether %s holds while %s %s. Drafted by squall discover. %s",
                    vantage->service, draft->dependency->peer, draft->mishap->phrase,
                    vantage_caveat(vantage));
    if (vantage_staleness(vantage))
        text_join(text, " ", vantage_staleness(vantage));
    variables_escape(text);
    return json_string(text->str);
}

char *draft_experiment(const Vantage *vantage, const Dependency *dependency, const Mishap *mishap)
{
    const Draft draft = {vantage, dependency, mishap, &mishap->means[dependency->talk],
                         json_copy(vantage->vars)};
    draft_declare_all(&draft);
    g_autofree char *service = slug_make(vantage->service);
    g_autoptr(json_t) document =
        json_pack("{so so so so so so ss ss so}", "name",
                  json_sprintf("%s-%s-%s", service, dependency->stem, mishap->name), "description",
                  draft_describe(&draft), "vars", draft.vars, "probes", draft_probes(&draft),
                  "steady", draft_steady(&draft), "abort", draft_abort(&draft), "baseline",
                  "${baseline}", "recovery", "${recovery}", "steps", draft_steps(&draft));
    return document_format(document);
}
