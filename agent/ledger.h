/* What outlasts an agent, besides the journal: the halt, the rollbacks that runs owe, and when the
 * last fault ended. All are read from memory. Each change is stored on a worker, and `done` says
 * how that went. */
#pragma once

#include "common/clock.h"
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

/* Each fault that is applied, for at most `length`, and its end. These are stored unasked. */
void ledger_note_start(Ledger *ledger, Duration length);
void ledger_note_end(Ledger *ledger);

/* How long this host has been without a fault: NEVER if it has had none. */
Duration ledger_rest(const Ledger *ledger);

/* Whether the text is fit to be a run's id, and so part of a file's name. */
bool run_id_check(const char *id, GError **error);

/* An object that maps each run's id to {run, name, rollback}. Borrowed. */
json_t *ledger_debts(const Ledger *ledger);

/* `run` has passed run_id_check. */
void ledger_owe(Ledger *ledger, const char *run, const char *name, const json_t *rollback,
                WorkDone done, void *context);
void ledger_settle(Ledger *ledger, const char *run, WorkDone done, void *context);
