/* The observer's programs, and the stream of what they and the interceptor see. */
#pragma once

#include "injector/net/network.h"
#include "kernel/sighting.h"

typedef struct Feed Feed;

/* Worker. Loads and attaches the programs, which watch nothing until feed_aim. */
Feed *feed_new(Network *network, bool whole_namespace, GError **error);
void feed_aim(Feed *feed, unsigned rule_slot);
void feed_free(Feed *feed);

/* Never blocks. Returns the sightings up to `*until` in the order of their times, and brings
 * `*until` forward if there are too many to take at once. */
GArray *feed_read(Feed *feed, Instant *until);

struct burst_totals feed_totals(Feed *feed);

/* Any thread. Adds a sighting, as of now, to each feed of the network. */
void feeds_tell(Network *network, struct sighting sighting);
