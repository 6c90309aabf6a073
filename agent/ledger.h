/* What outlasts an agent, besides the journal: the halt, and the rollbacks that runs owe. Both are
 * read from memory. Each change is stored on a worker, and `done` says how that went. */
#pragma once

#include "common/worker.h"

typedef struct Ledger Ledger;

/* Blocks while it reads the state folder. Borrows `disk`. */
Ledger *ledger_open(const char *directory, Worker *disk);

/* Only when `disk` is idle. */
void ledger_free(Ledger *ledger);

bool ledger_is_halted(const Ledger *ledger);

/* Whether there is a halt that would end with this process. */
bool ledger_halt_is_unstored(const Ledger *ledger);

/* A halt holds at once, stored or not. It is lifted only once it is off the disk. */
void ledger_halt(Ledger *ledger, WorkDone done, void *context);
void ledger_resume(Ledger *ledger, WorkDone done, void *context);

/* Whether the text is fit to be a run's id, and so part of a file's name. */
bool run_id_check(const char *id, GError **error);

/* An object that maps each run's id to {run, name, rollback}. Borrowed. */
json_t *ledger_debts(const Ledger *ledger);

/* `run` has passed run_id_check. */
void ledger_owe(Ledger *ledger, const char *run, const char *name, const json_t *rollback,
                WorkDone done, void *context);
void ledger_settle(Ledger *ledger, const char *run, WorkDone done, void *context);
