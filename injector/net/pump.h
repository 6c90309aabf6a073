/* Moves frames from a TAP device through the timer queue and back. One thread uses it. */
#pragma once

#include "injector/net/network.h"

/* The packets that the device keeps until they are read. Newer kernels allow no more. */
#define RING_PACKETS INT16_MAX

typedef struct Pump Pump;

/* Borrows the device. */
Pump *pump_new(Network *network, int device);
void pump_free(Pump *pump);

/* Works until `wake` can be read. */
void pump_run(Pump *pump, int wake);

/* As tap_release and tap_dismiss. */
void pump_release(Pump *pump, unsigned slot);
void pump_dismiss(Pump *pump, unsigned slot);

/* Puts every frame back, in order. */
void pump_flush(Pump *pump);
