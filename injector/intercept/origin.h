/* The inside of the interceptor: what its thread has in hand. Nothing here is for another thread.
 */
#pragma once

#include "common/loop.h"
#include "injector/intercept/interceptor.h"
#include "injector/intercept/outpost.h"
#include "kernel/sighting.h"

#define READ_SIZE ((size_t)128 * 1024)

/* How long a connection must have been silent to be closed between calls. */
#define QUIET (100 * MILLISECOND)

typedef struct Intake Intake;

struct Interceptor {
    Network *network;
    Loop *loop;
    GPtrArray *tampers;
    GHashTable *outposts;
    GHashTable *doors; /* Door, by door_id */
    Intake *intake;
    GQueue origins;
    unsigned room; /* for so many origins */
    GQueue held;   /* Attempt */
    Event *sweep;
    char buffer[READ_SIZE];

    /* How other threads reach it. */
    GThread *thread;
    int bell;
    Event *ringing;
    GAsyncQueue *errands, *done;
};

typedef struct Origin Origin;

typedef struct {
    /* Optional. It should end soon, though not in the middle of a call. */
    void (*drain)(Origin *origin);

    /* Whether it can be closed now with nothing lost. */
    bool (*is_spent)(const Origin *origin, Instant now);

    /* Whether its calls cannot be seen. */
    bool (*is_opaque)(const Origin *origin);

    /* Calls origin_leave, and frees it. */
    void (*close)(Origin *origin, bool cut);
} OriginMethods;

/* Where calls come from: a connection, or one datagram. */
struct Origin {
    const OriginMethods *methods;
    Interceptor *interceptor;
    Outpost *outpost;
    struct arrival arrival;
    GPtrArray *tampers; /* those that cover it */
    bool draining;
    Instant deadline;
    GList link;
};

/* Finds the faults that cover it. If none is running, it drains from the start. */
void origin_enter(Origin *origin, const OriginMethods *methods, Interceptor *interceptor,
                  Outpost *outpost, const struct arrival *arrival);
void origin_leave(Origin *origin);

/* Has it closed once it is spent, or else at `deadline`. */
void origin_drain(Origin *origin, Instant deadline);

/* For each fault that covers it. */
void origin_tally(const Origin *origin, Tally tally);

/* Tells the observers of calls, if it is a connection that a target has made. */
void origin_tell(const Origin *origin, struct sighting sighting);

/* The owner of a socket that calls the peer for it. */
struct owner origin_deputy(const Origin *origin, enum role role);

/* For a fault that has started or covers more, and for one that has stopped. */
void origins_introduce(Interceptor *interceptor, Tamper *tamper);
void origins_dismiss(Interceptor *interceptor, Tamper *tamper);

/* The function of `sweep`, whose context is the interceptor. */
void origins_sweep(evutil_socket_t fd, short what, void *context);
