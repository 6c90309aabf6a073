#include "common/calls.h"

const Param call_scope_params[] = {
    {"target", &param_target, offsetof(CallScope, target), "who makes the calls",
     .flags = PARAM_REQUIRED},
    {"peer", &param_peer, offsetof(CallScope, peers),
     "whom it calls: an address, CIDR or host name, each with an optional :port, or :port alone",
     .flags = PARAM_REQUIRED | PARAM_LIST},
    {0},
};
