/* The kernel line: a qdisc on each end of a private veth pair, so one for each direction. */
#pragma once

#include "injector/net/veth.h"

typedef enum { SHAPE_NONE, SHAPE_DELAY, SHAPE_RATE } ShapeKind;

/* With both figures at 0 the line is open: it holds nothing new, and keeps the order. */
typedef struct {
    ShapeKind kind;
    Duration delay; /* netem */
    double rate;    /* tbf, in bytes a second */

    /* The shaper's own, for tbf. */
    double bucket; /* bytes, if the rate's own would be too few */
    double pace;   /* packets a second, in place of a rate */
} Shape;

/* netem cannot let a packet go early, so it takes only delays that are soon over. */
#define SHAPE_LONGEST_DELAY (50 * MILLISECOND)

/* Makes or changes a root qdisc, for packets of up to `mtu`. Returns 0 or a libnl error. */
int shape_set(Netlink *netlink, int ifindex, const Shape *shape, unsigned mtu);

/* Its calls may come from any thread, one at a time. */
typedef struct {
    Netlink *netlink;
    Veth veth;
    Shape shape;
    unsigned mtu;
    Instant changed;
    int nudge; /* a packet socket */
    uint64_t drops;
} Shaper;

/* Borrows the namespace. On failure, whatever could not be undone is in the journal. */
Shaper *shaper_new(const Network *network, const Netns *netns, const Shape *shape, unsigned mtu,
                   GError **error);

bool shaper_set(Shaper *shaper, const Shape *shape, unsigned mtu, GError **error);

/* These two open the line. The first starts to let its queue go, and the second waits for that,
 * so that many lines can empty at once. */
void shaper_release(Shaper *shaper);
void shaper_finish_release(Shaper *shaper);

/* The packets lost to a full queue since the last call. */
uint64_t shaper_take_drops(Shaper *shaper);

/* Waits, but not for long, until an open line is empty. */
void shaper_drain(Shaper *shaper);

/* Frees it. What could not be removed stays in the journal. */
bool shaper_close(Shaper *shaper, GError **error);
