/* Has this host's agent watch a target, and gives what it found. */
#pragma once

#include "common/cleanup.h"
#include "common/clock.h"
#include "common/error.h"

/* Of `--probe`, and of the probe in a draft. */
#define DISCOVERY_PROBE_RATE 25

typedef struct {
    json_t *target;     /* as written */
    Duration length;    /* of the watch */
    const char *url;    /* to request meanwhile, or NULL */
    bool outside;       /* from this namespace, even if the target has its own */
    const char *policy; /* the `--policy` flag, or NULL */
    void (*on_watching)(Duration length);
} DiscoveryOptions;

/* Returns the agent's findings, as docs/discover.md lists them, with `inside` and `probe` added.
 * SIGINT and SIGTERM end the watch early. SIGPIPE stays ignored afterwards. */
json_t *discovery_run(const DiscoveryOptions *options, GError **error);
