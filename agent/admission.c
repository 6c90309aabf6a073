#include "agent/admission.h"

#include <inttypes.h>

#include "common/text.h"

#define RIVALS_CHARACTERS 400

/* The runs that strike this host and may go on doing so. */
static unsigned site_list_strikers(const Site *site, GString *list)
{
    unsigned count = 0;
    PTR_ARRAY_FOREACH (AgentRun, run, site->runs)
        if (run->strikes && agent_run_is_attended(run)) {
            g_autofree char *entry = g_strdup_printf("run %s (%s)", run->id, run->name);
            text_join(list, ", ", entry);
            count++;
        }
    return count;
}

static bool policy_admit_here(const Policy *policy, const Site *site, GError **error)
{
    g_autoptr(GString) list = g_string_new(NULL);
    unsigned others = site_list_strikers(site, list);
    g_autofree char *rivals = text_abridge(list->str, RIVALS_CHARACTERS);
    if (policy->max_runs && others >= policy->max_runs)
        return raise_error(error, ERROR_REFUSED,
                           "%u runs would strike this host at once, but max_runs is %" PRId64
                           " in %s; it is held by %s",
                           others + 1, policy->max_runs, policy->origin, rivals);
    UnitText cooldown = units_format_exact(UNIT_DURATION, (double)policy->cooldown);
    if (policy->cooldown && others > 0)
        return raise_error(error, ERROR_REFUSED,
                           "cooldown is %s in %s, and this host is still held by %s", cooldown.text,
                           policy->origin, rivals);
    Duration rest = ledger_rest(site->ledger);
    if (rest < policy->cooldown)
        return raise_error(error, ERROR_REFUSED,
                           "this host's last fault ended %s ago, but cooldown is %s in %s; try "
                           "again in %s",
                           duration_format(rest).text, cooldown.text, policy->origin,
                           duration_format(policy->cooldown - rest).text);
    return true;
}

bool agent_run_admit(AgentRun *run, GError **error)
{
    if (run->admitted)
        return true;
    if (!policies_admit_venture(run->policies, &run->venture, error))
        return false;
    PTR_ARRAY_FOREACH (Policy, policy, run->policies)
        if (!policy_admit_here(policy, run->site, error))
            return false;
    run->admitted = true;
    run->strikes = !run->dry_run;
    return true;
}
