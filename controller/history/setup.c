/* What is known of a run before it begins. */
#include "common/members.h"
#include "common/protocol.h"
#include "controller/history/writing.h"
#include "controller/model/model.h"

static json_t *threshold_describe(const Condition *condition, const char *role, const char *step)
{
    g_autofree char *metric = condition_metric_name(condition);
    double value = condition->unit == UNIT_DURATION ? condition->value / SECOND : condition->value;
    return json_pack("{so ss ss so? ss so? so}", "probe", json_text(condition->probe->name),
                     "metric", metric, "operator", condition_operator_name(condition), "value",
                     condition->relative || condition->control ? NULL : json_real(value), "role",
                     role, "step", step ? json_text(step) : NULL, "check",
                     json_text(condition->text));
}

static void thresholds_add(json_t *thresholds, const GPtrArray *conditions, const char *role,
                           const char *step)
{
    PTR_ARRAY_FOREACH (const Condition, condition, conditions)
        json_array_append_new(thresholds, threshold_describe(condition, role, step));
}

static void steps_survey(const GPtrArray *steps, json_t *thresholds, json_t *faults,
                         GHashTable *seen)
{
    PTR_ARRAY_FOREACH (const Step, step, steps) {
        thresholds_add(thresholds, step->expect, "expect", step->name);
        if (step->fault && g_hash_table_add(seen, (void *)step->fault->kind))
            json_array_append_new(faults, json_string(step->fault->kind->name));
        steps_survey(step->children, thresholds, faults, seen);
    }
}

json_t *setup_describe(const Experiment *experiment, const Provenance *provenance)
{
    json_t *thresholds = json_array(), *faults = json_array();
    thresholds_add(thresholds, experiment->steady, "steady", NULL);
    thresholds_add(thresholds, experiment->abort, "abort", NULL);
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    steps_survey(experiment->steps, thresholds, faults, seen);

    json_t *probes = json_array();
    PTR_ARRAY_FOREACH (const NamedProbe, probe, experiment->probes)
        json_array_append_new(probes,
                              json_pack("{so ss so*}", "name", json_text(probe->name), "kind",
                                        probe->spec->kind->name, "served",
                                        probe_watches_served(probe->spec) ? json_true() : NULL));

    return json_pack(
        "{so so sf so so so so? so so? so so so so ss}", "id", json_text(provenance->id), "name",
        json_text(experiment->name), "started", history_now(), "user", json_text(provenance->user),
        "origin", json_text(provenance->origin), "faults", faults, "description",
        experiment->description ? json_text(experiment->description) : NULL, "controller",
        json_text(g_get_host_name()), "path", provenance->path ? json_text(provenance->path) : NULL,
        "sets", json_texts(provenance->sets), "files",
        json_copy(experiment->files) ?: json_object(), "thresholds", thresholds, "probes", probes,
        "reach", experiment->spreads && provenance->reach ? provenance->reach : "");
}
