#include "injector/faults/faults.h"
#include "injector/net/kind.h"

typedef struct {
    ChanceSettings common;
    Ramp delay;
} Settings;

static const Param params[] = {
    {"delay", &param_duration, offsetof(Settings, delay),
     "how long a packet that is struck waits, while later ones pass it",
     .flags = PARAM_RAMP | PARAM_POSITIVE, .fallback = "10ms", .maximum = LONGEST_DELAY},
    PARAM_INCLUDE(chance_params),
    {0},
};

static bool validate(void *untyped, const Node *step, GError **error)
{
    const Ramp *chance = &((const Settings *)untyped)->common.chance;
    if (chance->from == 1 && chance->to == 1)
        return node_fail(
            error, node_get(step, "chance") ?: node_get(step, "fault"),
            "net.reorder needs a 'chance' below 100%%: if every packet waits, none is overtaken");
    return traffic_validate(untyped, step, error);
}

static void tune(const void *settings, double progress, Strength *strength)
{
    chance_tune(settings, progress, strength);
    strength->delay = (Duration)ramp_at(((const Settings *)settings)->delay, progress);
}

static const NetMethods methods = {NET_METHODS, EFFECT_REORDER, tune, NULL};

const FaultKind net_reorder_kind = {
    .name = "net.reorder",
    .summary = "Hold some packets back, so that later ones overtake them",
    .params = params,
    .settings_size = sizeof(Settings),
    .validate = validate,
    .methods = &methods.methods,
};
