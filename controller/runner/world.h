/* All that a runner can do to the outside. Tests replace it with a simulation. */
#pragma once

#include "common/cleanup.h"
#include "common/clock.h"
#include "common/error.h"
#include "controller/fleet/hosts/roster.h"
#include "controller/fleet/record/store.h"
#include "probes/probe.h"

typedef struct {
    unsigned task; /* names it to runner_on_exit */
    char *const *argv;
    bool held; /* the command of a fault, which waits to be released */
} Launch;

/* None of these blocks, or calls the runner back before it returns. */
typedef struct {
    void *context;

    Instant (*now)(void *context);

    /* Asks for runner_on_timer, in place of any earlier request. */
    void (*wake_at)(void *context, Instant when);

    /* Leads to runner_on_connected or runner_on_lost. Messages may be sent at once. */
    void (*agent_connect)(void *context, const Host *host);

    /* Takes ownership of `message`. */
    void (*agent_send)(void *context, const Host *host, json_t *message);

    /* Nothing more is heard of this connection. */
    void (*agent_disconnect)(void *context, const Host *host);

    /* Does store_change, perhaps on another thread, and leads to runner_on_recorded. */
    void (*record_change)(void *context, RecordChange change, void *subject);

    /* Begins or ceases to take an answer from the terminal, which leads to runner_on_answer. False
     * if there is no terminal to take one from. */
    bool (*ask)(void *context, bool asking);

    void (*probes_start)(void *context, Instant first);

    /* What the agent has said of the target of the probe of that index. */
    void (*probe_located)(void *context, unsigned probe, const Whereabouts *whereabouts);

    /* Fails with ERROR_REFUSED if there is no such program. */
    bool (*command_find)(void *context, const char *program, GError **error);

    /* Success leads to runner_on_exit. */
    bool (*command_start)(void *context, const Launch *launch, GError **error);

    /* Asks it to end, and soon kills it. */
    void (*command_stop)(void *context, unsigned task);
} World;
