#include "injector/faults/faults.h"
#include "injector/net/kind.h"

typedef struct {
    ChanceSettings common;
    Ramp burst;
} Settings;

static const Param params[] = {
    {"burst", &param_integer, offsetof(Settings, burst),
     "lose packets in runs of this mean length, and still the same share of them",
     .flags = PARAM_RAMP | PARAM_POSITIVE, .maximum = 1e6},
    PARAM_INCLUDE(chance_params),
    {0},
};

/* Two states, as in Gilbert's model. A run ends with a chance of 1/burst, and starts as often as
 * keeps the share. Where that would be more than always, runs grow longer instead. */
static void tune(const void *untyped, double progress, Strength *strength)
{
    double burst = ramp_at(((const Settings *)untyped)->burst, progress);
    chance_tune(untyped, progress, strength);
    double share = strength->chance;
    if (burst <= 1 || share <= 0 || share >= 1)
        return;
    double ending = MIN(1 / burst, (1 - share) / share);
    strength->chance = ending * share / (1 - share);
    strength->chance_after_hit = 1 - ending;
}

static const NetMethods methods = {NET_METHODS, EFFECT_LOSE, tune, NULL};

const FaultKind net_loss_kind = {
    .name = "net.loss",
    .summary = "Lose packets, as a wire would",
    .params = params,
    .settings_size = sizeof(Settings),
    .validate = traffic_validate,
    .methods = &methods.methods,
};
