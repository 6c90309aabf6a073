#include "controller/model/model.h"

const Param experiment_params[] = {
    {"name", &param_text, offsetof(Experiment, name), "what results call the experiment",
     .flags = PARAM_REQUIRED},
    {"description", &param_any_text, offsetof(Experiment, description),
     .help = "what it is meant to show"},
    {"vars", &param_node, offsetof(Experiment, vars_node),
     .help = "values for ${NAME}, which --set replaces"},
    {"hosts", &param_selector, offsetof(Experiment, hosts),
     .help = "where faults strike (default: this host)"},
    {"probes", &param_node, offsetof(Experiment, probes_node), .help = "what to measure, by name"},
    {"steady", &param_node, offsetof(Experiment, steady_nodes),
     "conditions that must hold before the steps and after them", .flags = PARAM_LIST},
    {"abort", &param_node, offsetof(Experiment, abort_nodes),
     "conditions, any of which ends every fault", .flags = PARAM_LIST},
    {"baseline", &param_duration, offsetof(Experiment, baseline),
     "how long the steady state is measured", PARAM_POSITIVE, .fallback = "5s"},
    {"recovery", &param_duration, offsetof(Experiment, recovery),
     "how long the steady state may take to return", PARAM_POSITIVE, .fallback = "30s"},
    {"steps", &param_node, offsetof(Experiment, step_nodes), "what to do, in order",
     .flags = PARAM_REQUIRED | PARAM_LIST},
    {"limits", &param_node, offsetof(Experiment, limits_node), .help = "tightens the policy"},
    {"rollback", &param_node, offsetof(Experiment, rollback_nodes),
     "steps that run afterwards, however the run ends", .flags = PARAM_LIST},
    {"seed", &param_integer, offsetof(Experiment, seed), .help = "repeats a run's random choices"},
    {"schedule", &param_timetable, offsetof(Experiment, schedule),
     .help = "when `squall serve` runs it"},
    {0},
};

static void named_probe_free(void *data)
{
    NamedProbe *probe = data;
    g_free(probe->name);
    probe_spec_free(probe->spec);
    g_free(probe);
}

/* Takes `hosts` out of the probe's map. */
static bool take_probe_hosts(Experiment *experiment, Node *map, const Selector **hosts,
                             GError **error)
{
    Node *node = node_get(map, "hosts");
    if (!node)
        return true;
    Selector *selector = selector_load(node, error);
    if (!selector)
        return false;
    g_ptr_array_add(experiment->probe_hosts, selector);
    g_ptr_array_remove(map->children, node);
    *hosts = selector;
    return selector_check_single(selector, error);
}

static bool load_probe(Experiment *experiment, const Node *node, GError **error)
{
    if (experiment->probes->len == EXPERIMENT_MAX_PROBES)
        return node_fail(error, node->key, "an experiment has at most %d probes",
                         EXPERIMENT_MAX_PROBES);
    if (!g_regex_match_simple("^[\\w-]+$", node->key->text, G_REGEX_DOLLAR_ENDONLY, 0))
        return node_fail(error, node->key, "a probe's name has only letters, digits, - and _");
    g_autoptr(Node) map = node_copy(node);
    const Selector *hosts = NULL;
    if (!take_probe_hosts(experiment, map, &hosts, error))
        return false;
    ProbeSpec *spec = probe_spec_load(map, error);
    if (!spec)
        return false;
    if (!hosts && probe_is_passive(spec))
        hosts = experiment->hosts;
    experiment->spreads |= hosts != NULL;
    NamedProbe *probe = g_new(NamedProbe, 1);
    *probe = (NamedProbe){g_strdup(node->key->text), experiment->probes->len, spec, .hosts = hosts};
    g_ptr_array_add(experiment->probes, probe);
    g_hash_table_insert(experiment->probes_by_name, probe->name, probe);
    return true;
}

static bool load_probes(Experiment *experiment, GError **error)
{
    const Node *probes = experiment->probes_node;
    if (node_is_empty(probes))
        return true;
    if (probes->kind != NODE_MAP)
        return node_fail(error, probes, "'probes' maps names to probes, as in 'web: {http: URL}'");
    PTR_ARRAY_FOREACH (const Node, node, probes->children)
        if (!load_probe(experiment, node, error))
            return false;
    return true;
}

static bool load_limits(Experiment *experiment, GError **error)
{
    const Node *node = experiment->limits_node;
    if (!node)
        return true;
    experiment->limits = policy_from_node(node, "the experiment's limits", error);
    return experiment->limits && policy_check_kinds(experiment->limits, error);
}

