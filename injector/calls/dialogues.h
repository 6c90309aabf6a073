/* Turns what is seen of a target's connections into calls. */
#pragma once

#include "common/loop.h"
#include "kernel/sighting.h"

typedef struct Dialogues Dialogues;

/* The events' times count from `origin`. */
Dialogues *dialogues_new(Instant origin);
void dialogues_free(Dialogues *dialogues);

/* In the order of their times. */
void dialogues_take(Dialogues *dialogues, const struct sighting *sighting);

/* For when sightings were lost: ends each open call as empty, since its true end may be one. */
void dialogues_forget(Dialogues *dialogues, Instant now);

/* How many times a connection has seemed to carry a request that is not reported as a call. */
uint64_t dialogues_overlaps(const Dialogues *dialogues);

/* Hands over the `events` of a `calls` message, given that all up to `now` has been taken. */
json_t *dialogues_report(Dialogues *dialogues, Instant now);
