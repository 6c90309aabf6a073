/* The record of how long a service was away after each kill, and its wording. Reads no clock. */
#pragma once

#include "injector/fault.h"
#include "injector/processes/comeback.h"

#define ABSENCES_LISTED 100

/* All zero at first. */
typedef struct {
    unsigned kills, returns;
    Duration longest;
    Duration listed[ABSENCES_LISTED]; /* by kill; 0 if it was not seen back */
    Instant killed, looked;           /* of the last kill */
    ComebackState state;
} Absences;

/* If the service is still away after the kill before, that one counts as never back. */
void absences_begin(Absences *absences, Instant now);

/* What became of the last kill. Not to be called again once that is COMEBACK_BACK. */
void absences_observe(Absences *absences, ComebackState state, Instant now);

void absences_report(const Absences *absences, FaultCounters *counters);