GPtrArray *experiment_load_conditions(Experiment *experiment, const GArray *nodes, GError **error)
{
    g_autoptr(GPtrArray) conditions = g_ptr_array_new();
    ARRAY_FOREACH (Node *, node, nodes) {
        if (experiment->conditions->len == EXPERIMENT_MAX_CONDITIONS) {
            node_set_error(error, *node, "an experiment has at most %d conditions",
                           EXPERIMENT_MAX_CONDITIONS);
            return NULL;
        }
        Condition *condition = condition_parse(*node, experiment->probes_by_name, error);
        if (!condition)
            return NULL;
        g_ptr_array_add(experiment->conditions, condition);
        g_ptr_array_add(conditions, condition);
    }
    return g_steal_pointer(&conditions);
}

static bool load_rules(Experiment *experiment, GError **error)
{
    experiment->steady = experiment_load_conditions(experiment, experiment->steady_nodes, error);
    if (!experiment->steady)
        return false;
    experiment->abort = experiment_load_conditions(experiment, experiment->abort_nodes, error);
    return experiment->abort != NULL;
}

static bool load_steps(Experiment *experiment, GError **error)
{
    experiment->steps = steps_load(experiment, experiment->step_nodes, false, error);
    if (!experiment->steps)
        return false;
    const Step *first = experiment->steps->pdata[0];
    if (experiment->command &&
        (!experiment->command[0] || experiment->step_count != 1 || first->action != ACTION_FAULT))
        return raise_error(error, ERROR_INVALID, "expected one fault, and a command after --");
    experiment->rollback = steps_load(experiment, experiment->rollback_nodes, true, error);
    if (!experiment->rollback)
        return false;
    if (experiment->hosts && !experiment->spreads)
        return node_fail(error, experiment->hosts->node,
                         "these hosts are for faults and 'calls' probes, and there are none; give "
                         "a 'run' step or another probe its own 'hosts'");
    return true;
}

Experiment *experiment_load(const Node *document, const LoadOptions *options, GError **error)
{
    g_autoptr(Experiment) experiment = g_new0(Experiment, 1);
    experiment->probes = g_ptr_array_new_with_free_func(named_probe_free);
    experiment->probes_by_name = g_hash_table_new(g_str_hash, g_str_equal);
    experiment->conditions = g_ptr_array_new_with_free_func((GDestroyNotify)condition_free);
    experiment->warnings = g_ptr_array_new_with_free_func(g_free);
    experiment->probe_hosts = g_ptr_array_new_with_free_func((GDestroyNotify)selector_free);
    experiment->files = json_object();
    experiment->path = options ? g_strdup(options->path) : NULL;
    experiment->command = options ? g_strdupv((char **)options->command) : NULL;

    g_autoptr(Node) expanded = node_copy(document);
    if (!composition_expand(expanded, options ? options : &(LoadOptions){0}, experiment->files,
                            error) ||
        !params_load(expanded, experiment_params, experiment, error) ||
        !load_probes(experiment, error) || !load_limits(experiment, error) ||
        !load_rules(experiment, error) || !load_steps(experiment, error) ||
        !experiment_review(experiment, expanded, error))
        return NULL;
    if (!node_get(expanded, "seed"))
        experiment->seed = -1;
    return g_steal_pointer(&experiment);
}

Experiment *experiment_load_file(const LoadOptions *options, GError **error)
{
    g_autoptr(Node) document = composition_read(options->path, options, error);
    return document ? experiment_load(document, options, error) : NULL;
}

void experiment_free(Experiment *experiment)
{
    if (!experiment)
        return;
    g_clear_pointer(&experiment->steps, g_ptr_array_unref);
    g_clear_pointer(&experiment->rollback, g_ptr_array_unref);
    g_clear_pointer(&experiment->steady, g_ptr_array_unref);
    g_clear_pointer(&experiment->abort, g_ptr_array_unref);
    g_clear_pointer(&experiment->limits, policy_free);
    g_ptr_array_unref(experiment->conditions);
    g_hash_table_unref(experiment->probes_by_name);
    g_ptr_array_unref(experiment->probes);
    g_ptr_array_unref(experiment->warnings);
    g_ptr_array_unref(experiment->probe_hosts);
    json_decref(experiment->files);
    g_free(experiment->path);
    g_strfreev(experiment->command);
    params_clear(experiment_params, experiment);
    g_free(experiment);
}

const char *experiment_name(const Experiment *experiment)
{
    return experiment->name;
}

const char *experiment_path(const Experiment *experiment)
{
    return experiment->path;
}

json_t *experiment_files(const Experiment *experiment)
{
    return experiment->files;
}

const GPtrArray *experiment_warnings(const Experiment *experiment)
{
    return experiment->warnings;
}
