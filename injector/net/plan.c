#include "injector/net/plan.h"

#include "common/cgroup.h"
#include "common/protocol.h"
#include "common/suggest.h"
#include "injector/net/hook.h"
#include "injector/net/owners.h"

const Param chance_params[] = {
    {"chance", &param_share, offsetof(ChanceSettings, chance),
     "the chance that each packet is struck", .flags = PARAM_RAMP | PARAM_QUIET,
     .fallback = "100%"},
    PARAM_INCLUDE(traffic_params),
    {0},
};

void chance_tune(const void *settings, double progress, Strength *strength)
{
    strength->chance = ramp_at(((const ChanceSettings *)settings)->chance, progress);
}

static const NetMethods *kind_methods(const FaultKind *kind)
{
    return (const NetMethods *)kind->methods;
}

Strength spec_strength(const FaultSpec *spec, double progress)
{
    Strength strength = {.chance = 1, .chance_after_hit = -1};
    if (kind_methods(spec->kind)->tune)
        kind_methods(spec->kind)->tune(spec->settings, progress, &strength);
    if (strength.chance_after_hit < 0)
        strength.chance_after_hit = strength.chance;
    return strength;
}

void strength_store(const Strength *strength, struct rule *rule)
{
    shared_store(rule->chance, chance_scale(strength->chance));
    shared_store(rule->chance_after_hit, chance_scale(strength->chance_after_hit));
    shared_store(rule->delay, (uint64_t)strength->delay);
    shared_store(rule->jitter, (uint64_t)strength->jitter);
    shared_store(rule->distribution, (uint8_t)strength->distribution);
    shared_store(rule->error, (uint16_t)strength->error);
}

static bool strength_equal(const Strength *one, const Strength *other)
{
    return one->chance == other->chance && one->chance_after_hit == other->chance_after_hit &&
           one->delay == other->delay && one->jitter == other->jitter && one->rate == other->rate;
}

static Features effect_needs(enum effect effect, ShapeKind line)
{
    Features needs = FEATURE_FILTERS;
    if (1U << effect & EFFECTS_ON_TAP)
        needs |= FEATURE_TAP;
    if ((1U << effect & EFFECTS_PER_WIRE_PACKET) || effect == EFFECT_SHAPE)
        needs |= FEATURE_VETH;
    if (effect == EFFECT_SHAPE)
        needs |= line == SHAPE_DELAY ? FEATURE_NETEM : FEATURE_TBF;
    return needs;
}

static const char *effect_means(enum effect effect, ShapeKind line)
{
    switch (effect) {
    case EFFECT_DROP:
        return "a BPF classifier on the tc hooks";
    case EFFECT_REFUSE:
        return "a reset from the BPF classifier, or a cgroup hook on connect for UDP and other "
               "errors";
    case EFFECT_RESET:
        return "resets from the BPF classifier, and from the agent for idle connections";
    case EFFECT_REORDER:
        return "the TAP line, after a private veth without offloads";
    case EFFECT_SHAPE:
        return line == SHAPE_DELAY ? "the kernel line (netem on a private veth)"
                                   : "the kernel line (tbf on a private veth)";
    case EFFECT_DELAY:
        return "the TAP line";
    case EFFECT_INTERCEPT:
        return "the agent's interceptor, which BPF steers the chosen connections into";
    default:
        return "a BPF classifier on each wire packet, after a private veth without offloads";
    }
}

static bool network_has_netem(const Network *network)
{
    return features_require(network->features, effect_needs(EFFECT_SHAPE, SHAPE_DELAY), NULL);
}

static Network *network_get_checked(Injector *injector, GError **error)
{
    g_autofree char *root = cgroup_root(error);
    return root ? network_get(injector, error) : NULL;
}

char *net_examine(Injector *injector, const FaultKind *kind, GError **error)
{
    const Network *network = network_get_checked(injector, error);
    enum effect effect = kind_methods(kind)->effect;
    if (!network || !features_require(network->features, effect_needs(effect, SHAPE_RATE), error))
        return NULL;
    if (effect != EFFECT_DELAY)
        return g_strdup(effect_means(effect, SHAPE_RATE));
    if (!network_has_netem(network))
        return g_strdup("the TAP line (this kernel has no netem)");
    return g_strdup_printf("%s for a plain delay of up to %s, else the TAP line",
                           effect_means(EFFECT_SHAPE, SHAPE_DELAY),
                           duration_format(SHAPE_LONGEST_DELAY).text);
}

