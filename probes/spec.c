/* The probe kinds, and how a probe is read from an experiment. */
#include "common/suggest.h"
#include "probes/methods.h"

const ProbeKind *const probe_kinds[] = {
    &probe_http, &probe_prometheus, &probe_metrics, &probe_tcp,   &probe_dns,
    &probe_grpc, &probe_command,    &probe_process, &probe_calls, NULL,
};

const Param probe_spec_params[] = {
    {"rate", &param_rate, offsetof(ProbeSpec, rate), "how often a request starts",
     .flags = PARAM_POSITIVE, .fallback = "10/s", .maximum = 20000},
    {"timeout", &param_duration, offsetof(ProbeSpec, timeout),
     "when a request fails, counted from its planned start", .flags = PARAM_POSITIVE,
     .fallback = "1s", .maximum = 5 * MINUTE},
    {"inside", &param_target, offsetof(ProbeSpec, inside),
     .help = "the target in whose network namespace the probe makes its sockets"},
    {"netns", &param_text, offsetof(ProbeSpec, netns), .help = "short for inside: {netns: NAME}"},
    {0},
};

static bool key_is_known(const char *key)
{
    for (const Param *param = probe_spec_params; param->name; param++)
        if (g_str_equal(param->name, key))
            return true;
    for (const ProbeKind *const *kind = probe_kinds; *kind; kind++) {
        g_autoptr(GPtrArray) rows = params_list((*kind)->params);
        PTR_ARRAY_FOREACH (const Param, param, rows)
            if (g_str_equal(param->name, key))
                return true;
    }
    return false;
}

/* A key that no table has is probably the kind, misspelt. */
static void kind_report_absent(const Node *map, GError **error)
{
    const char *names[G_N_ELEMENTS(probe_kinds)] = {0};
    for (size_t i = 0; probe_kinds[i]; i++)
        names[i] = probe_kinds[i]->name;

    PTR_ARRAY_FOREACH (const Node, child, map->kind == NODE_MAP ? map->children : NULL) {
        if (key_is_known(child->key->text))
            continue;
        g_autofree char *hint = suggest_name(child->key->text, names);
        node_set_error(error, child->key, "unknown kind of probe '%s'%s", child->key->text, hint);
        return;
    }
    node_set_error(error, map, "a probe is a map that names its kind, such as {http: URL}");
}

/* The key of a second kind is left for the loader, to which it is unknown. */
static const ProbeKind *kind_select(const Node *map, GError **error)
{
    for (const ProbeKind *const *kind = probe_kinds; *kind; kind++)
        if (node_get(map, (*kind)->name))
            return *kind;
    kind_report_absent(map, error);
    return NULL;
}

static bool spec_load_target(ProbeSpec *spec, const Node *map, GError **error)
{
    const Node *inside = node_get(map, "inside");
    const Node *netns = node_get(map, "netns");
    const Node *either = inside ? inside : netns;
    if (inside && netns)
        return node_fail(error, netns, "'netns' is short for 'inside'; give only one of them");
    if (either && (spec->kind->offline || probe_is_passive(spec)))
        return node_fail(error, either, "'%s' makes no connections, so it has no '%s'",
                         spec->kind->name, either->key->text);
    if (either && node_get(map, "keep_alive"))
        return node_fail(error, node_get(map, "keep_alive"),
                         "a probe inside a target has no 'keep_alive': an open connection would "
                         "keep the namespace after the target has left it");
    if (either)
        spec->target =
            inside ? node_to_json(inside) : json_pack("{so}", "netns", node_to_json(netns));
    else if (spec->kind->target)
        spec->target = spec->kind->target(map);
    return true;
}

ProbeSpec *probe_spec_load(const Node *map, GError **error)
{
    const ProbeKind *kind = kind_select(map, error);
    if (!kind)
        return NULL;

    g_autoptr(ProbeSpec) spec = g_new0(ProbeSpec, 1);
    spec->kind = kind;
    spec->settings = g_malloc0(kind->settings_size);
    const Binding bindings[] = {{kind->params, spec->settings}, {probe_spec_params, spec}};
    if (!params_load_all(map, bindings, G_N_ELEMENTS(bindings), error) ||
        !spec_load_target(spec, map, error))
        return NULL;
    if (kind->rate && !node_get(map, "rate"))
        spec->rate = kind->rate;
    if (kind->timeout && !node_get(map, "timeout"))
        spec->timeout = kind->timeout;
    if (spec->rate * HOUR * 24 < SECOND) {
        node_set_error(error, node_get(map, "rate"), "a probe must run at least once a day");
        return NULL;
    }
    if (kind->validate && !kind->validate(spec->settings, map, error))
        return NULL;
    bool gives_value = kind->gives_value && kind->gives_value(spec->settings);
    spec->measures = kind->measures | (gives_value ? MEASURES_VALUE : 0);
    spec->keys = node_to_json(map);
    return g_steal_pointer(&spec);
}

void probe_spec_free(ProbeSpec *spec)
{
    if (!spec)
        return;
    if (spec->kind->clear)
        spec->kind->clear(spec->settings);
    g_clear_pointer(&spec->marks, g_array_unref);
    params_clear(spec->kind->params, spec->settings);
    params_clear(probe_spec_params, spec);
    json_decref(spec->target);
    json_decref(spec->keys);
    g_free(spec->settings);
    g_free(spec);
}

static void mark_clear(void *mark)
{
    g_clear_pointer(&((ReplyMark *)mark)->body, g_regex_unref);
    g_clear_pointer(&((ReplyMark *)mark)->header, g_regex_unref);
}

static bool regex_equal(const GRegex *one, const GRegex *other)
{
    return one && other ? g_str_equal(g_regex_get_pattern(one), g_regex_get_pattern(other))
                        : one == other;
}

uint32_t probe_spec_add_mark(ProbeSpec *spec, GRegex *body, GRegex *header)
{
    if (!spec->marks) {
        spec->marks = g_array_new(false, false, sizeof(ReplyMark));
        g_array_set_clear_func(spec->marks, mark_clear);
    }
    uint32_t bit = 1;
    ARRAY_FOREACH (const ReplyMark, mark, spec->marks) {
        if (regex_equal(mark->body, body) && regex_equal(mark->header, header))
            return bit;
        bit <<= 1;
    }
    if (bit) {
        ReplyMark mark = {body ? g_regex_ref(body) : NULL, header ? g_regex_ref(header) : NULL};
        g_array_append_val(spec->marks, mark);
    }
    return bit;
}
