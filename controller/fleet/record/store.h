/* The one record that controllers share: the budget and the halt. It changes by compare-and-set.
 * All of this blocks, for a few seconds at most, and may be called from one thread at a time. */
#pragma once

#include "common/cleanup.h"
#include "common/clock.h"
#include "common/error.h"

#define RECORD_VERSION 1

typedef struct Store Store;

typedef enum { SWAP_DONE, SWAP_OUTDATED, SWAP_FAILED } SwapOutcome;

typedef struct {
    /* An empty object and revision 0 if there is no record yet. */
    json_t *(*read)(Store *store, uint64_t *revision, GError **error);
    SwapOutcome (*swap)(Store *store, const json_t *record, uint64_t revision, GError **error);
    void (*free)(Store *store);
} StoreMethods;

/* Each kind begins with this. */
struct Store {
    const StoreMethods *methods;
    char *id;     /* the same for all controllers that share the record, and for no others */
    char *remedy; /* how to get rid of a damaged record: "remove /var/...". May be NULL */
};

/* In a file of the controller's folder, which is made when it is first written. `subject` tells one
 * record from another: an inventory's path, or NULL for this host alone. */
Store *file_store_new(const char *subject);

/* Calls the kind's `free`, and frees `id` and `remedy` itself. */
void store_free(Store *store);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Store, store_free)

/* Refuses a record of a later version, and fails on one that is damaged. */
json_t *store_read(Store *store, GError **error);

/* Changes `record` in place. Members that it does not know must stay. What it has changed is
 * written even if it then fails, so that a refusal does not lose what its census found out. */
typedef bool (*RecordChange)(void *context, json_t *record, GError **error);

/* Reads, changes and swaps, again and again until no other controller has come between. Writes
 * nothing if nothing has changed. */
bool store_change(Store *store, RecordChange change, void *context, GError **error);

/* Where a controller keeps its own files: the state folder for root, or if SQUALL_STATE_DIR names
 * it, and else `squall` in the user's folder for state. It may not exist yet. */
const char *controller_directory(void);
