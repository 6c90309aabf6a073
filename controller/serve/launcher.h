/* The runs of a standing controller. Each is a `squall run` of its own, which aborts if the
 * controller dies, so that nothing the controller does can hold one up. */
#pragma once

#include "controller/fleet/fleet.h"
#include "controller/schedule/shelf.h"

typedef struct Launcher Launcher;

/* Borrows both. */
Launcher *launcher_new(Loop *loop, const Reach *reach);

/* `verdict` is as in a result, or "interrupted". */
typedef void (*RunEnded)(void *context, const char *id, const char *verdict);

typedef struct {
    const Shelved *item; /* its last good experiment is what runs, whatever the file now holds */
    const char *user, *origin;
    const char *const *sets; /* "NAME=VALUE"; ends with NULL, or is NULL */
    RunEnded on_ended;       /* optional */
    void *context;
} RunOrder;

/* Returns the run's id. Refuses an experiment that this launcher is running already. */
char *launcher_start(Launcher *launcher, const RunOrder *order, GError **error);

bool launcher_is_running(const Launcher *launcher, const char *name);

/* The reach that a run under way was given; NULL if it is not this launcher's. */
const Reach *launcher_reach(const Launcher *launcher, const char *id);

/* A dossier with no measurements, of a run under way or one of the latest; else NULL. It stands in
 * while the history has none. */
json_t *launcher_dossier(const Launcher *launcher, const char *id);

/* Abort one run, if it is this launcher's, or all of them. None is signalled twice. `cause` becomes
 * the reason of the verdict. */
void launcher_abort(Launcher *launcher, const char *id, const char *cause);
void launcher_abort_all(Launcher *launcher, const char *cause);

/* An array of the ids of the runs under way. */
json_t *launcher_list(const Launcher *launcher);
bool launcher_is_idle(const Launcher *launcher);
void launcher_free(Launcher *launcher);
