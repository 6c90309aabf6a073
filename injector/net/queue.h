/* The TAP line's timer queue. Frames leave when they are due, and each flow's in the order in which
 * they came. Reads no clock. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "common/clock.h"

typedef struct {
    Instant arrived;
    Instant due;    /* by its own delay */
    Instant leaves; /* set by the queue: later, if it must wait for another of its flow */
    uint32_t route;
    uint32_t flow; /* as on its ticket */
    uint32_t length;
    uint8_t bytes[];
} Frame;

typedef struct Queue Queue;

Queue *queue_new(void);

/* Frees the frames that are left. */
void queue_free(Queue *queue);

/* Takes ownership of a frame from g_malloc, and puts it off if an earlier one of its flow is due
 * later. */
void queue_push(Queue *queue, Frame *frame);

/* When the first frame leaves, or NEVER. */
Instant queue_next(const Queue *queue);

/* Hands over the first frame, or NULL if none is due by `now`. */
Frame *queue_pop(Queue *queue, Instant now);

/* Makes each frame due at the time that `revise` returns. Flows keep their order. */
void queue_revise(Queue *queue, Instant (*revise)(void *context, Frame *frame), void *context);
