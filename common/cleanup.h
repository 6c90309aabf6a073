/* Ownership and iteration helpers that GLib 2.74 lacks. */
#pragma once

#include <dirent.h>
#include <errno.h>
#include <glib.h>
#include <jansson.h>
#include <stdio.h>
#include <unistd.h>

/* Closes the descriptor, if there is one, and leaves -1. Keeps errno. */
static inline void fd_clear(int *fd)
{
    int saved = errno;
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = saved;
}

/* A descriptor that is closed at the end of its scope. Hand it over with g_steal_fd. */
#define auto_fd __attribute__((cleanup(fd_clear))) int

G_DEFINE_AUTOPTR_CLEANUP_FUNC(json_t, json_decref)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(DIR, closedir)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(FILE, fclose)

/* A hash table that owns its keys, which are GBytes. `value_free` may be NULL. */
static inline GHashTable *bytes_table_new(GDestroyNotify value_free)
{
    return g_hash_table_new_full(g_bytes_hash, g_bytes_equal, (GDestroyNotify)g_bytes_unref,
                                 value_free);
}

/* `item` points at each element of a GArray, which may be NULL. */
#define ARRAY_FOREACH(Type, item, array)                                                           \
    for (Type *item = (array) ? (Type *)(void *)(array)->data : NULL;                              \
         (item) && (item) < (Type *)(void *)(array)->data + (array)->len; (item)++)

/* `item` is each pointer of a GPtrArray, which may be NULL but holds no NULL. */
#define PTR_ARRAY_FOREACH(Type, item, array)                                                       \
    for (Type * item, **item##_at = (array) ? (Type **)(array)->pdata : NULL;                      \
         item##_at && item##_at < (Type **)(array)->pdata + (array)->len && ((item) = *item##_at); \
         item##_at++)
