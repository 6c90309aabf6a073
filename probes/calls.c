/* The `calls` probe. It sends nothing: an agent watches the target, and reports each call. */
#include "common/calls.h"
#include "probes/methods.h"

typedef struct {
    CallScope scope;
    json_t *json;
} Settings;

static const Param params[] = {
    {"calls", &param_struct, offsetof(Settings, scope),
     "the calls to watch, as in {target: {unit: shop}, peer: ':5432'}", .flags = PARAM_REQUIRED,
     .table = call_scope_params},
    {0},
};

static bool validate(void *settings, const Node *map, GError **error)
{
    if (node_get(map, "rate"))
        return node_fail(error, node_get(map, "rate"), "'calls' only watches, so it has no 'rate'");
    if (!call_scope_check(&((Settings *)settings)->scope, error))
        return node_locate(error, node_get(map, "calls"));
    ((Settings *)settings)->json = node_to_json(node_get(map, "calls"));
    return true;
}

static void clear(void *settings)
{
    json_decref(((Settings *)settings)->json);
}

json_t *probe_calls_scope(const ProbeSpec *spec)
{
    return ((const Settings *)spec->settings)->json;
}

bool probe_watches_served(const ProbeSpec *spec)
{
    return probe_is_passive(spec) && ((const Settings *)spec->settings)->scope.port;
}

const ProbeKind probe_calls = {
    .name = "calls",
    .summary = "Watch a target's calls to a peer, or those that it serves",
    .params = params,
    .settings_size = sizeof(Settings),
    .measures = MEASURES_REQUESTS,
    .rate = 100,
    .timeout = 30 * SECOND,
    .validate = validate,
    .clear = clear,
};
