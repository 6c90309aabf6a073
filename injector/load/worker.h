/* The process that does a resource fault's work, inside the target's cgroups. */
#pragma once

#include "injector/load/board.h"

/* The longest that a worker goes without a look at its orders. */
#define LOAD_TICK (10 * MILLISECOND)

/* Returns the exit status. Needs the descriptors that board.h lists. */
int load_worker_main(void);

/* False once the worker must go: it is dismissed, the fault is over, or the lease has lapsed. */
bool board_holds(Board *board);

void sleep_until(Instant when);

/* Each works for as long as the board holds. The process's exit gives back what they took. */
bool burn_run(Board *board, GError **error);
bool hoard_run(Board *board, GError **error);
bool churn_run(Board *board, GError **error);
