/* Runs a probe and keeps what it reports. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include "probes/probe.h"

#include <cmocka.h>

typedef struct {
    Loop *loop;
    Probe *probe;
    Instant first;
    GArray *starts;  /* Instant, by serial */
    GArray *samples; /* Sample, as they ended */
} Recorder;

/* Starts the probe now. Borrows both arguments. */
Recorder *recorder_new(Loop *loop, const ProbeSpec *spec);
void recorder_free(Recorder *recorder);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Recorder, recorder_free)

/* Runs the loop until sample `index` has ended, and returns it. */
Sample recorder_await(Recorder *recorder, unsigned index);
