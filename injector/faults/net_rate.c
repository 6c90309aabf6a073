#include "injector/faults/faults.h"
#include "injector/net/kind.h"

/* In bytes a second. Below it, tbf's clock cannot hold the time of one large packet. */
#define LOWEST_RATE 1000

typedef struct {
    Traffic traffic;
    Ramp rate;
} Settings;

static const Param params[] = {
    {"rate", &param_bandwidth, offsetof(Settings, rate),
     "what the struck traffic may use in all, in each direction, headers included",
     .flags = PARAM_REQUIRED | PARAM_RAMP | PARAM_POSITIVE},
    PARAM_INCLUDE(traffic_params),
    {0},
};

static bool validate(void *untyped, const Node *step, GError **error)
{
    const Ramp *rate = &((const Settings *)untyped)->rate;
    if (MIN(rate->from, rate->to) < LOWEST_RATE)
        return node_fail(error, node_get(step, "rate"),
                         "the lowest rate is %s; for none, use net.partition",
                         units_format(UNIT_BANDWIDTH, LOWEST_RATE).text);
    return traffic_validate(untyped, step, error);
}

static void tune(const void *settings, double progress, Strength *strength)
{
    strength->rate = ramp_at(((const Settings *)settings)->rate, progress);
}

static const NetMethods methods = {NET_METHODS, EFFECT_SHAPE, tune, NULL};

const FaultKind net_rate_kind = {
    .name = "net.rate",
    .summary = "Limit the bandwidth",
    .params = params,
    .settings_size = sizeof(Settings),
    .validate = validate,
    .methods = &methods.methods,
};
