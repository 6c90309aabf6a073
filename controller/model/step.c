#include "common/suggest.h"
#include "controller/model/model.h"

#define DEFAULT_WATCH (10 * SECOND)

const Param step_params[] = {
    {"name", &param_text, offsetof(Step, name), .help = "what results call the step"},
    {"expect", &param_node, offsetof(Step, expect_nodes),
     "conditions and pattern checks, judged over the step", .flags = PARAM_LIST},
    {"after", &param_duration, offsetof(Step, after), .help = "a delay before it starts"},
    {"settle", &param_duration, offsetof(Step, settle),
     .help = "how much of its start `expect` ignores"},
    {"on_fail", &param_choice, offsetof(Step, on_fail), "whether later steps run if it fails",
     .fallback = "stop", .choices = (const char *const[]){"stop", "continue", NULL}},
    {"until", &param_node, offsetof(Step, until_node),
     .help = "a condition that ends it, and must come true"},
    {"repeat", &param_integer, offsetof(Step, repeat), "how many times it is taken", PARAM_POSITIVE,
     .maximum = EXPERIMENT_MAX_STEPS},
    {"hosts", &param_selector, offsetof(Step, own_hosts), .help = "where it acts"},
    {"waves", &param_quota, offsetof(Step, waves),
     "strikes this many hosts in turn, while the checks hold", .flags = PARAM_LIST},
    {0},
};

static const Param wait_params[] = {
    {"wait", &param_duration, offsetof(Step, length), .help = "how long to do nothing"},
    {0},
};

static const Param until_params[] = {
    {"timeout", &param_duration, offsetof(Step, length), "how long to wait for the condition",
     PARAM_POSITIVE, .fallback = "5m"},
    {0},
};

static const Param approve_params[] = {
    {"approve", &param_text, offsetof(Step, question), .help = "what a person must agree to"},
    {"timeout", &param_duration, offsetof(Step, timeout), "how long the answer may take",
     PARAM_POSITIVE, .fallback = "15m"},
    {0},
};

static const Param sequence_params[] = {
    {"steps", &param_node, offsetof(Step, child_nodes), "steps that run in order",
     .flags = PARAM_LIST},
    {0},
};

static const Param run_params[] = {
    {"run", &param_any_text, offsetof(Step, words), "a program and its arguments",
     .flags = PARAM_LIST},
    {"timeout", &param_duration, offsetof(Step, timeout), "how long it may take", PARAM_POSITIVE,
     .fallback = "5m"},
    {0},
};

const Param command_target_params[] = {
    {"command", &param_any_text, offsetof(Step, words), "a program to start, and its arguments",
     .flags = PARAM_LIST},
    {0},
};

static const Param parallel_params[] = {
    {"parallel", &param_node, offsetof(Step, child_nodes), "steps that run together",
     .flags = PARAM_LIST},
    {0},
};

/* Composition turns such a step into `steps` before anything is loaded. */
static const Param use_params[] = {
    {"use", &param_text, .help = "an experiment file, whose steps run here"},
    {"vars", &param_node, .help = "values for that file's variables"},
    {0},
};

const StepSort step_sorts[] = {
    {"wait", wait_params},         {"until", until_params},
    {"run", run_params},           {"approve", approve_params},
    {"parallel", parallel_params}, {"steps", sequence_params},
    {"use", use_params},           {0},
};

static const char *const action_names[] = {[ACTION_FAULT] = "fault",
                                           [ACTION_WAIT] = "wait",
                                           [ACTION_RUN] = "run",
                                           [ACTION_PARALLEL] = "parallel",
                                           [ACTION_APPROVE] = "approve",
                                           [ACTION_SEQUENCE] = "steps",
                                           NULL};

static GPtrArray *list_load(Experiment *experiment, const GArray *nodes, const char *prefix,
                            const Setting *setting, GError **error);

