/* The programs of one run on this host: those of `run` steps, and the commands that hold a fault.
 */
#pragma once

#include "controller/model/model.h"
#include "controller/result.h"
#include "controller/runner/world.h"

typedef struct Programs Programs;

/* `status` is as from waitpid. */
typedef void (*ProgramExit)(void *context, unsigned task, int status);

Programs *programs_new(Loop *loop, ProgramExit on_exit, void *context);

/* Starts each fault's command, held. Call it before any connection is made, which a held child
 * would keep open. */
bool programs_hold(Programs *programs, const GPtrArray *steps, const char *id, GError **error);

/* From a Step to the cgroup in which its command waits. Borrowed. */
GHashTable *programs_cgroups(const Programs *programs);

bool programs_start(Programs *programs, const Launch *launch, GError **error);
void programs_stop(Programs *programs, unsigned task);

/* Adds to `result` what cannot be removed. */
void programs_free(Programs *programs, Result *result);
