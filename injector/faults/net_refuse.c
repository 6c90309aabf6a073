#include "injector/faults/faults.h"
#include "injector/net/kind.h"

typedef struct {
    ChanceSettings common;
    int error;
} Settings;

static const Param params[] = {
    {"errno", &param_errno, offsetof(Settings, error), "the error that connect gives",
     .fallback = "ECONNREFUSED"},
    PARAM_INCLUDE(chance_params),
    {0},
};

/* A connection has its own port and its device only after `connect`, and only a reset can refuse
 * one that comes from outside. */
static bool validate(void *untyped, const Node *step, GError **error)
{
    Settings *settings = untyped;
    Traffic *traffic = &settings->common.traffic;
    if (traffic->ports && !node_get(step, "direction"))
        traffic->direction = DIRECTION_IN;
    bool needs_reset = traffic->ports || traffic->devices || traffic->direction != DIRECTION_OUT;
    if (needs_reset && settings->error != ECONNREFUSED)
        return node_fail(
            error, node_get(step, "errno"),
            "with 'port', 'device' or inbound connections, the error can only be ECONNREFUSED");
    ARRAY_FOREACH (const Protocol, protocol, traffic->protocols)
        if (*protocol != PROTOCOL_TCP && (*protocol != PROTOCOL_UDP || needs_reset))
            return node_fail(error, node_get(step, "protocol"),
                             "net.refuse takes tcp, or udp for the target's own calls to connect");
    if (!traffic->protocols) {
        traffic->protocols = g_array_new(false, false, sizeof(Protocol));
        g_array_append_vals(traffic->protocols, &(Protocol){PROTOCOL_TCP}, 1);
    }
    return traffic_validate(traffic, step, error);
}

static void tune(const void *settings, double progress, Strength *strength)
{
    chance_tune(settings, progress, strength);
    strength->error = ((const Settings *)settings)->error;
}

static const NetMethods methods = {NET_METHODS, EFFECT_REFUSE, tune, NULL};

const FaultKind net_refuse_kind = {
    .name = "net.refuse",
    .summary = "Fail new connections at once: the target's, or with `port` those to it",
    .params = params,
    .settings_size = sizeof(Settings),
    .validate = validate,
    .methods = &methods.methods,
};