static void step_free(Step *step)
{
    params_clear(step_params, step);
    params_clear(run_params, step);
    params_clear(parallel_params, step);
    params_clear(approve_params, step);
    g_clear_pointer(&step->until, g_ptr_array_unref);
    g_clear_pointer(&step->expect, g_ptr_array_unref);
    g_clear_pointer(&step->patterns, g_ptr_array_unref);
    g_clear_pointer(&step->children, g_ptr_array_unref);
    g_clear_pointer(&step->fault, fault_spec_free);
    g_clear_pointer(&step->peer_groups, g_ptr_array_unref);
    g_strfreev(step->argv);
    g_free(step);
}

static Duration length_add(Duration first, Duration second)
{
    return first > NEVER - second ? NEVER : first + second;
}

static bool is_common_key(const char *key)
{
    for (const Param *param = step_params; param->name; param++)
        if (g_str_equal(param->name, key))
            return true;
    return false;
}

static bool fail_without_action(const Node *node, GError **error)
{
    static const char need[] =
        "a step needs one of fault, wait, until, run, approve, parallel, steps and use";
    if (node->kind != NODE_MAP)
        return node_fail(error, node, "%s, as in 'wait: 5s'", need);
    PTR_ARRAY_FOREACH (const Node, child, node->children) {
        if (is_common_key(child->key->text))
            continue;
        g_autofree char *hint = suggest_name(child->key->text, action_names);
        return node_fail(error, child->key, "this step has no action: '%s' is not one%s",
                         child->key->text, hint);
    }
    return node_fail(error, node, "%s", need);
}

static bool find_action(const Node *node, Action *action, GError **error)
{
    const char *found = NULL;
    for (Action candidate = 0; action_names[candidate]; candidate++) {
        const Node *child = node_get(node, action_names[candidate]);
        if (!child)
            continue;
        if (found)
            return node_fail(error, child->key,
                             "a step cannot have both '%s' and '%s'; make them two steps", found,
                             action_names[candidate]);
        found = action_names[candidate];
        *action = candidate;
    }
    if (!found && node_get(node, "until"))
        *action = ACTION_WAIT;
    return found || node_get(node, "until") || fail_without_action(node, error);
}

static bool load_keys(Step *step, const Node *node, const Param *table, GError **error)
{
    const Binding bindings[] = {{step_params, step}, {table, step}};
    return params_load_all(node, bindings, G_N_ELEMENTS(bindings), error);
}

static bool load_fault(Step *step, const Node *node, const Experiment *experiment, GError **error)
{
    g_autoptr(Node) plain = step_take_peer_hosts(step, node, error);
    step->fault = plain ? fault_spec_load(plain, &(Binding){step_params, step}, error) : NULL;
    if (!step->fault)
        return false;
    FaultSpec *spec = step->fault;
    if (spec->kind->instant && !node_get(node, "for") && experiment->probes->len > 0) {
        spec->duration = DEFAULT_WATCH;
        json_object_set_new(spec->json, "for", json_string(duration_format(DEFAULT_WATCH).text));
    }
    step->length = spec->duration;
    return true;
}

/* The command's cgroup and the longest duration allowed are known only to a run. */
static bool load_held_fault(Step *step, const Node *node, const Experiment *experiment,
                            GError **error)
{
    const Node *name = node_get(node, "fault");
    const FaultKind *kind = fault_kind_find(name->text ? name->text : "", error);
    if (!kind)
        return step->owns_command && node_locate(error, name);
    step->targets_command = step->owns_command || !node_get(node, "target");
    step->lasts_longest = !step->owns_command && !node_get(node, "for") && !kind->instant;
    if (step->targets_command && (kind->instant || kind->halts_target))
        return node_fail(error, step->owns_command ? node_get(node, "target") : NULL,
                         "%s strikes before the command starts, so it needs another target",
                         kind->name);

    g_autoptr(Node) complete = node_copy(node);
    if (step->targets_command) {
        node_set(complete, "target", node_new_map());
        node_set(node_get(complete, "target"), "cgroup", node_new_scalar("COMMAND"));
    }
    if (step->lasts_longest)
        node_set(complete, "for", node_new_scalar("1h"));
    if (!load_fault(step, complete, experiment, error))
        return false;
    if (!step->owns_command) {
        step->argv = g_strdupv(experiment->command);
        step->length = NEVER;
    }
    return true;
}

