/* Starts, renews, counts and stops a network fault, on the loop: all by writing to the rule. */
#include "injector/net/strike.h"

#include <inttypes.h>

#include "common/protocol.h"
#include "injector/net/sever.h"

/* How long a line goes on carrying a rule's flows past its lease, and at most once the rule has
 * stopped. The second is no longer than a lease, in case the agent freezes before the line is
 * empty. */
#define DRAIN_GRACE (2 * SHAPE_LONGEST_DELAY)
#define RELEASE_GRACE SECOND

#define RAMP_STEP (20 * MILLISECOND)

Wish strike_wish(Strike *strike)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&strike->lock);
    return strike->wish;
}

/* Until it starts, the line is set as it will be, and nothing enters it. */
Shape strike_shape(const Strike *strike, Wish wish)
{
    Shape shape = {.kind = strike->design.line};
    if (wish.phase == PHASE_READY || wish.phase == PHASE_STRIKING) {
        Strength strength = spec_strength(strike->spec, wish.progress);
        shape.delay = strength.delay;
        shape.rate = strength.rate;
    }
    return shape;
}

static bool strike_severs(const Strike *strike)
{
    return strike->design.draft.effect == EFFECT_RESET;
}

void strike_release(const Strike *strike, bool stopped)
{
    PTR_ARRAY_FOREACH (Station, station, strike->stations)
        station_release(station);
    PTR_ARRAY_FOREACH (Station, station, strike->stations)
        station_finish_release(station, stopped);
}

static bool station_grant(const Strike *strike, Station *station, Wish wish, GError **error)
{
    if (strike_severs(strike))
        return wish.phase == PHASE_READY || station_sever(station, error);
    Shape shape = strike_shape(strike, wish);
    return station_shape(station, &shape, error);
}

void strike_run_errand(G_GNUC_UNUSED void *task, void *context)
{
    Strike *strike = context;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&strike->stations_lock);
    g_autoptr(GError) error = NULL;
    Wish wish = strike_wish(strike);
    if (wish.phase == PHASE_RESTING || wish.phase == PHASE_STOPPED) {
        strike_release(strike, wish.phase == PHASE_STOPPED);
        return;
    }
    PTR_ARRAY_FOREACH (Station, station, strike->stations)
        if (!station_grant(strike, station, wish, &error))
            break;
    g_mutex_lock(&strike->lock);
    if (!strike->errand_error)
        strike->errand_error = g_steal_pointer(&error);
    g_mutex_unlock(&strike->lock);
}

static bool strike_has_line(const Strike *strike)
{
    return 1U << strike->design.draft.effect & (EFFECTS_ON_TAP | 1U << EFFECT_SHAPE);
}

/* The TAP line reads its strength from the rule, so it needs an errand only to let packets go. */
static bool strike_needs_errand(const Strike *strike, Wish before, Wish wish)
{
    bool turns = wish.phase != before.phase;
    if (strike_severs(strike))
        return turns;
    if (strike->design.line != SHAPE_NONE)
        return turns || strike->design.ramps;
    return strike_has_line(strike) && turns && wish.phase != PHASE_STRIKING;
}

static void strike_change(Strike *strike, Wish wish)
{
    g_mutex_lock(&strike->lock);
    Wish before = strike->wish;
    strike->wish = wish;
    g_mutex_unlock(&strike->lock);

    if (strike_needs_errand(strike, before, wish) && !g_thread_pool_unprocessed(strike->errands))
        g_thread_pool_push(strike->errands, strike, NULL);
}

Instant net_renew(Fault *fault, const FaultLevel *level)
{
    Strike *strike = fault->state;
    struct rule *rule = strike->rule->shared;
    Strength strength = spec_strength(fault->spec, level->progress);
    strength_store(&strength, rule);
    shared_store(rule->carry_until,
                 (uint64_t)(level->until + (strike_has_line(strike) ? DRAIN_GRACE : 0)));
    shared_store(rule->strike_until, level->idle ? 0 : (uint64_t)level->until);
    strike_change(strike, (Wish){level->idle ? PHASE_RESTING : PHASE_STRIKING, level->progress});
    return strike->design.ramps ? clock_now() + RAMP_STEP : NEVER;
}

bool net_apply(Fault *fault, const FaultLevel *level, G_GNUC_UNUSED GError **error)
{
    net_renew(fault, level);
    return true;
}

void net_stop(Fault *fault)
{
    Strike *strike = fault->state;
    struct rule *rule = strike->rule->shared;
    Instant now = clock_now();
    bool carries = strike_has_line(strike) && (Instant)rule->carry_until > now;
    shared_store(rule->strike_until, 0);
    shared_store(rule->carry_until, carries ? (uint64_t)(now + RELEASE_GRACE) : 0);
    strike_change(strike, (Wish){PHASE_STOPPED, strike_wish(strike).progress});
}

static void strike_explain_miss(Strike *strike, FaultCounters *counters)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&strike->lock);
    enum effect effect = strike->design.draft.effect;
    const char *missed = effect == EFFECT_REFUSE  ? "new connection"
                         : effect == EFFECT_RESET ? "open TCP connection"
                                                  : "packet";
    counters_note(counters,
                  "no %s of the target matched on %s: it may be idle, or use "
                  "another peer, port, device or a Unix socket (probes' own "
                  "sockets and inbound SSH are spared)",
                  missed, strike->whereabouts ?: "any device");
    if (strike->shadowed)
        counters_note(counters,
                      "another tc filter runs before Squall's, and may redirect the packets first");
}

void net_count(Fault *fault, FaultCounters *counters)
{
    Strike *strike = fault->state;
    struct rule *rule = strike->rule->shared;
    uint64_t spared = shared_load(rule->spared);
    uint64_t overflow = shared_load(rule->overflow);
    counters->affected = shared_load(rule->affected);
    counters->matched = shared_load(rule->matched);
    counters_detail(counters, "spared", spared);
    counters_detail(counters, "overflow", overflow);

    if (counters->matched == 0)
        strike_explain_miss(strike, counters);
    if (spared)
        counters_note(counters,
                      "%" PRIu64 " packets were spared, since diverting them "
                      "would break their flow: NAT to a local address or in a bridge, "
                      "link-local loopback, IPsec, a keyed tunnel, or a namespace "
                      "in which the target has no process",
                      spared);
    if (overflow)
        counters_note(counters, "%" PRIu64 " packets were lost because the %s was full", overflow,
                      strike->design.line == SHAPE_RATE ? "queue in front of the rate limit"
                                                        : "delay line");
}
