/* Watches the calls that a target makes to its peers, or serves on a port, and changes nothing. All
 * that it puts in the kernel goes with its descriptors, so it needs no journal. */
#pragma once

#include "injector/injector.h"

typedef struct Observer Observer;

/* `scope` is the `calls` of a probe. ERROR_INVALID if it is not well formed. */
Observer *observer_new(Injector *injector, const json_t *scope, GError **error);

/* The same for a survey of all that the target of a `discover` request does. */
Observer *observer_new_survey(Injector *injector, const json_t *target, GError **error);

/* Worker. From its return every call is seen, unless `dry_run`. ERROR_REFUSED if the target is
 * empty, or this host cannot watch it. */
bool observer_start(Observer *observer, bool dry_run, GError **error);

/* Worker. Keeps up with the target's processes and the peers' addresses. */
bool observer_follow(Observer *observer, GError **error);

/* Worker, after a survey's start. The reply to `findings`. */
json_t *observer_findings(Observer *observer, GError **error);

/* Loop, after a start, and not for a survey. The members of a `calls` message: what has happened
 * since the last. */
json_t *observer_report(Observer *observer);

/* Worker. Works on one that has not started, or has failed to. */
void observer_free(Observer *observer);
