#include "injector/faults/faults.h"
#include "injector/net/kind.h"

static const NetMethods methods = {NET_METHODS, EFFECT_CORRUPT, chance_tune, NULL};

const FaultKind net_corrupt_kind = {
    .name = "net.corrupt",
    .summary = "Flip one bit of a packet, past its IP header",
    .params = chance_params,
    .settings_size = sizeof(ChanceSettings),
    .validate = traffic_validate,
    .methods = &methods.methods,
};
