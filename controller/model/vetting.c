/* An experiment's `hosts`, against a roster alone. */
#include "controller/model/model.h"

/* Any seed serves, but for a selector that works only by luck. */
#define SEED 1

static GPtrArray *selector_vet(const Selector *selector, const Quota *wave, const Roster *roster,
                               GError **error)
{
    g_autoptr(GError) cause = NULL;
    GPtrArray *hosts = selector_choose(selector, wave, &(Census){.roster = roster}, SEED, &cause);
    if (!hosts)
        node_set_error(error, selector->node, "%s", cause->message);
    return hosts;
}

static bool steps_vet(const GPtrArray *steps, const Roster *roster, GError **error);

static bool step_vet(const Step *step, const Roster *roster, GError **error)
{
    g_autoptr(GPtrArray) hosts =
        step->hosts ? selector_vet(step->hosts, step->wave, roster, error) : g_ptr_array_new();
    return hosts && step_vet_peers(step, hosts, roster, SEED, error) &&
           steps_vet(step->children, roster, error);
}

static bool steps_vet(const GPtrArray *steps, const Roster *roster, GError **error)
{
    PTR_ARRAY_FOREACH (const Step, step, steps)
        if (!step_vet(step, roster, error))
            return false;
    return true;
}

bool experiment_vet_hosts(const Experiment *experiment, const Roster *roster, GError **error)
{
    PTR_ARRAY_FOREACH (const NamedProbe, probe, experiment->probes) {
        g_autoptr(GPtrArray) hosts =
            probe->hosts ? selector_vet(probe->hosts, NULL, roster, error) : NULL;
        if (probe->hosts && !hosts)
            return false;
    }
    return steps_vet(experiment->steps, roster, error) &&
           steps_vet(experiment->rollback, roster, error);
}

bool experiment_has_hosts(const Experiment *experiment)
{
    return experiment->spreads;
}

bool experiment_fits_reach(const Experiment *experiment, const Reach *reach, GError **error)
{
    if (experiment->spreads || !reach->inventory)
        return true;
    return raise_error(error, ERROR_INVALID,
                       "the experiment has no 'hosts', so it would strike this host and none "
                       "of %s; add 'hosts', or leave out --inventory",
                       reach->inventory);
}
