/* Where messages wait between libnats' threads and a loop. Senders take turns, and each has a bound
 * of its own, so that one's flood neither delays nor displaces the messages of another. */
#pragma once

#include <glib.h>
#include <stdbool.h>

#define INBOX_SENDER_BYTES ((size_t)8 * 1024 * 1024)

/* Past this total, each sender has room for a few messages only. */
#define INBOX_BYTES ((size_t)64 * 1024 * 1024)

typedef struct {
    char *subject;
    char *reply;  /* or NULL */
    GBytes *data; /* NULL for a server's word that nobody heard what named `subject` for replies */
} Letter;

/* Takes ownership of `data`. */
Letter *letter_new(const char *subject, const char *reply, GBytes *data);
void letter_free(Letter *letter);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Letter, letter_free)

/* Roughly the memory that it holds. */
size_t letter_weight(const Letter *letter);

/* It has no lock of its own. */
typedef struct Inbox Inbox;

Inbox *inbox_new(void);
void inbox_free(Inbox *inbox);

/* Takes ownership of `letter`, and drops it if there is no room. Its sender is the third token of
 * its subject, which the server vouches for. */
void inbox_put(Inbox *inbox, Letter *letter);

/* NULL if it is empty. One sender's letters keep their order. */
Letter *inbox_take(Inbox *inbox);
bool inbox_is_empty(const Inbox *inbox);
