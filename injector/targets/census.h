/* Which processes pass a test, asked again and again without testing them all each time.
 *
 * The kernel gives no sign when a process execs or changes its user or namespace. Nearly all do so
 * soon after the fork, so young processes are tested every time, and old ones in turn. */
#pragma once

#include "common/clock.h"
#include "injector/targets/process.h"

typedef struct {
    bool (*test)(void *context, pid_t pid);
    Duration period; /* an old process is tested at least this often */
    unsigned few;    /* so few candidates, or so few that pass, are tested every time */
} CensusRules;

typedef struct Census Census;

/* Borrows both arguments. */
Census *process_census_new(const CensusRules *rules, void *context);
void process_census_free(Census *census);

/* Those that pass, as Process, in the order of `among`. That holds Process or pid_t, or is NULL for
 * all of /proc. */
GArray *census_take(Census *census, GArray *among, GError **error);

/* For when the test itself has changed. */
void census_forget(Census *census);
