/* The names by which a target knows addresses. */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>

#include "common/cleanup.h"
#include "common/clock.h"

/* Pairs of a name and an address. */
#define DIRECTORY_MAX_ENTRIES 32768

typedef struct Directory Directory;

Directory *directory_new(void);
void directory_free(Directory *directory);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Directory, directory_free)

/* Files each address of a DNS answer, which may hold anything, under the name that was asked. */
void directory_take_answer(Directory *directory, const uint8_t *message, size_t length, Instant at);

/* Ignores what is no host name, and the names that every host has for itself. */
void directory_add(Directory *directory, const char *name, const struct in6_addr *address,
                   Instant at);

/* Of several names, the last that was learnt before the address was dialled, or else the first.
 * NULL if there is none. */
const char *directory_find(const Directory *directory, const struct in6_addr *address,
                           Instant dialled);

bool directory_is_full(const Directory *directory);
