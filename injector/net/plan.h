/* How a network fault will be carried out on this host. */
#pragma once

#include "injector/net/kind.h"

typedef struct {
    Network *network;
    struct rule draft;
    ShapeKind line; /* of its kernel line */
    bool ramps;
} Design;

Strength spec_strength(const FaultSpec *spec, double progress);

/* Writes the strength into a rule that may be live. */
void strength_store(const Strength *strength, struct rule *rule);

/* ERROR_REFUSED if the kernel lacks something, or a policy protects part of the target. */
bool design_make(Design *design, Fault *fault, const Selection *selection, GError **error);

/* The refusal for a target that takes in something protected, unless it does not. */
bool selection_check_protection(const Selection *selection, GError **error);
