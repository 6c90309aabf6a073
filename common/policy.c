#include "common/policy.h"

#include "common/document.h"
#include "common/label.h"
#include "common/path.h"
#include "common/protocol.h"
#include "common/suggest.h"
#include "common/text.h"

#define SYSTEM_POLICY "/etc/squall/policy.yaml"
#define DEFAULT_MAX_DURATION "15m"
#define DEFAULT_MAX_PROCESSES "10"
#define DEFAULT_MIN_FREE "5%"

/* An entry that matches nothing is no error, so a slip would leave its process unprotected in
 * silence. */
static bool protected_name_check(const Node *node, GError **error)
{
    static const struct {
        const char *pattern, *advice;
    } slips[] = {
        {",|(^|\\s)-", "write several as a list, such as [postgres, redis]"},
        {"^[\u2018\u201c]|\u00a0", "it has a typographic quote or a no-break space"},
        {"^/|\\*", "a name is whole, with no folder or *; {args: REGEX} takes a pattern"},
        {"\\.service$|^(unit|process|cgroup|container|user):",
         "write a target as a map, such as {unit: kubelet}"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(slips); i++)
        if (g_regex_match_simple(slips[i].pattern, node->text, 0, 0))
            return node_fail(error, node,
                             "'%s' looks like no process's name: %s. If it is one, write "
                             "{process: 'NAME'}",
                             node->text, slips[i].advice);
    return true;
}

static bool protected_parse(const Param *param, const Node *node, void *value, GError **error)
{
    if (node->kind != NODE_SCALAR || g_str_equal(node->text, "everything"))
        return param_target.parse(param, node, value, error);
    return protected_name_check(node, error) &&
           param_text.parse(param, node, &((Target *)value)->process, error);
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

static bool quorum_parse(const Param *param, const Node *node, void *value, GError **error)
{
    Quorum *quorum = value;
    if (node->kind == NODE_SCALAR && strchr(node->text, '%'))
        return param_share.parse(param, node, &quorum->share, error);
    return param_integer.parse(param, node, &quorum->hosts, error);
}

static char *quorum_format(const Param *param, const void *value)
{
    const Quorum *quorum = value;
    return quorum->hosts ? param_integer.format(param, &quorum->hosts)
                         : param_share.format(param, &quorum->share);
}

static const ParamType param_quorum = {"N|PERCENT", sizeof(Quorum), quorum_parse, quorum_format,
                                       NULL};

static bool stance_parse(const Param *param, const Node *node, void *value, GError **error)
{
    bool flag = false;
    if (!param_flag.parse(param, node, &flag, error))
        return false;
    *(Stance *)value = flag ? STANCE_YES : STANCE_NO;
    return true;
}

static char *stance_format(const Param *param, const void *value)
{
    return param_flag.format(param, &(bool){*(const Stance *)value == STANCE_YES});
}

static const ParamType param_stance = {"BOOL", sizeof(Stance), stance_parse, stance_format, NULL};

/* A bare word is no command: `commands: [reboot, --dry-run]` must not allow `reboot`. */
static bool grant_parse(const Param *param G_GNUC_UNUSED, const Node *node, void *value,
                        GError **error)
{
    if (node->kind != NODE_LIST || node->children->len == 0)
        return node_fail(error, node,
                         "each command is a list of words, as in "
                         "'commands: [[systemctl, restart, nginx]]'");
    char **words = *(char ***)value = g_new0(char *, node->children->len + 1);
    for (unsigned i = 0; i < node->children->len; i++) {
        const Node *word = node->children->pdata[i];
        if (!node_scalar(word, error))
            return false;
        if (g_str_equal(word->text, ANY_ARGUMENTS) && (i == 0 || i + 1 < node->children->len))
            return node_fail(error, word, "'" ANY_ARGUMENTS "' must be last, and follow a program");
        words[i] = g_strdup(word->text);
    }
    return true;
}

static char *grant_format(const Param *param G_GNUC_UNUSED, const void *value)
{
    g_autofree char *line = g_strjoinv(" ", *(char **const *)value);
    return text_printable(line, -1);
}

static void grant_clear(const Param *param G_GNUC_UNUSED, void *value)
{
    g_strfreev(*(char ***)value);
}

static const ParamType param_grant = {"COMMAND", sizeof(char **), grant_parse, grant_format,
                                      grant_clear};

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
    {KEY(max_hosts, param_integer), .flags = PARAM_POSITIVE,
     .help = "the most hosts that all runs together may strike"},
    {KEY(max_share, param_share), .flags = PARAM_POSITIVE, .maximum = 1,
     .help = "how much of each group they may strike (a third unless the policy file says)"},
    {KEY(min_healthy, param_quorum),
     .help = "the hosts of each group that must be neither down nor struck"},
    {KEY(group_by, param_label), .help = "the label whose values are the groups"},
    {KEY(max_runs, param_integer), .flags = PARAM_POSITIVE,
     .help = "the most runs that may strike at once"},
    {KEY(cooldown, param_duration), .help = "how long a host rests after a run's faults"},
    {KEY(blackout, param_blackout), .flags = PARAM_LIST,
     .help = "windows without faults, such as 'Fri 16:00 to Mon 08:00 Europe/Berlin'"},
    {KEY(require_abort, param_stance),
     .help = "whether a run needs an abort rule (on other hosts, unless the policy file says)"},
    {KEY(commands, param_grant), .flags = PARAM_LIST,
     .help = "the programs that this host's agent may run for a controller"},
    {0},
};

const char *policy_path(const char *flag)
{
    const char *named = flag ? path_absolute(flag) : path_from_environment("SQUALL_POLICY");
    return path_of_configuration(named, SYSTEM_POLICY);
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
    g_autoptr(Node) map =
        !written || node_is_empty(written) ? node_new_map() : g_steal_pointer(&written);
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

const Policy *policies_file(const GPtrArray *policies)
{
    static const Policy none = {.origin = "the default policy"};
    return policies && policies->len > 0 ? policies->pdata[0] : &none;
}

const char *policy_group_by(const Policy *policy, const GPtrArray *policies)
{
    return policy->group_by ?: policies_file(policies)->group_by;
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
