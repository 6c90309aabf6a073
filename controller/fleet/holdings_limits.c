/* The policies' limits on what is held. */
#include <inttypes.h>
#include <math.h>

#include "common/suggest.h"
#include "common/text.h"
#include "controller/fleet/holdings.h"

#define DEFAULT_DIVISOR 3
#define FEWEST_ZONES 3
#define HOLDERS_SHOWN 5
#define NAME_CHARACTERS 80

/* 29% of 100 is a little under 29 in binary. */
#define ROUNDING_SLACK 1e-9

/* The hosts that have one value of a label. */
typedef struct {
    const char *label; /* NULL for the whole fleet */
    const char *value; /* NULL for those that lack the label */
    GPtrArray *hosts;
    unsigned down, struck, healthy;
    bool claimed; /* the claim that is being judged has one of them */
} Group;

static void group_free(void *data)
{
    Group *group = data;
    g_ptr_array_unref(group->hosts);
    g_free(group);
}

static GPtrArray *groups_new(const Holdings *holdings, const char *label, const GPtrArray *claimed)
{
    const Census *census = holdings->reckoning->census;
    GPtrArray *groups = g_ptr_array_new_with_free_func(group_free);
    g_autoptr(GHashTable) by_value = g_hash_table_new(g_str_hash, g_str_equal);
    PTR_ARRAY_FOREACH (Host, host, census->roster->hosts) {
        const char *value = host_label(host, label);
        Group *group = g_hash_table_lookup(by_value, value ?: "");
        if (!group) {
            group = g_new(Group, 1);
            *group = (Group){.label = label, .value = value, .hosts = g_ptr_array_new()};
            g_hash_table_insert(by_value, (void *)(value ?: ""), group);
            g_ptr_array_add(groups, group);
        }
        bool down = census_finds_down(census, host);
        g_ptr_array_add(group->hosts, host);
        group->down += down;
        group->struck += holdings->struck[host->index];
        group->healthy += !down && !holdings->struck[host->index];
    }
    PTR_ARRAY_FOREACH (Host, host, claimed)
        ((Group *)g_hash_table_lookup(by_value, host_label(host, label) ?: ""))->claimed = true;
    return groups;
}

static char *group_name(const Group *group)
{
    g_autofree char *name = !group->label  ? g_strdup("the fleet")
                            : group->value ? g_strdup_printf("%s %s", group->label, group->value)
                                           : g_strdup_printf("the group without %s", group->label);
    return text_abridge(name, NAME_CHARACTERS);
}

static unsigned share_allows(double share, const Group *group)
{
    return (unsigned)(share * group->hosts->len + ROUNDING_SLACK);
}

static unsigned default_allows(const Group *group)
{
    return MAX(1, group->hosts->len / DEFAULT_DIVISOR);
}

static int64_t quorum_needs(Quorum quorum, const Group *group)
{
    return quorum.hosts ?: (int64_t)ceil(quorum.share * group->hosts->len - ROUNDING_SLACK);
}

static unsigned label_count_values(const GPtrArray *hosts, const char *label)
{
    g_autoptr(GHashTable) values = hosts_label_values(hosts, label);
    return g_hash_table_size(values);
}

static bool claim_is_lone_zone(const Holdings *holdings, const Claim *claim)
{
    if (!claim->group || holdings->holders->len > 0)
        return false;
    PTR_ARRAY_FOREACH (Host, host, claim->hosts)
        if (!host_label(host, claim->group))
            return false;
    return label_count_values(claim->hosts, claim->group) == 1;
}

/* Whether what the group stands for would go on in other zones. */
static bool group_spares_zone(const Holdings *holdings, const Group *group, const char *zone)
{
    const Census *census = holdings->reckoning->census;
    const GPtrArray *hosts =
        g_strcmp0(group->label, zone) == 0 ? census->roster->hosts : group->hosts;
    g_autoptr(GPtrArray) up = g_ptr_array_new();
    PTR_ARRAY_FOREACH (Host, host, hosts)
        if (!census_finds_down(census, host))
            g_ptr_array_add(up, host);
    return label_count_values(up, zone) >= FEWEST_ZONES;
}

/* `zone` is the label, if the claim is one zone and no other run holds anything. */
static bool group_admit_default(const Holdings *holdings, const Group *group, const char *zone,
                                GError **error)
{
    if (group->struck <= default_allows(group) ||
        (zone && group_spares_zone(holdings, group, zone)))
        return true;
    g_autofree char *name = group_name(group);
    return raise_error(error, ERROR_REFUSED,
                       "%u of the %u hosts of %s would be struck, but max_share is a third unless "
                       "the policy file sets it, which allows %u%s",
                       group->struck, group->hosts->len, name, default_allows(group),
                       zone ? ", or one whole group out of three or more that are up" : "");
}

static bool group_admit(const Group *group, const Policy *policy, GError **error)
{
    g_autofree char *name = group_name(group);
    unsigned allowed = share_allows(policy->max_share, group);
    if (policy->max_share > 0 && group->struck > allowed)
        return raise_error(error, ERROR_REFUSED,
                           "%u of the %u hosts of %s would be struck, but max_share is %s in %s, "
                           "which allows %u",
                           group->struck, group->hosts->len, name,
                           units_format_exact(UNIT_SHARE, policy->max_share).text, policy->origin,
                           allowed);
    int64_t needed = quorum_needs(policy->min_healthy, group);
    if (group->healthy < needed)
        return raise_error(error, ERROR_REFUSED,
                           "%u of the %u hosts of %s would stay healthy, with %u down and %u "
                           "struck, but min_healthy in %s asks for %" PRId64,
                           group->healthy, group->hosts->len, name, group->down, group->struck,
                           policy->origin, needed);
    return true;
}

