/* The thread that carries intercepted connections and queries, for all protocol faults. */
#pragma once

#include "injector/intercept/tamper.h"

/* A door that a fault needs. Sockets that it accepts count as `owner`'s. */
typedef struct {
    Netns *netns;
    struct end end;
    struct owner owner;
} DoorOrder;

/* The worker's. Starts the thread for the first fault, and ends it after the last. */
bool interceptor_enlist(Injector *injector, Tamper *tamper, GError **error);
void interceptor_discharge(Injector *injector, Tamper *tamper);

/* The worker's. Gives the fault these doors and no others: `orders` holds DoorOrder. */
bool interceptor_place(Interceptor *interceptor, Tamper *tamper, const GArray *orders,
                       GError **error);

/* The worker's. Offers the fault the connections that are here already, as it now covers more. */
void interceptor_widen(Interceptor *interceptor, Tamper *tamper);

/* The worker's. Returns once the interceptor has taken in all that was steered to a fault that has
 * stopped, and has begun to drain it. */
void interceptor_collect(Interceptor *interceptor);

/* Never blocks. For when a fault has started, stopped or begun to rest. */
void interceptor_nudge(Interceptor *interceptor);

/* Any thread. Whether the rule in `slot` covers the arrival, whoever owns it if `anyone`. */
bool rule_hears(const Network *network, unsigned slot, const struct arrival *arrival, bool anyone);
