/* The keys of a fault that holds calls. */
#pragma once

#include "common/params.h"

#define LONGEST_DELAY (10.0 * MINUTE)

typedef struct {
    Ramp delay, jitter;
} Delay;

/* `delay` and `jitter`, to include at the offset of a Delay. */
extern const Param delay_params[];

bool delay_check(const Delay *delay, const Node *step, GError **error);
Duration delay_draw(const Delay *delay, double progress, GRand *random);