bool selection_check_protection(const Selection *selection, GError **error)
{
    return !selection->protection ||
           raise_error(error, ERROR_REFUSED,
                       "%s; narrow the target, since a network fault cannot spare part of it",
                       selection->protection);
}

bool design_make(Design *design, Fault *fault, const Selection *selection, GError **error)
{
    const FaultSpec *spec = fault->spec;
    Network *network = selection_check_protection(selection, error)
                           ? network_get_checked(fault->injector, error)
                           : NULL;
    if (!network)
        return false;
    Strength first = spec_strength(spec, 0);
    Strength last = spec_strength(spec, 1);
    enum effect effect = kind_methods(spec->kind)->effect;
    *design = (Design){
        .network = network,
        .draft = {.seed = fault->seed, .flags = effect == EFFECT_DELAY ? RULE_ONE_END : 0},
        .line = effect == EFFECT_SHAPE ? SHAPE_RATE : SHAPE_NONE,
        .ramps = !strength_equal(&first, &last),
    };
    if (effect == EFFECT_DELAY && !design->ramps && !spec->pulse.active && !first.jitter &&
        first.chance == 1 && first.delay <= SHAPE_LONGEST_DELAY && network_has_netem(network)) {
        effect = EFFECT_SHAPE;
        design->line = SHAPE_DELAY;
    }
    design->draft.effect = (uint8_t)effect;
    strength_store(&first, &design->draft);
    traffic_describe(spec->settings, &design->draft);
    return features_require(network->features, effect_needs(effect, design->line), error) &&
           owners_describe(network, &spec->target, selection, &design->draft, error);
}

static bool namespace_survey(const Design *design, const Traffic *traffic, const Netns *netns,
                             GHashTable *names, GError **error)
{
    g_autoptr(Netlink) netlink = netlink_open(netns, NETLINK_ROUTE, error);
    g_autoptr(GArray) links = netlink ? links_read(netlink, error) : NULL;
    ARRAY_FOREACH (const Link, link, links) {
        g_hash_table_add(names, g_strdup(link->name));
        if (traffic_crosses(traffic, link) && !hook_check(design->network, netns, link, error))
            return false;
    }
    return links != NULL;
}

static bool plan_add_namespaces(json_t *plan, const Design *design, const Traffic *traffic,
                                const Selection *selection, GError **error)
{
    g_autoptr(GPtrArray) namespaces = selection_namespaces(selection, error);
    g_autoptr(GHashTable) names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    if (!namespaces)
        return false;
    json_t *labels = json_array();
    json_object_set_new(plan, "namespaces", labels);
    PTR_ARRAY_FOREACH (const Netns, netns, namespaces) {
        json_array_append_new(labels, json_text(netns->label));
        if (!namespace_survey(design, traffic, netns, names, error))
            return false;
    }
    ARRAY_FOREACH (char *const, device, traffic->devices) {
        if (g_hash_table_contains(names, *device))
            continue;
        g_autofree const char **known = (const char **)g_hash_table_get_keys_as_array(names, NULL);
        g_autofree char *suggestion = suggest_name(*device, known);
        return raise_error(error, ERROR_REFUSED, "the target has no device '%s'%s", *device,
                           suggestion);
    }
    return true;
}

static bool plan_add_addresses(json_t *notes, const Traffic *traffic, const Selection *selection,
                               GError **error)
{
    g_autoptr(Hostnames) hostnames = NULL;
    if (!traffic_resolve(traffic, selection, &hostnames, error))
        return false;
    g_autoptr(GArray) addresses = hostnames ? hostnames_poll(hostnames, selection) : NULL;
    ARRAY_FOREACH (const HostAddress, found, addresses) {
        g_autofree char *address = address_format(&found->address);
        json_array_append_new(notes, json_sprintf("%s has the address %s", found->name, address));
    }
    return true;
}

bool net_plan(Fault *fault, const Selection *selection, json_t *plan, GError **error)
{
    const NetMethods *methods = kind_methods(fault->spec->kind);
    const Traffic *traffic = fault->spec->settings;
    json_t *notes = json_object_get(plan, "notes");
    Design design;
    if (!design_make(&design, fault, selection, error))
        return false;
    json_object_set_new(plan, "means", json_string(effect_means(design.draft.effect, design.line)));
    if (methods->explain)
        methods->explain(traffic, notes);
    return plan_add_namespaces(plan, &design, traffic, selection, error) &&
           plan_add_addresses(notes, traffic, selection, error);
}
