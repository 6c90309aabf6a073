#include "common/calls.h"

#include "common/error.h"

const Param call_scope_params[] = {
    {"target", &param_target, offsetof(CallScope, target), "who makes or serves the calls",
     .flags = PARAM_REQUIRED},
    {"peer", &param_peer, offsetof(CallScope, peers),
     "whom it calls: an address, CIDR or host name, each with an optional :port, or :port alone",
     .flags = PARAM_LIST},
    {"port", &param_integer, offsetof(CallScope, port),
     "in place of peer: the target's own TCP port, to watch the calls that it serves there",
     .flags = PARAM_POSITIVE, .maximum = UINT16_MAX},
    {0},
};

bool call_scope_check(const CallScope *scope, GError **error)
{
    return !scope->peers != !scope->port ||
           raise_error(error, ERROR_INVALID,
                       "'calls' needs either 'peer', for the calls that the target makes, or "
                       "'port', for those that it serves");
}
