/* What the files about probes on agents share. */
#pragma once

#include "controller/runner/state.h"

/* A probe that agents carry out. */
struct Lookout {
    Runner *runner;
    const NamedProbe *probe;
    GPtrArray *posts;      /* Post */
    GHashTable *reporters; /* from each of those to its Reporter */
    GByteArray *sides;     /* as the monitor takes them */
    json_t *order;         /* the members of its request */
    bool contrasted;       /* an abort rule compares its hosts */
};

/* The reports of one of its hosts. */
typedef struct {
    Lookout *lookout;
    Post *post;
    unsigned host;    /* its place among the probe's */
    Instant origin;   /* of the agent's times, as early as its reports allow */
    Instant complete; /* no later request starts before this */
    uint64_t serial;
    GHashTable *open; /* OpenCall, by id */
    GQueue timely;    /* those of them that have not outlasted the probe's timeout */
    bool tripped;

    Duration least_delay; /* of a report, since `calibrated` */
    Instant calibrated;
} Reporter;

/* reporter.c */

Reporter *reporter_new(Lookout *lookout, unsigned host);
void reporter_free(Reporter *reporter);

/* Takes a `calls` or a `samples` message. True if an abort rule has tripped. */
bool reporter_take(Reporter *reporter, const json_t *message);

/* control.c */

/* Sets `sides` and `contrasted`. Refuses what cannot be judged on the hosts that were chosen. */
bool lookout_review(Lookout *lookout, GError **error);

/* Whether a fault is active there. */
bool post_is_struck_now(const Post *post);
