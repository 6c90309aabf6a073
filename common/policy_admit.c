/* What the policies allow. */
#include <inttypes.h>

#include "common/policy.h"
#include "common/protocol.h"
#include "common/text.h"

bool policy_allows(const Policy *policy, const char *kind)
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

bool policies_admit_time(const GPtrArray *policies, int64_t start, Duration length, GError **error)
{
    PTR_ARRAY_FOREACH (Policy, policy, policies)
        ARRAY_FOREACH (Blackout, blackout, policy->blackout) {
            Period met;
            if (!blackout_meets(blackout, start, length, &met))
                continue;
            g_autofree char *end = zone_format_time(blackout->zone, met.to);
            if (met.from <= start)
                return raise_error(error, ERROR_REFUSED, "the blackout '%s' in %s lasts until %s",
                                   blackout->text, policy->origin, end);
            return raise_error(error, ERROR_REFUSED,
                               "it would last %s, but the blackout '%s' in %s begins in %s, and "
                               "lasts until %s",
                               duration_format(length).text, blackout->text, policy->origin,
                               duration_format((met.from - start) * SECOND).text, end);
        }
    return true;
}

static bool policies_admit_unguarded(const GPtrArray *policies, bool remote, GError **error)
{
    PTR_ARRAY_FOREACH (Policy, policy, policies)
        if (policy->require_abort == STANCE_YES)
            return raise_error(error, ERROR_REFUSED,
                               "the run has no abort rule, but require_abort is true in %s",
                               policy->origin);
    if (!remote || policies_file(policies)->require_abort == STANCE_NO)
        return true;
    return raise_error(error, ERROR_REFUSED,
                       "a run that strikes other hosts needs an abort rule; add one, or set "
                       "'require_abort: false' in the policy file");
}

bool policies_admit_venture(const GPtrArray *policies, const Venture *venture, GError **error)
{
    return policies_admit_time(policies, time(NULL), venture->length, error) &&
           (venture->guarded || policies_admit_unguarded(policies, venture->remote, error));
}

static bool grant_covers(char *const *grant, char *const *argv)
{
    for (; *grant; grant++, argv++) {
        if (g_str_equal(*grant, ANY_ARGUMENTS))
            return true;
        if (g_strcmp0(*grant, *argv) != 0)
            return false;
    }
    return !*argv;
}

bool policy_admit_command(const Policy *host_policy, char *const *argv, GError **error)
{
    ARRAY_FOREACH (GStrv, grant, host_policy->commands)
        if (grant_covers(*grant, argv))
            return true;
    g_autofree char *line = g_strjoinv(" ", (char **)argv);
    g_autofree char *shown = text_abridge(line, 200);
    return raise_error(error, ERROR_REFUSED,
                       "'%s' is not among the commands that %s allows; an agent runs only those "
                       "that its own policy lists under 'commands'",
                       shown, host_policy->origin);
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
