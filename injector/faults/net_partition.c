#include "injector/faults/faults.h"
#include "injector/net/kind.h"

static const NetMethods methods = {NET_METHODS, EFFECT_DROP, NULL, NULL};

const FaultKind net_partition_kind = {
    .name = "net.partition",
    .summary = "Drop every packet, in silence",
    .params = traffic_params,
    .settings_size = sizeof(Traffic),
    .validate = traffic_validate_both_ways,
    .methods = &methods.methods,
};
