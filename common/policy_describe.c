/* What the policies come to, for people. */
#include "common/policy.h"
#include "common/protocol.h"
#include "common/text.h"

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

/* Limits of different groups cannot be compared, so each is shown: "25% per zone, 50%". */
static void describe_each(json_t *description, const GPtrArray *policies, const char *key,
                          bool grouped)
{
    g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GString) list = g_string_new(NULL);
    PTR_ARRAY_FOREACH (Policy, policy, policies) {
        if (!node_get(policy->node, key))
            continue;
        g_autoptr(json_t) limits = params_describe(policy_params, policy);
        const char *value = message_text(limits, key);
        const char *label = grouped && *value ? policy_group_by(policy, policies) : NULL;
        char *text = g_strconcat(value, label ? " per " : NULL, label, NULL);
        if (g_hash_table_add(seen, text) && *text)
            text_join(list, ", ", text);
    }
    g_autofree char *shown = text_printable(list->str, -1);
    if (*shown)
        json_object_set_new(description, key, json_text(shown));
}

json_t *policies_describe(const GPtrArray *policies)
{
    const Policy *file = policies_file(policies);
    Policy tightest = {.require_abort = file->require_abort, .commands = file->commands};
    PTR_ARRAY_FOREACH (Policy, policy, policies) {
        tightest.max_duration = tighter(tightest.max_duration, policy->max_duration);
        tightest.max_processes = tighter(tightest.max_processes, policy->max_processes);
        tightest.max_hosts = tighter(tightest.max_hosts, policy->max_hosts);
        tightest.max_runs = tighter(tightest.max_runs, policy->max_runs);
        tightest.cooldown = MAX(tightest.cooldown, policy->cooldown);
        if (policy->require_abort == STANCE_YES)
            tightest.require_abort = STANCE_YES;
    }
    json_t *description = params_describe(policy_params, &tightest);
    g_autofree char *faults = describe_faults(policies);
    g_autofree char *protected = describe_protected(policies);
    if (faults)
        json_object_set_new(description, "faults", json_text(faults));
    if (protected)
        json_object_set_new(description, "protect", json_text(protected));
    describe_each(description, policies, "max_share", true);
    describe_each(description, policies, "min_healthy", true);
    describe_each(description, policies, "blackout", false);
    describe_each(description, policies, "group_by", false);
    return description;
}
