/* Where a step acts, and how it widens. */
#include "controller/model/model.h"

const GArray *step_waves(const Step *step)
{
    return step->waves ? step->waves : step->hosts ? step->hosts->waves : NULL;
}

static const Selector *hosts_inherit(const Step *step, const Setting *setting,
                                     const Experiment *experiment)
{
    if (step->action != ACTION_FAULT && step->action != ACTION_RUN)
        return NULL;
    if (step->own_hosts)
        return step->own_hosts;
    if (setting->hosts)
        return setting->hosts;
    return step->action == ACTION_FAULT ? experiment->hosts : NULL;
}

/* A number and a share cannot be compared until the hosts are known. */
static bool waves_check_growth(const GArray *waves, const Node *node, GError **error)
{
    if (waves->len > STEP_MAX_WAVES)
        return node_fail(error, node, "a step has at most %d waves", STEP_MAX_WAVES);
    Quota widest = {0};
    for (unsigned i = 0; i < waves->len; i++) {
        const Quota *wave = &g_array_index(waves, Quota, i);
        if (wave->count ? wave->count < widest.count : wave->share < widest.share)
            return node_fail(error, node,
                             "wave %u is smaller than one before it; each gives all the hosts "
                             "that are struck, as in [1, 10%%, 25%%]",
                             i + 1);
        widest = (Quota){MAX(widest.count, wave->count), MAX(widest.share, wave->share)};
    }
    return true;
}

static bool waves_check(const Step *step, const Node *map, const Setting *setting,
                        const Experiment *experiment, GError **error)
{
    const Node *node = node_get(step->waves ? map : step->hosts->node, "waves");
    if (step->action != ACTION_FAULT)
        return node_fail(error, node, "only a fault has waves");
    if (setting->parallel)
        return node_fail(error, node,
                         "waves follow one another, so they cannot be inside a 'parallel'");
    if (!step->hosts)
        return node_fail(error, node, "'waves' needs 'hosts', to say which they are taken from");
    if (step->waves && step->own_hosts && step->own_hosts->waves)
        return node_fail(error, node, "this step's 'hosts' has waves too; keep one of the two");
    if (!step->expect_nodes && !experiment->steady_nodes && !experiment->abort_nodes)
        return node_fail(error, node,
                         "nothing could stop these waves from widening; add 'expect', 'steady' or "
                         "'abort'");
    return waves_check_growth(step_waves(step), node, error);
}

bool step_place(Step *step, const Node *node, const Setting *setting, Experiment *experiment,
                GError **error)
{
    step->hosts = hosts_inherit(step, setting, experiment);
    experiment->spreads |= step->hosts || step_has_peer_hosts(step);
    if (step->own_hosts && !step->hosts && !step->children)
        return node_fail(error, step->own_hosts->node,
                         "a 'wait' acts on no host, nor does an approval");
    if (step->action == ACTION_FAULT && step->argv && step->hosts)
        return node_fail(error, step->hosts->node,
                         "a command that Squall starts for a fault runs on this host, so it cannot "
                         "go with 'hosts'");
    if (step_waves(step))
        return waves_check(step, node, setting, experiment, error);
    const Selector *hosts = step->own_hosts ? step->own_hosts : step->hosts;
    return !hosts || selector_check_single(hosts, error);
}

void step_become_wave(Step *step, const GArray *waves, unsigned index)
{
    for (unsigned i = 0; i <= index; i++) {
        const Quota *wave = &g_array_index(waves, Quota, i);
        step->reach.count = MAX(step->reach.count, wave->count);
        step->reach.share = MAX(step->reach.share, wave->share);
    }
    step->wave = &step->reach;
    step->widens = index > 0;
    if (step->widens)
        step->after = 0;
    g_autofree char *name = step->name;
    step->name = g_strdup_printf("%s (wave %u of %u)", name, index + 1, waves->len);
}
