/* Whose traffic, calls or processes: the `target` key, before it is resolved on a host. */
#pragma once

#include "common/params.h"

/* Every key that is given must match. Absent keys are 0 or NULL. */
typedef struct {
    bool everything;
    GArray *pids; /* int64_t */
    char *process;
    GRegex *args;
    char *user;
    int64_t listens;
    char *unit;
    char *cgroup;
    char *container;
    char *netns;
} Target;

/* The keys of a target's map, which are also flags of `squall inject`. */
extern const Param target_params[];

/* The field is a Target, read from `everything` or from a map with at least one key. */
extern const ParamType param_target;

/* "cgroup shop/checkout, process nginx" */
char *target_describe(const Target *target);
