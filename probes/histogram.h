/* A distribution of durations, in constant memory. Every operation has a bounded cost, whatever the
 * number of values, and adding or removing one takes a few instructions. */
#pragma once

#include <glib.h>

#include "common/clock.h"

typedef struct Histogram Histogram;

Histogram *histogram_new(void);
void histogram_free(Histogram *histogram);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Histogram, histogram_free)

/* A negative value counts as 0. Only a value that was added may be removed. */
void histogram_add(Histogram *histogram, Duration value);
void histogram_remove(Histogram *histogram, Duration value);

/* The value at a rank, from 1 for the least to the count for the greatest. It is within 1% of the
 * true one, from 1 microsecond to a day. 0 if there is no such rank. */
Duration histogram_at_rank(const Histogram *histogram, uint64_t rank);
