/* What a network kind's file supplies. The life of the fault is the same for all of them. */
#pragma once

#include "injector/delay.h"
#include "injector/net/shaper.h"
#include "injector/net/traffic.h"

/* How hard the fault strikes at one point of its ramps. */
typedef struct {
    double chance;           /* starts at 1 */
    double chance_after_hit; /* for bursts; the same as `chance` if left negative */
    Duration delay, jitter;
    enum distribution distribution;
    double rate; /* bytes a second */
    int error;
} Strength;

typedef struct {
    FaultMethods methods;
    enum effect effect;

    /* Optional. `settings` begins with a Traffic. */
    void (*tune)(const void *settings, double progress, Strength *strength);

    /* Optional: adds sentences to a plan's notes. */
    void (*explain)(const void *settings, json_t *notes);
} NetMethods;

char *net_examine(Injector *injector, const FaultKind *kind, GError **error);
bool net_plan(Fault *fault, const Selection *selection, json_t *plan, GError **error);
bool net_prepare(Fault *fault, const Selection *selection, GError **error);
bool net_apply(Fault *fault, const FaultLevel *level, GError **error);
Instant net_renew(Fault *fault, const FaultLevel *level);
bool net_follow(Fault *fault, const Selection *selection, GError **error);
void net_stop(Fault *fault);
void net_settle(Fault *fault);
void net_count(Fault *fault, FaultCounters *counters);
bool net_revert(Fault *fault, GError **error);

#define NET_METHODS                                                                                \
    {                                                                                              \
        .examine = net_examine, .plan = net_plan, .prepare = net_prepare, .apply = net_apply,      \
        .renew = net_renew, .follow = net_follow, .stop = net_stop, .settle = net_settle,          \
        .count = net_count, .revert = net_revert                                                   \
    }

/* The settings of a kind whose only key of its own is `chance`, or the start of them. */
typedef struct {
    Traffic traffic;
    Ramp chance;
} ChanceSettings;

/* The traffic keys and `chance`, and the `tune` that goes with them. */
extern const Param chance_params[];
void chance_tune(const void *settings, double progress, Strength *strength);
