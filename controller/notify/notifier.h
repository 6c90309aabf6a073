/* Tells the webhooks of a run's start, abort and verdict, from a thread of its own. */
#pragma once

#include "controller/history/recorder.h"

typedef struct Notifier Notifier;

/* Costs nothing if there are no webhooks. Borrows its arguments. */
Notifier *notifier_new(const Experiment *experiment, const Provenance *provenance,
                       const Settings *settings);
Observer notifier_observer(Notifier *notifier);

/* Sends the verdict, waits a bounded time, adds a warning for each webhook that failed, and frees
 * the notifier. */
void notifier_finish(Notifier *notifier, Result *result);
