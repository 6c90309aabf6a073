/* Turns what is seen of a target's connections into calls. */
#pragma once

#include "common/calls.h"
#include "common/loop.h"
#include "kernel/sighting.h"

typedef struct Dialogues Dialogues;

/* The events' times count from `origin`. */
Dialogues *dialogues_new(Instant origin);

typedef struct {
    uint32_t contact, weight; /* of the sighting with which it began */
    Duration length;
    CallEnding ending;
    int status;
} CallSample;
typedef void (*CallListener)(void *context, const CallSample *call);

/* These make no events, and hand each call to the listener as it ends. */
Dialogues *dialogues_new_heard(CallListener listener, void *context);

/* Shows each open call as if it ended now: unreached if it is still dialling, and else empty. */
void dialogues_visit_open(const Dialogues *dialogues, Instant now, CallListener visit,
                          void *context);

/* The connections that are being followed. */
unsigned dialogues_count(const Dialogues *dialogues);

void dialogues_free(Dialogues *dialogues);

/* In the order of their times. */
void dialogues_take(Dialogues *dialogues, const struct sighting *sighting);

/* For when sightings were lost: ends each open call as empty, since its true end may be one. */
void dialogues_forget(Dialogues *dialogues, Instant now);

/* How many times a connection has seemed to carry a request that is not reported as a call. */
uint64_t dialogues_overlaps(const Dialogues *dialogues);

/* Hands over the `events` of a `calls` message, given that all up to `now` has been taken. */
json_t *dialogues_report(Dialogues *dialogues, Instant now);