/* A misspelt label would make one group of the fleet, and so let a whole zone be struck. */
static bool policy_check_label(const Policy *policy, const Roster *roster, GError **error)
{
    if (!policy->group_by || label_count_values(roster->hosts, policy->group_by) > 0)
        return true;
    g_autoptr(GHashTable) labels = roster_label_keys(roster);
    g_autofree const char **names = (const char **)g_hash_table_get_keys_as_array(labels, NULL);
    g_autofree char *given = text_abridge(policy->group_by, NAME_CHARACTERS);
    g_autofree char *plain = g_str_to_ascii(given, "C");
    g_autofree char *hint = suggest_name(plain, names);
    return !g_str_has_suffix(hint, "?") ||
           raise_error(error, ERROR_REFUSED, "group_by is '%s' in %s, but no host has that label%s",
                       given, policy->origin, hint);
}

static bool policy_admit_groups(const Policy *policy, const Holdings *holdings, const Claim *claim,
                                GError **error)
{
    const GPtrArray *policies = holdings->reckoning->policies;
    bool by_default = policy == policies_file(policies) && policy->max_share == 0;
    const char *zone = by_default && claim_is_lone_zone(holdings, claim) ? claim->group : NULL;
    g_autoptr(GPtrArray) groups =
        groups_new(holdings, policy_group_by(policy, policies), claim->hosts);
    PTR_ARRAY_FOREACH (Group, group, groups)
        if (group->claimed && (!group_admit(group, policy, error) ||
                               (by_default && !group_admit_default(holdings, group, zone, error))))
            return false;
    return true;
}

static bool policy_admit_totals(const Policy *policy, const Holdings *holdings, GError **error)
{
    unsigned runs = 1;
    PTR_ARRAY_FOREACH (Holder, holder, holdings->holders)
        runs += holder->silent < holder->hosts->len;
    if (policy->max_runs && runs > policy->max_runs)
        return raise_error(error, ERROR_REFUSED,
                           "%u runs would strike at once, but max_runs is %" PRId64 " in %s", runs,
                           policy->max_runs, policy->origin);
    if (policy->max_hosts && holdings->hosts > policy->max_hosts)
        return raise_error(error, ERROR_REFUSED,
                           "%u hosts would be struck, but max_hosts is %" PRId64 " in %s",
                           holdings->hosts, policy->max_hosts, policy->origin);
    return true;
}

static void holder_describe(const Holder *holder, int64_t now, GString *text)
{
    g_autofree char *run = text_abridge(holder->run, NAME_CHARACTERS);
    g_autofree char *name = text_abridge(holder->name, NAME_CHARACTERS);
    g_autofree char *hosts = hosts_list(holder->hosts);
    g_string_append_printf(text, "; run %s (%s) holds %s", run, name, hosts);
    if (holder->silent)
        g_string_append_printf(
            text,
            ", of which %u %s not answer: that share is freed on an answer, or "
            "in %s, when its faults must have expired",
            holder->silent, holder->silent == 1 ? "does" : "do",
            units_format(UNIT_DURATION, (double)(holder->lapses - now) * SECOND).text);
}

static bool holdings_refuse(const Holdings *holdings, const GError *breach, GError **error)
{
    g_autoptr(GString) text = g_string_new(breach->message);
    for (unsigned i = 0; i < MIN(holdings->holders->len, HOLDERS_SHOWN); i++)
        holder_describe(holdings->holders->pdata[i], holdings->reckoning->now, text);
    if (holdings->holders->len > HOLDERS_SHOWN)
        g_string_append_printf(text, "; 'squall status' lists %u more",
                               holdings->holders->len - HOLDERS_SHOWN);
    return raise_error(error, ERROR_REFUSED, "%s", text->str);
}

bool holdings_admit(Holdings *holdings, const Claim *claim, GError **error)
{
    PTR_ARRAY_FOREACH (Policy, policy, holdings->reckoning->policies)
        if (!policy_check_label(policy, holdings->reckoning->census->roster, error))
            return false;
    g_autoptr(GError) breach = NULL;
    PTR_ARRAY_FOREACH (Host, host, claim->hosts)
        holdings_strike(holdings, host);
    PTR_ARRAY_FOREACH (Policy, policy, holdings->reckoning->policies)
        if (!policy_admit_totals(policy, holdings, &breach) ||
            !policy_admit_groups(policy, holdings, claim, &breach))
            return holdings_refuse(holdings, breach, error);
    return true;
}

/* How many of the group may be struck in all, as things are. */
static int64_t group_allows(const Group *group, const Policy *file)
{
    int64_t share =
        file->max_share > 0 ? share_allows(file->max_share, group) : default_allows(group);
    int64_t spare =
        (int64_t)group->hosts->len - group->down - quorum_needs(file->min_healthy, group);
    return MAX(0, MIN(share, spare));
}

json_t *holdings_describe_groups(const Holdings *holdings)
{
    const Policy *file = policies_file(holdings->reckoning->policies);
    g_autoptr(GPtrArray) groups = groups_new(holdings, file->group_by, NULL);
    json_t *list = json_array();
    PTR_ARRAY_FOREACH (Group, group, groups)
        json_array_append_new(list, json_pack("{ss? si si si sI}", "name", group->value, "hosts",
                                              (int)group->hosts->len, "down", (int)group->down,
                                              "struck", (int)group->struck, "allowed",
                                              (json_int_t)group_allows(group, file)));
    return list;
}
