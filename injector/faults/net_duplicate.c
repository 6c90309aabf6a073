#include "injector/faults/faults.h"
#include "injector/net/kind.h"

static const NetMethods methods = {NET_METHODS, EFFECT_DUPLICATE, chance_tune, NULL};

const FaultKind net_duplicate_kind = {
    .name = "net.duplicate",
    .summary = "Deliver packets twice",
    .params = chance_params,
    .settings_size = sizeof(ChanceSettings),
    .validate = traffic_validate,
    .methods = &methods.methods,
};
