/* Tells the calls that the load causes from those that a target makes anyway, such as health
 * checks. The baseline shows which are which: by what they ask, and by whether a request was under
 * way. */
#pragma once

#include "controller/patterns/evidence.h"

/* An agent's times are mapped to the controller's, and may be this much late. */
#define CLOCK_SLACK (2 * MILLISECOND)

typedef struct {
    const Track *calls;
    GHashTable *fingerprints; /* a set: those of background calls */
    GArray *busy;             /* when requests of the load were under way */
    bool driven;              /* the load's calls are made while their request waits */
    bool unique;              /* and no two have the same fingerprint */
    bool anonymous;           /* the fingerprint does not give every background call away */
    bool swamped; /* since the step began, too many calls come between requests to be background */
    bool stalled; /* and too many unused connections were slow to be made */

    /* In the baseline, per second. */
    double rate, load_rate, empty_rate;
    Duration longest_gap; /* between calls of the load */
} Background;

/* `load` is the probe whose requests count, or NULL for all that send any. */
Background *background_new(const Scene *scene, const Track *calls, const Track *load);
void background_free(Background *background);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Background, background_free)

/* Whether what it asks shows it to be background. */
bool background_knows(const Background *background, const Episode *call);

/* Whether one that it does not know could be background all the same. */
bool background_suspects(const Background *background, const Episode *call);

/* How many calls of the load start between the two, if the background keeps its rate. */
double background_estimate(const Background *background, Instant from, Instant until);

/* The calls of the load that start between the two: const Episode. */
GPtrArray *background_subtract(const Background *background, Instant from, Instant until);