static bool step_take_words(Step *step, const Node *words, GError **error)
{
    const char *key = words->key->text;
    if (words->kind == NODE_SCALAR && strpbrk(words->text, " \t\n"))
        return node_fail(error, words, "'%s' uses no shell; write a list: [program, argument]",
                         key);
    if (!*g_array_index(step->words, char *, 0))
        return node_fail(error, words, "'%s' needs a program", key);
    step->argv = g_new0(char *, step->words->len + 1);
    for (unsigned i = 0; i < step->words->len; i++)
        step->argv[i] = g_strdup(g_array_index(step->words, char *, i));
    return true;
}

static bool load_fault_step(Step *step, const Node *node, const Experiment *experiment,
                            GError **error)
{
    const Node *target = node_get(node, "target"), *words = node_get(target, "command");
    step->owns_command = words != NULL;
    if (words && target->children->len > 1)
        return node_fail(error, target, "'command' is the whole target, and takes no other key");
    if (words && !(params_load(target, command_target_params, step, error) &&
                   step_take_words(step, words, error)))
        return false;
    return words || experiment->command ? load_held_fault(step, node, experiment, error)
                                        : load_fault(step, node, experiment, error);
}

static bool load_run(Step *step, const Node *node, GError **error)
{
    step->length = NEVER;
    return load_keys(step, node, run_params, error) &&
           step_take_words(step, node_get(node, "run"), error);
}

static bool load_group(Step *step, const Node *node, Experiment *experiment, const char *label,
                       const Setting *outer, GError **error)
{
    bool parallel = step->action == ACTION_PARALLEL;
    if (!load_keys(step, node, parallel ? parallel_params : sequence_params, error))
        return false;
    g_autofree char *prefix = g_strconcat(label, ".", NULL);
    const Setting inner = {step->own_hosts ? step->own_hosts : outer->hosts, .parallel = parallel};
    step->children = list_load(experiment, step->child_nodes, prefix, &inner, error);
    step->length = parallel ? 0 : steps_length(step->children);
    PTR_ARRAY_FOREACH (const Step, child, step->children)
        step->length = MAX(step->length, length_add(child->after, child->length));
    return step->children != NULL;
}

static bool load_action(Step *step, const Node *node, Experiment *experiment, const char *label,
                        const Setting *setting, GError **error)
{
    switch (step->action) {
    case ACTION_FAULT:
        return load_fault_step(step, node, experiment, error);
    case ACTION_WAIT:
        return load_keys(step, node, node_get(node, "wait") ? wait_params : until_params, error);
    case ACTION_APPROVE:
        step->length = NEVER;
        return load_keys(step, node, approve_params, error);
    case ACTION_RUN:
        return load_run(step, node, error);
    default:
        return load_group(step, node, experiment, label, setting, error);
    }
}

static bool load_expectations(Step *step, Experiment *experiment, GError **error)
{
    g_autoptr(GArray) conditions = g_array_new(false, false, sizeof(Node *));
    step->patterns = g_ptr_array_new_with_free_func((GDestroyNotify)pattern_free);
    const GArray *nodes =
        !step->expect_nodes && step_waves(step) ? experiment->steady_nodes : step->expect_nodes;
    ARRAY_FOREACH (Node *, node, nodes) {
        if ((*node)->kind != NODE_MAP) {
            g_array_append_val(conditions, *node);
            continue;
        }
        if (++experiment->pattern_count > EXPERIMENT_MAX_CONDITIONS)
            return node_fail(error, *node, "an experiment has at most %d pattern checks",
                             EXPERIMENT_MAX_CONDITIONS);
        Pattern *pattern = pattern_load(*node, experiment->probes_by_name, error);
        if (!pattern)
            return false;
        g_ptr_array_add(step->patterns, pattern);
    }
    step->expect = experiment_load_conditions(experiment, conditions, error);
    return step->expect != NULL;
}

