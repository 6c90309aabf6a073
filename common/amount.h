/* A quantity of memory or disk space, given in bytes or as a share of the whole. */
#pragma once

#include "common/params.h"

typedef struct {
    Ramp value; /* bytes, or 0 to 1 */
    bool is_share;
} Amount;

/* The field is an Amount: `512MiB`, `80%` or a bare `0`. The second type also takes `FROM..TO`. */
extern const ParamType param_amount;
extern const ParamType param_amount_ramp;
