/* One fault's presence in one network namespace: its share of the hooks, and its kernel lines. */
#pragma once

#include "injector/net/shaper.h"
#include "injector/net/site.h"
#include "injector/net/traffic.h"

typedef struct {
    Site *site;
    Rule *rule;
    const Traffic *traffic;
    GHashTable *hooks; /* Hook, by ifindex */
    unsigned version;  /* of the site, when the hooks were last checked */
    uint64_t tap_drops;

    /* For other devices and for loopback, whose large packets need a larger bucket. */
    Shaper *shapers[2];
    unsigned mtus[2];
} Station;

/* Borrows the rule and the traffic. `shape` is that of the kernel line, if the rule has one. The
 * caller attaches it with station_follow. */
Station *station_new(Rule *rule, const Traffic *traffic, Netns *netns, const Shape *shape,
                     GError **error);

/* Hooks the devices that have come, and lets go of those that have gone. Sets `*changed` if so.
 * ERROR_REFUSED if one of its lines is gone or down. */
bool station_follow(Station *station, bool *changed, GError **error);

/* These may come from another thread, but not during any other call on the station. */
bool station_shape(Station *station, const Shape *shape, GError **error);
void station_release(Station *station);

/* Follows the release of all the rule's stations. `stopped` if it will not strike again. */
void station_finish_release(Station *station, bool stopped);

/* Adds to the rule what its lines have dropped since the last call. */
void station_count_drops(Station *station);

/* Waits until the released lines hold nothing of it. */
void station_drain(Station *station);

/* Appends "lo, eth0 in netns shop". True if another program stands in front of one of its hooks. */
bool station_describe(const Station *station, GString *text);

/* Frees it. On failure it goes on, and reports the first thing that is still in place. */
bool station_close(Station *station, GError **error);
