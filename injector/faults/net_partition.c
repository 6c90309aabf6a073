#include "injector/faults/faults.h"
#include "injector/net/kind.h"

static bool validate(void *traffic, const Node *step, GError **error)
{
    if (!node_get(step, "direction"))
        ((Traffic *)traffic)->direction = DIRECTION_BOTH;
    return traffic_validate(traffic, step, error);
}

static const NetMethods methods = {NET_METHODS, EFFECT_DROP, NULL, NULL};

const FaultKind net_partition_kind = {
    .name = "net.partition",
    .summary = "Drop every packet, in silence",
    .params = traffic_params,
    .settings_size = sizeof(Traffic),
    .validate = validate,
    .methods = &methods.methods,
};
