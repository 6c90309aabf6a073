#include "common/policy.h"

#include <inttypes.h>
#include <sys/stat.h>

#include "common/document.h"
#include "common/path.h"
#include "common/protocol.h"
#include "common/suggest.h"
#include "common/text.h"

#define SYSTEM_POLICY "/etc/squall/policy.yaml"
#define DEFAULT_MAX_DURATION "15m"
#define DEFAULT_MAX_PROCESSES "10"
#define DEFAULT_MIN_FREE "5%"

static bool protected_parse(const Param *param, const Node *node, void *value, GError **error)
{
    if (node->kind != NODE_SCALAR || g_str_equal(node->text, "everything"))
        return param_target.parse(param, node, value, error);
    return param_text.parse(param, node, &((Target *)value)->process, error);
}

static char *protected_format(const Param *param G_GNUC_UNUSED, const void *value)
{
    return target_describe(value);
}

static void protected_clear(const Param *param, void *value)
{
    param_target.clear(param, value);
}

static const ParamType param_protected = {"TARGET", sizeof(Target), protected_parse,
                                          protected_format, protected_clear};

#define KEY(member, kind) .name = #member, .type = &(kind), .offset = offsetof(Policy, member)

const Param policy_params[] = {
    {KEY(max_duration, param_duration), .flags = PARAM_POSITIVE,
     .help = "the longest that one fault may last (" DEFAULT_MAX_DURATION " unless a policy says)"},
    {KEY(max_processes, param_integer), .flags = PARAM_POSITIVE,
     .help = "the most victims of one fault (" DEFAULT_MAX_PROCESSES " unless a policy says)"},
    {KEY(min_free_memory, param_amount),
     .help = "the memory that a load leaves free (" DEFAULT_MIN_FREE " unless a policy says)"},
    {KEY(min_free_disk, param_amount),
     .help = "the disk space that a load leaves free (" DEFAULT_MIN_FREE " unless a policy says)"},
    {KEY(faults, param_text), .flags = PARAM_LIST,
     .help = "the kinds that are allowed, or patterns such as net.*"},
    {KEY(protect, param_protected), .flags = PARAM_LIST,
     .help = "process names or targets that no fault may strike"},
    {0},
};

const char *policy_path(const char *flag)
{
    const char *named = flag ? path_absolute(flag) : path_from_environment("SQUALL_POLICY");
    if (named)
        return named;
    /* A policy that is there but out of reach, or a dangling link, must not pass for no policy. */
    struct stat status;
    return lstat(SYSTEM_POLICY, &status) == 0 || errno != ENOENT ? SYSTEM_POLICY : NULL;
}

Policy *policy_from_node(const Node *node, const char *origin, GError **error)
{
    g_autoptr(Policy) policy = g_new0(Policy, 1);
    if (!params_load(node, policy_params, policy, error))
        return NULL;
    policy->origin = text_printable(origin, -1);
    policy->node = node ? node_copy(node) : node_new_map();
    policy->json =
        json_pack("{ssso}", "origin", policy->origin, "limits", node_to_json(policy->node));
    return g_steal_pointer(&policy);
}

Policy *policy_from_json(const json_t *json, GError **error)
{
    g_autoptr(Node) limits = node_from_json(json_object_get(json, "limits"));
    return policy_from_node(limits, message_text(json, "origin"), error);
}

static void fill_default(Node *map, const char *key, const char *value)
{
    if (map->kind == NODE_MAP && !node_get(map, key))
        node_set(map, key, node_new_scalar(value));
}

Policy *policy_load(const char *path, GError **error)
{
    g_autoptr(Node) written = path ? document_load(path, error) : NULL;
    if (path && !written)
        return NULL;
    g_autoptr(Node) map = node_is_empty(written) ? node_new_map() : g_steal_pointer(&written);
    fill_default(map, "max_duration", DEFAULT_MAX_DURATION);
    fill_default(map, "max_processes", DEFAULT_MAX_PROCESSES);
    fill_default(map, "min_free_memory", DEFAULT_MIN_FREE);
    fill_default(map, "min_free_disk", DEFAULT_MIN_FREE);
    return policy_from_node(map, path ? path : "the default policy", error);
}

void policy_free(Policy *policy)
{
    if (!policy)
        return;
    params_clear(policy_params, policy);
    g_free(policy->origin);
    json_decref(policy->json);
    node_free(policy->node);
    g_free(policy);
}

static void policy_destroy(void *policy)
{
    policy_free(policy);
}

GPtrArray *policies_new(void)
{
    return g_ptr_array_new_with_free_func(policy_destroy);
}

static bool check_pattern(const Node *pattern, const char *const *kinds, GError **error)
{
    for (const char *const *kind = kinds; *kind; kind++)
        if (g_pattern_match_simple(pattern->text, *kind))
            return true;
    g_autofree char *hint = suggest_name(pattern->text, kinds);
    return node_fail(error, pattern, "'%s' matches no fault%s", pattern->text, hint);
}

bool policy_check_faults(const Policy *policy, const char *const *kinds, GError **error)
{
    const Node *faults = node_get(policy->node, "faults");
    if (faults && faults->kind == NODE_SCALAR)
        return check_pattern(faults, kinds, error);
    PTR_ARRAY_FOREACH (Node, pattern, faults ? faults->children : NULL)
        if (!check_pattern(pattern, kinds, error))
            return false;
    return true;
}

static bool policy_allows(const Policy *policy, const char *kind)
{
    ARRAY_FOREACH (char *const, pattern, policy->faults)
        if (g_pattern_match_simple(*pattern, kind))
            return true;
    return !policy->faults;
}

static bool text_agrees(const char *rule, const char *given)
{
    return !rule || g_strcmp0(rule, given) == 0;
}

