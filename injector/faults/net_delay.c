#include "injector/faults/faults.h"
#include "injector/net/kind.h"

typedef struct {
    ChanceSettings common;
    Delay hold;
    enum distribution distribution;
} Settings;

static const char *const distributions[] = {"uniform", "normal", "pareto", NULL};

static const Param params[] = {
    {"delay", &param_duration, offsetof(Settings, hold.delay), "how long each packet is held",
     .flags = PARAM_REQUIRED | PARAM_RAMP, .maximum = LONGEST_DELAY},
    {"jitter", &param_duration, offsetof(Settings, hold.jitter),
     "how much that varies: the furthest from it if uniform, else the standard deviation",
     .flags = PARAM_RAMP, .maximum = LONGEST_DELAY},
    {"distribution", &param_choice, offsetof(Settings, distribution), "the shape of the jitter",
     .flags = PARAM_QUIET, .fallback = "uniform", .choices = distributions},
    PARAM_INCLUDE(chance_params),
    {0},
};

static bool validate(void *untyped, const Node *step, GError **error)
{
    const Settings *settings = untyped;
    bool jitters = settings->hold.jitter.from > 0 || settings->hold.jitter.to > 0;
    if (!jitters && node_get(step, "distribution"))
        return node_fail(error, node_get(step, "distribution"), "'distribution' needs a 'jitter'");
    return delay_check(&settings->hold, step, error) && traffic_validate(untyped, step, error);
}

static void tune(const void *untyped, double progress, Strength *strength)
{
    const Settings *settings = untyped;
    chance_tune(untyped, progress, strength);
    strength->delay = (Duration)ramp_at(settings->hold.delay, progress);
    strength->jitter = (Duration)ramp_at(settings->hold.jitter, progress);
    strength->distribution = settings->distribution;
}

static void explain(const void *untyped, json_t *notes)
{
    const Settings *settings = untyped;
    int legs = settings->common.traffic.direction == DIRECTION_BOTH ? 2 : 1;
    double gain = legs * MAX(settings->hold.delay.from, settings->hold.delay.to);
    json_array_append_new(
        notes, json_sprintf("a round trip gains %s%s, so a request gains %s on a new connection, "
                            "and %s or more with TLS",
                            settings->hold.delay.from != settings->hold.delay.to ? "up to " : "",
                            units_format(UNIT_DURATION, gain).text,
                            units_format(UNIT_DURATION, 2 * gain).text,
                            units_format(UNIT_DURATION, 3 * gain).text));
}

static const NetMethods methods = {NET_METHODS, EFFECT_DELAY, tune, explain};

const FaultKind net_delay_kind = {
    .name = "net.delay",
    .summary = "Delay packets, and keep each flow's order",
    .params = params,
    .settings_size = sizeof(Settings),
    .validate = validate,
    .methods = &methods.methods,
};
