/* The undo journal: changes that the kernel would not take back if Squall died. Each is recorded
 * before it is made, and struck off once it is undone. */
#pragma once

#include "common/cleanup.h"
#include "common/error.h"

typedef struct Journal Journal;

/* How one sort of change is undone. */
typedef struct {
    const char *name;
    /* Succeeds if the change was never made, or is gone already. */
    bool (*undo)(const json_t *record, GError **error);
} JournalKind;

/* Creates the journal under the state folder if need be. The caller holds the agent's lock. */
Journal *journal_open(const char *state_directory, GError **error);
void journal_free(Journal *journal);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Journal, journal_free)

/* `what` tells a user what is in place: "a tc filter on eth0 in netns shop". `record` is borrowed.
 * Returns the entry's number, or 0 on failure, and then the change must not be made. */
unsigned journal_add(Journal *journal, const JournalKind *kind, const char *what,
                     const json_t *record, GError **error);

/* For a change that its maker has undone. */
void journal_remove(Journal *journal, unsigned entry);

/* Undoes every entry, newest first, and goes on past failures, which stay in the journal with their
 * cause. Entries from an earlier boot are dropped. `kinds` ends with NULL. Returns an array of the
 * `what` of each entry undone. */
json_t *journal_replay(Journal *journal, const JournalKind *const *kinds);

/* An array of sentences: each entry's `what`, and why it could not be undone, if that was tried.
 * An entry that cannot be read is listed too. Safe from any thread. */
json_t *journal_list(Journal *journal);
