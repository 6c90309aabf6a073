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
    TALLY_SHUT_OUT,  /* of those: closed, though the client took the bad certificate */
    TALLY_TOO_LARGE, /* to be duplicated */
    TALLIES,
} Tally;

typedef enum {
    OUTCOME_ANSWERED,
    OUTCOME_CLIENT_GAVE_UP,
    OUTCOME_SERVER_GAVE_UP,
    OUTCOME_CUT,
} Outcome;

typedef struct {
    Instant start, end;
    Outcome outcome;
    int status; /* of its HTTP response, or 0 */
} AttemptReport;

#define LAST_ATTEMPTS 20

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
    Instant began;
    atomic_bool started, stopped;

    atomic_bool settled; /* by the worker: no call is left */

    /* The interceptor's. */
    GRand *random;
    GPtrArray *doors;
    bool introduced, dismissed; /* its start and its stop have been acted on */
    atomic_uint origins;
    _Atomic(const char *) tls_trouble; /* static text */
    AttemptReport last[LAST_ATTEMPTS];
    uint64_t reported;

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

/* On the interceptor's thread, for each attempt on a connection that it covers. */
void tamper_note_attempt(Tamper *tamper, const AttemptReport *report);

/* `passed` are the calls that the kernel could tell do not match, and `spared` what it could not
 * steer. */
void tamper_count(Tamper *tamper, uint64_t passed, uint64_t spared, FaultCounters *counters);
