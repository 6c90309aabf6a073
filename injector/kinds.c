#include "injector/kinds.h"

#include "common/suggest.h"
#include "injector/faults/faults.h"

#define PULSE_MINIMUM (10 * MILLISECOND)

const FaultKind *const fault_kinds[] = {
    &net_delay_kind,     &net_loss_kind,      &net_corrupt_kind,
    &net_duplicate_kind, &net_reorder_kind,   &net_rate_kind,
    &net_partition_kind, &net_refuse_kind,    &net_reset_kind,
    &dns_error_kind,     &dns_delay_kind,     &http_error_kind,
    &http_delay_kind,    &http_lose_kind,     &http_duplicate_kind,
    &grpc_error_kind,    &grpc_delay_kind,    &tls_certificate_kind,
    &syscall_error_kind, &syscall_delay_kind, &process_kill_kind,
    &process_pause_kind, &cpu_load_kind,      &memory_load_kind,
    &disk_load_kind,     &disk_fill_kind,     NULL,
};

static bool kind_parse(G_GNUC_UNUSED const Param *param, const Node *node, void *value,
                       GError **error)
{
    if (node->kind != NODE_SCALAR)
        return node_fail(error, node, "expected one kind of fault, such as net.delay");
    const FaultKind *kind = fault_kind_find(node->text, error);
    if (!kind)
        return node_locate(error, node);
    *(const FaultKind **)value = kind;
    return true;
}

static char *kind_format(G_GNUC_UNUSED const Param *param, const void *value)
{
    const FaultKind *kind = *(const FaultKind *const *)value;
    return kind ? g_strdup(kind->name) : NULL;
}

static const ParamType param_kind = {"KIND", sizeof(void *), kind_parse, kind_format, NULL};

static const Param pulse_params[] = {
    {"active", &param_duration, offsetof(Pulse, active), "how long the fault strikes each time",
     .flags = PARAM_REQUIRED | PARAM_POSITIVE},
    {"idle", &param_duration, offsetof(Pulse, idle), "how long it rests in between",
     .flags = PARAM_REQUIRED | PARAM_POSITIVE},
    {0},
};

const Param fault_spec_params[] = {
    {"fault", &param_kind, offsetof(FaultSpec, kind), "the kind of fault", .flags = PARAM_REQUIRED},
    {"target", &param_target, offsetof(FaultSpec, target), "whose traffic or processes it strikes",
     .flags = PARAM_REQUIRED},
    {"for", &param_duration, offsetof(FaultSpec, duration),
     "how long the fault lasts, or how long a kill is watched", .flags = PARAM_POSITIVE},
    {"pulse", &param_struct, offsetof(FaultSpec, pulse),
     "strike and rest in turn, as in {active: 2s, idle: 3s}", .table = pulse_params},
    {0},
};

typedef struct {
    const char *all[G_N_ELEMENTS(fault_kinds)]; /* ends with NULL */
} KindNames;

static KindNames kind_names(void)
{
    KindNames names = {0};
    for (size_t i = 0; fault_kinds[i]; i++)
        names.all[i] = fault_kinds[i]->name;
    return names;
}

const FaultKind *fault_kind_find(const char *name, GError **error)
{
    for (size_t i = 0; fault_kinds[i]; i++)
        if (g_str_equal(fault_kinds[i]->name, name))
            return fault_kinds[i];
    const KindNames names = kind_names();
    g_autofree char *suggestion = suggest_name(name, names.all);
    g_set_error(error, SQUALL_ERROR, ERROR_INVALID, "unknown fault '%s'%s", name, suggestion);
    return NULL;
}

bool policy_check_kinds(const Policy *policy, GError **error)
{
    const KindNames names = kind_names();
    return policy_check_faults(policy, names.all, error);
}

static bool spec_check_timing(const FaultSpec *spec, const Node *step, GError **error)
{
    const char *name = spec->kind->name;
    if (!spec->kind->instant && !spec->duration)
        return node_fail(error, node_get(step, "fault"),
                         "%s needs 'for', which says how long it lasts, such as 30s", name);
    const Node *pulse = node_get(step, "pulse");
    if (!pulse)
        return true;
    if (spec->kind->instant)
        return node_fail(error, pulse, "%s strikes once, so it cannot pulse", name);
    if (MIN(spec->pulse.active, spec->pulse.idle) < PULSE_MINIMUM)
        return node_fail(
            error, node_get(pulse, spec->pulse.active < PULSE_MINIMUM ? "active" : "idle"),
            "each part of a pulse must last at least %s", duration_format(PULSE_MINIMUM).text);
    return true;
}

static void keys_copy(json_t *json, const Node *step, const Param *table)
{
    g_autoptr(GPtrArray) rows = params_list(table);
    PTR_ARRAY_FOREACH (const Param, row, rows) {
        const Node *value = node_get(step, row->name);
        if (value)
            json_object_set_new(json, row->name, param_to_json(row, value));
    }
}

FaultSpec *fault_spec_load(const Node *step, const Binding *others, GError **error)
{
    const Node *name = node_get(step, "fault");
    if (!name) {
        node_set_error(error, step, "expected a map with the key 'fault'");
        return NULL;
    }
    const FaultKind *kind = NULL;
    if (!kind_parse(NULL, name, (void *)&kind, error))
        return NULL;

    g_autoptr(FaultSpec) spec = g_atomic_rc_box_new0(FaultSpec);
    spec->kind = kind;
    spec->settings = g_malloc0(MAX(kind->settings_size, 1));
    Binding bindings[3] = {{fault_spec_params, spec}, {kind->params, spec->settings}};
    if (others)
        bindings[2] = *others;
    if (!params_load_all(step, bindings, others ? 3 : 2, error) ||
        !spec_check_timing(spec, step, error) ||
        (kind->validate && !kind->validate(spec->settings, step, error)))
        return NULL;

    spec->json = json_object();
    keys_copy(spec->json, step, fault_spec_params);
    keys_copy(spec->json, step, kind->params);
    return g_steal_pointer(&spec);
}

FaultSpec *fault_spec_ref(FaultSpec *spec)
{
    return g_atomic_rc_box_acquire(spec);
}

static void spec_clear(void *untyped)
{
    FaultSpec *spec = untyped;
    if (spec->kind && spec->kind->clear)
        spec->kind->clear(spec->settings);
    if (spec->kind)
        params_clear(spec->kind->params, spec->settings);
    params_clear(fault_spec_params, spec);
    g_free(spec->settings);
    json_decref(spec->json);
}

void fault_spec_free(FaultSpec *spec)
{
    if (spec)
        g_atomic_rc_box_release_full(spec, spec_clear);
}

char *fault_spec_describe(const FaultSpec *spec)
{
    g_autofree char *target = target_describe(&spec->target);
    GString *text = g_string_new(NULL);
    g_string_printf(text, "%s on %s", spec->kind->name, target);

    g_autofree char *settings = params_summarize(spec->kind->params, spec->settings);
    if (*settings)
        g_string_append_printf(text, ": %s", settings);
    if (spec->pulse.active)
        g_string_append_printf(text, "%s pulse %s active and %s idle", *settings ? "," : ":",
                               duration_format(spec->pulse.active).text,
                               duration_format(spec->pulse.idle).text);
    return g_string_free(text, false);
}

bool fault_spec_is_instant(const FaultSpec *spec)
{
    return spec->kind->instant && !json_object_get(spec->json, "every");
}

bool fault_spec_is_sweeping(const FaultSpec *spec)
{
    return spec->target.everything && !json_object_get(spec->json, "peer") &&
           !json_object_get(spec->json, "port");
}
