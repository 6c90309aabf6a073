/* One protocol fault, as the interceptor's thread shares it with the agent's. */
#pragma once

#include "injector/intercept/kind.h"

typedef enum {
    TALLY_MATCHED,
    TALLY_AFFECTED,
    TALLY_CONNECTIONS,
    TALLY_CALLS, /* of its subject, matching or not */

    /* How attempts ended, in the order of Outcome. */
    TALLY_ANSWERED,
    TALLY_CLIENT_GAVE_UP,
    TALLY_SERVER_GAVE_UP,
    TALLY_CUT,

    TALLY_RECONNECTED, /* pooled connections that were closed */
    TALLY_UNREACHED,   /* and those that have not been yet */
    TALLY_UNREACHABLE, /* connections that the server did not take */
    TALLY_MALFORMED,
    TALLY_FOREIGN,   /* connections that passed, being of another protocol */
    TALLY_ENCRYPTED, /* or for want of a CA */
    TALLY_UNOPENED,  /* or because of `tls_trouble` */
    TALLY_TOO_LARGE, /* to be duplicated */
    TALLIES,
} Tally;

/* Counted by reference, since a call that it has struck may outlast it. */
typedef struct {
    FaultSpec *spec;
    const InterceptSettings *settings;
    const InterceptMethods *methods;
    Authority *authority; /* NULL if it leaves TLS alone */
    unsigned slot;        /* of its rule */

    /* The loop's. */
    _Atomic Instant until; /* it strikes before then */
    _Atomic double progress;
    atomic_bool started, stopped;

    /* The interceptor's. */
    GRand *random;
    GPtrArray *doors;
    bool introduced, dismissed; /* its start and its stop have been acted on */
    atomic_uint origins;
    _Atomic(const char *) tls_trouble; /* static text */

    _Atomic uint64_t tallies[TALLIES];
} Tamper;

/* ERROR_REFUSED if its CA cannot be used. */
Tamper *tamper_new(const Fault *fault, GError **error);
Tamper *tamper_ref(Tamper *tamper);
void tamper_unref(void *tamper);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Tamper, tamper_unref)

/* Each tally has one thread that writes it. */
static inline void tamper_tally(Tamper *tamper, Tally tally)
{
    _Atomic uint64_t *count = &tamper->tallies[tally];
    atomic_store_explicit(count, *count + 1, memory_order_relaxed);
}

/* Counts the call, and sets `*blow` if the fault strikes it. */
bool tamper_judge(Tamper *tamper, const Call *call, Instant now, Blow *blow);

/* `spared` is what the kernel could not steer. */
void tamper_count(Tamper *tamper, uint64_t spared, FaultCounters *counters);