static bool load_until(Step *step, Experiment *experiment, GError **error)
{
    const Node *node = step->until_node;
    if (!node)
        return true;
    if (step->argv || step->question || step_waves(step))
        return node_fail(error, node, "'until' cannot end a program, an approval or waves");
    g_autoptr(GArray) nodes = g_array_new(false, false, sizeof(Node *));
    g_array_append_val(nodes, step->until_node);
    step->until = experiment_load_conditions(experiment, nodes, error);
    if (step->until && ((const Condition *)step->until->pdata[0])->control)
        return node_fail(error, node, "'control' belongs in 'expect' or 'abort'");
    return step->until != NULL;
}

static bool step_load(Step *step, const Node *node, Experiment *experiment, const char *label,
                      const Setting *setting, GError **error)
{
    if (++experiment->step_count > EXPERIMENT_MAX_STEPS)
        return node_fail(error, node, "an experiment has at most %d steps", EXPERIMENT_MAX_STEPS);
    if (!find_action(node, &step->action, error))
        return false;
    if (setting->rollback && step->action != ACTION_RUN && step->action != ACTION_WAIT)
        return node_fail(error, node, "a rollback has only 'run' and 'wait' steps");
    if (!load_action(step, node, experiment, label, setting, error) ||
        !step_place(step, node, setting, experiment, error))
        return false;
    if (step->repeat)
        return node_fail(error, node_get(node, "repeat"), "a rollback cannot repeat");
    if (!step->name)
        step->name = g_strdup(label);
    if (setting->rollback && !node_get(node, "on_fail"))
        step->on_fail = ON_FAIL_CONTINUE;
    if (step->settle > 0 && step->settle >= step->length)
        return node_fail(error, node_get(node, "settle"),
                         "'settle' leaves nothing to judge of a step that lasts %s",
                         duration_format(step->length).text);
    return load_until(step, experiment, error) && load_expectations(step, experiment, error);
}

/* Adds the step that the node describes, or one for each of its waves. */
static bool list_extend(GPtrArray *steps, const Node *node, Experiment *experiment,
                        const char *label, const Setting *setting, GError **error)
{
    for (unsigned index = 0, count = 1; index < count; index++) {
        Step *step = g_new0(Step, 1);
        g_ptr_array_add(steps, step);
        if (!step_load(step, node, experiment, label, setting, error))
            return false;
        const GArray *waves = step_waves(step);
        if (waves) {
            count = waves->len;
            step_become_wave(step, waves, index);
        }
    }
    return true;
}

static GPtrArray *list_load(Experiment *experiment, const GArray *nodes, const char *prefix,
                            const Setting *setting, GError **error)
{
    g_autoptr(GPtrArray) steps = g_ptr_array_new_with_free_func((GDestroyNotify)step_free);
    unsigned number = 0;
    ARRAY_FOREACH (Node *, node, nodes) {
        g_autofree char *label = g_strdup_printf("%s%u", prefix, ++number);
        if (!list_extend(steps, *node, experiment, label, setting, error))
            return NULL;
    }
    return g_steal_pointer(&steps);
}

GPtrArray *steps_load(Experiment *experiment, const GArray *nodes, bool rollback, GError **error)
{
    return list_load(experiment, nodes, rollback ? "rollback " : "step ",
                     &(Setting){.rollback = rollback}, error);
}

Duration steps_length(const GPtrArray *steps)
{
    Duration length = 0;
    PTR_ARRAY_FOREACH (const Step, step, steps)
        length = length_add(length, length_add(step->after, step->length));
    return length;
}

static Duration steps_known_length(const GPtrArray *steps, bool parallel)
{
    Duration length = 0;
    PTR_ARRAY_FOREACH (const Step, step, steps) {
        Duration known = step->length != NEVER
                             ? step->length
                             : steps_known_length(step->children, step->action == ACTION_PARALLEL);
        known = length_add(step->after, known);
        length = parallel ? MAX(length, known) : length_add(length, known);
    }
    return length;
}

Duration experiment_length(const Experiment *experiment)
{
    return length_add(experiment->baseline, steps_known_length(experiment->steps, false));
}