static bool cgroup_agrees(const char *rule, const char *given)
{
    return !rule || (given && g_str_has_prefix(given, rule) && strchr("/", given[strlen(rule)]));
}

static bool pids_agree(const GArray *rule, const GArray *given)
{
    if (!rule)
        return true;
    g_autoptr(GHashTable) protected = g_hash_table_new(g_int64_hash, g_int64_equal);
    ARRAY_FOREACH (int64_t, pid, rule)
        g_hash_table_add(protected, pid);
    ARRAY_FOREACH (int64_t, pid, given)
        if (g_hash_table_contains(protected, pid))
            return true;
    return false;
}

static const char *pattern_of(const GRegex *regex)
{
    return regex ? g_regex_get_pattern(regex) : NULL;
}

/* Whether the target's own words name something that the rule protects. */
static bool rule_covers(const Target *rule, const Target *target)
{
    return (!rule->everything || target->everything) && pids_agree(rule->pids, target->pids) &&
           text_agrees(rule->process, target->process) &&
           text_agrees(pattern_of(rule->args), pattern_of(target->args)) &&
           text_agrees(rule->user, target->user) &&
           (!rule->listens || rule->listens == target->listens) &&
           text_agrees(rule->unit, target->unit) && cgroup_agrees(rule->cgroup, target->cgroup) &&
           text_agrees(rule->container, target->container) &&
           text_agrees(rule->netns, target->netns);
}

static bool policy_admit(const Policy *policy, const char *kind, const Target *target,
                         Duration duration, GError **error)
{
    if (!policy_allows(policy, kind)) {
        g_autoptr(json_t) limits = params_describe(policy_params, policy);
        g_autofree char *allowed = text_abridge(message_text(limits, "faults"), 200);
        return raise_error(error, ERROR_REFUSED, "%s is not among the faults that %s allows: %s",
                           kind, policy->origin, allowed);
    }
    if (policy->max_duration && duration > policy->max_duration)
        return raise_error(error, ERROR_REFUSED, "%s would last %s, but max_duration is %s in %s",
                           kind, units_format_exact(UNIT_DURATION, (double)duration).text,
                           units_format_exact(UNIT_DURATION, (double)policy->max_duration).text,
                           policy->origin);
    ARRAY_FOREACH (Target, rule, policy->protect)
        if (target && rule_covers(rule, target)) {
            g_autofree char *protected = target_describe(rule);
            return raise_error(error, ERROR_REFUSED, "%s is protected by the protect list in %s",
                               protected, policy->origin);
        }
    return true;
}

bool policies_admit(const GPtrArray *policies, const char *kind, const Target *target,
                    Duration duration, GError **error)
{
    PTR_ARRAY_FOREACH (Policy, policy, policies)
        if (!policy_admit(policy, kind, target, duration, error))
            return false;
    return true;
}

bool policies_admit_victims(const GPtrArray *policies, int64_t victims, GError **error)
{
    PTR_ARRAY_FOREACH (Policy, policy, policies)
        if (policy->max_processes && victims > policy->max_processes)
            return raise_error(error, ERROR_REFUSED,
                               "%" PRId64 " processes would be struck, but max_processes is "
                               "%" PRId64 " in %s",
                               victims, policy->max_processes, policy->origin);
    return true;
}

static void floor_raise(Floor *floor, Amount amount)
{
    if (amount.is_share)
        floor->share = MAX(floor->share, amount.value.to);
    else
        floor->bytes = MAX(floor->bytes, (int64_t)amount.value.to);
}

Floors policies_floors(const GPtrArray *policies)
{
    Floors floors = {0};
    PTR_ARRAY_FOREACH (Policy, policy, policies) {
        floor_raise(&floors.memory, policy->min_free_memory);
        floor_raise(&floors.disk, policy->min_free_disk);
    }
    return floors;
}

static int64_t tighter(int64_t a, int64_t b)
{
    return a && b ? MIN(a, b) : a + b;
}

static bool policies_allow(const GPtrArray *policies, const char *kind)
{
    PTR_ARRAY_FOREACH (Policy, policy, policies)
        if (!policy_allows(policy, kind))
            return false;
    return true;
}

/* The patterns that every policy allows, or NULL if none of them has a list. */
static char *describe_faults(const GPtrArray *policies)
{
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GString) list = g_string_new(NULL);
    PTR_ARRAY_FOREACH (Policy, policy, policies)
        ARRAY_FOREACH (char *const, pattern, policy->faults)
            if (g_hash_table_add(seen, *pattern) && policies_allow(policies, *pattern))
                text_join(list, ", ", *pattern);
    return g_hash_table_size(seen) ? text_printable(list->len ? list->str : "none", -1) : NULL;
}

static char *describe_protected(const GPtrArray *policies)
{
    g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GString) list = g_string_new(NULL);
    PTR_ARRAY_FOREACH (Policy, policy, policies)
        ARRAY_FOREACH (Target, rule, policy->protect) {
            char *text = target_describe(rule);
            if (g_hash_table_add(seen, text))
                text_join(list, "; ", text);
        }
    return list->len ? g_strdup(list->str) : NULL;
}

json_t *policies_describe(const GPtrArray *policies)
{
    Policy tightest = {0};
    PTR_ARRAY_FOREACH (Policy, policy, policies) {
        tightest.max_duration = tighter(tightest.max_duration, policy->max_duration);
        tightest.max_processes = tighter(tightest.max_processes, policy->max_processes);
    }
    json_t *description = params_describe(policy_params, &tightest);
    g_autofree char *faults = describe_faults(policies);
    g_autofree char *protected = describe_protected(policies);
    if (faults)
        json_object_set_new(description, "faults", json_text(faults));
    if (protected)
        json_object_set_new(description, "protect", json_text(protected));
    return description;
}
