/* A standing controller: schedules, and the API of docs/api.md. */
#pragma once

#include "controller/fleet/fleet.h"
#include "controller/serve/listener.h"

typedef struct {
    const char *experiments; /* the folder */
    Doorstep doorstep;
    Reach reach;
    bool any_set; /* see overrides_check */

    /* Takes a printable line without its break, and must not block. */
    void (*log)(void *context, const char *line);
    void *context;
} ServerOptions;

/* Serves until SIGTERM or SIGINT, then aborts its runs and waits for them. False if it could not
 * start. */
bool server_run(const ServerOptions *options, GError **error);
