/* Where drafts look at a service from, and what they hold it to. */
#pragma once

#include "controller/discover/discovery.h"

/* From the best to the worst: a URL, served calls with their statuses, those without, a process. */
typedef enum { SIGHT_GIVEN, SIGHT_STATUSES, SIGHT_ANSWERS, SIGHT_PROCESS } Sight;

typedef struct {
    Sight sight;
    char *service; /* a short, printable name */
    json_t *vars;  /* the values of what `target` and the probes refer to */
    json_t *target;
    json_t *probes; /* by name: those that stand for the service's work. The first is `service` */
    json_t *door;   /* optional: sees the refused connections that served calls do not show */
    double rate;    /* requests a second, of the slowest of `probes` */
    int success;    /* per cent */
    Duration steady_p95, fault_p95;
} Vantage;

/* Fails with ERROR_REFUSED if the URL was measured, and is no measure of health, or if there is
 * none and the service takes its requests where they cannot be watched. */
Vantage *vantage_choose(const json_t *findings, const DiscoveryOptions *options, GError **error);
void vantage_free(Vantage *vantage);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Vantage, vantage_free)

/* What a pass does not show, and how to mend that, as sentences. */
const char *vantage_caveat(const Vantage *vantage);

/* The same of a target that will go stale; or NULL. */
const char *vantage_staleness(const Vantage *vantage);

/* Up to the next 10 ms, within the bounds. */
Duration threshold_round(Duration value, Duration least, Duration most);
