/* The hosts that a controller knows: those of an inventory, or those enrolled in a fleet. */
#pragma once

#include "common/params.h"

#define ROSTER_MAX_HOSTS 20000

typedef struct {
    char *name;
    unsigned index;     /* its place in the roster */
    GHashTable *labels; /* from text to text; never NULL */
    GArray *addresses;  /* char *: as given, in place of those that its agent reports; or NULL */
    char **argv;        /* of an inventory: the whole command line that leads to its agent */
} Host;

typedef struct {
    char *origin;     /* for messages: the file's path. NULL if there is no such file */
    GPtrArray *hosts; /* Host, in the order of their names */
    GHashTable *by_name;

    /* The controller's own host. Unless it is one of `hosts`, it has no name, and its index is
     * their number. */
    Host *here;
} Roster;

/* One that has only `here`. */
Roster *roster_new(void);

/* An inventory says how each host is reached, and a fleet's list of hosts does not. Both fail with
 * ERROR_INVALID. */
Roster *roster_load_inventory(const char *path, GError **error);
Roster *roster_load_enrolled(const char *path, GError **error);
Roster *roster_from_node(const Node *document, const char *origin, bool inventory, GError **error);

void roster_free(Roster *roster);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Roster, roster_free)

/* One more than the highest index. */
static inline unsigned roster_span(const Roster *roster)
{
    return roster->hosts->len + !roster->here->name;
}

/* The value of a label; NULL if the host lacks it, or if `key` is NULL. */
const char *host_label(const Host *host, const char *key);

/* Sets of borrowed text: the keys of every label, and the values that `hosts` have for one. */
GHashTable *roster_label_keys(const Roster *roster);
GHashTable *hosts_label_values(const GPtrArray *hosts, const char *key);

/* Whether the text can name a host: in a file's name, a certificate and a message. */
bool host_name_check(const char *name, GError **error);

/* "web-1, web-2, web-3 and 7 more". `hosts` holds Host. */
char *hosts_list(const GPtrArray *hosts);

/* The keys of an inventory, and those that each of its hosts has beside way_params. */
extern const Param roster_params[];
extern const Param host_params[];
