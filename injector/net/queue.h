/* The TAP line's timer queue. Frames leave when they are due, and each flow's in the order in which
 * they came. Reads no clock. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "common/clock.h"

typedef struct {
    Instant due;
    uint64_t released; /* a bit for each rule that has let it go, by its slot modulo 64 */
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

/* When the first frame is due, or NEVER. */
Instant queue_next(const Queue *queue);

/* Hands over the first frame, or NULL if none is due by `now`. */
Frame *queue_pop(Queue *queue, Instant now);

/* Gives each frame the time that `revise` returns, as far as the order of its flow allows. */
void queue_revise(Queue *queue, Instant (*revise)(void *context, Frame *frame), void *context);
