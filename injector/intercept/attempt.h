/* One call through the interceptor: what the faults do to it, and how it ends. */
#pragma once

#include "injector/intercept/origin.h"

typedef struct {
    Origin *origin;
    Instant start;
    int status; /* of its HTTP response, once there is one */
    bool reported;
    bool observed; /* the observers of calls have been told of its start, and not yet of its end */
    GArray *blows; /* NULL if nothing strikes it */

    /* While it is held. `wake` is called when that may be over. */
    event_callback_fn wake;
    void *context;
    Event *timer;
    Instant held_since;
    GList link;
} Attempt;

void attempt_begin(Attempt *attempt, Origin *origin, const Call *call, event_callback_fn wake,
                   void *context);

/* The first fault that has a blow of that kind for it, and is still in force; or NULL. */
Tamper *attempt_striker(const Attempt *attempt, BlowKind kind);

/* The same fault's blow, which now counts as dealt. It is valid until attempt_clear. */
const Blow *attempt_strike(Attempt *attempt, BlowKind kind);

/* Deals every blow of that kind, and is true until the sum of their delays has passed. A fault that
 * stops or rests takes its part back. Once false for a kind, it stays so. */
bool attempt_holds(Attempt *attempt, BlowKind kind);

/* For when the head of its final response is on the way to the client. */
void attempt_note_answer(Attempt *attempt);

/* Only the first report counts. */
void attempt_report(Attempt *attempt, Outcome outcome);

/* Works on a zeroed attempt. */
void attempt_clear(Attempt *attempt);

/* Has every held attempt look at its faults again. */
void attempts_wake(Interceptor *interceptor);
