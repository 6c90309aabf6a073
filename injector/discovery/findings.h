/* Words what a survey has gathered as the `listens` and `dependencies` of docs/protocol.md. */
#pragma once

#include "injector/calls/feed.h"
#include "injector/discovery/directory.h"
#include "injector/discovery/estate.h"
#include "injector/discovery/usage.h"

#define MAX_DEPENDENCIES 256

typedef struct {
    double seconds;
    const GArray *contacts;    /* Contact */
    const Usage *ended, *open; /* by slot */
    const Estate *before, *after;
    const Directory *resolved, *hosts;
} Evidence;

json_t *findings_list_listens(const Evidence *evidence);

/* The busiest first. Adds to `notes` what they leave out. */
json_t *findings_list_dependencies(const Evidence *evidence, json_t *notes);
