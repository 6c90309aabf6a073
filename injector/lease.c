#include "injector/lease.h"

#include "common/protocol.h"

/* A longer time is as good as endless, and sums of such times cannot overflow. */
#define LONGEST (NEVER / 4)

/* How far `now` is into the current round of the pulse. */
static Duration lease_phase(const Lease *lease, Instant now)
{
    return (now - lease->start) % (lease->pulse.active + lease->pulse.idle);
}

static FaultLevel lease_level(const Lease *lease, Instant now)
{
    return (FaultLevel){
        .until = MIN(now + LEASE_LENGTH, lease->end),
        .progress = (double)(now - lease->start) / (double)MAX(lease->end - lease->start, 1),
        .idle = lease->pulse.active && lease_phase(lease, now) >= lease->pulse.active,
    };
}

Lease lease_start(Instant now, Duration duration, Pulse pulse)
{
    Lease lease = {
        .start = now,
        .end = now + MIN(duration, LONGEST),
        .pulse = {MIN(pulse.active, LONGEST), MIN(pulse.idle, LONGEST)},
        .state = FAULT_ACTIVE,
    };
    lease.level = lease_level(&lease, now);
    return lease;
}

FaultState lease_renew(Lease *lease, Instant now)
{
    if (lease->state != FAULT_ACTIVE)
        return lease->state;
    if (now >= lease->level.until)
        lease->state = lease->level.until < lease->end ? FAULT_EXPIRED : FAULT_DONE;
    else
        lease->level = lease_level(lease, now);
    return lease->state;
}

Instant lease_next(const Lease *lease, Instant now)
{
    Instant next = MIN(now + LEASE_RENEWAL_INTERVAL, lease->end);
    if (!lease->pulse.active)
        return next;
    Duration phase = lease_phase(lease, now);
    Duration edge = lease->pulse.active + (phase < lease->pulse.active ? 0 : lease->pulse.idle);
    return MIN(next, now + edge - phase);
}
