#include "injector/faults/faults.h"
#include "injector/net/kind.h"

/* A reset takes both ends, whoever speaks next. Watching one direction would miss a new connection
 * that is silent in it. */
static bool validate(void *settings, const Node *step, GError **error)
{
    Traffic *traffic = settings;
    ARRAY_FOREACH (const Protocol, protocol, traffic->protocols)
        if (*protocol != PROTOCOL_TCP)
            return node_fail(error, node_get(step, "protocol"), "only tcp has resets");
    traffic->direction = DIRECTION_BOTH;
    return traffic_validate(settings, step, error);
}

static const NetMethods methods = {NET_METHODS, EFFECT_RESET, NULL, NULL};

const FaultKind net_reset_kind = {
    .name = "net.reset",
    .summary = "Break TCP connections, idle ones too, and new ones as soon as they are open",
    .params = traffic_params,
    .settings_size = sizeof(Traffic),
    .validate = validate,
    .methods = &methods.methods,
};
