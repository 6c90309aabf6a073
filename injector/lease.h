/* The timing of one fault: its lease, its progress and its pulse. Reads no clock. */
#pragma once

#include "injector/fault.h"

#define LEASE_RENEWAL_INTERVAL (200 * MILLISECOND)

typedef struct {
    Instant start, end;
    Pulse pulse;
    FaultState state; /* final once it is not FAULT_ACTIVE */
    FaultLevel level; /* as last granted */
} Lease;

Lease lease_start(Instant now, Duration duration, Pulse pulse);

/* Brings `level` up to date, unless the fault is over or the last lease has run out. */
FaultState lease_renew(Lease *lease, Instant now);

/* When to renew next: after the usual interval, at an edge of the pulse, or at the end. */
Instant lease_next(const Lease *lease, Instant now);
