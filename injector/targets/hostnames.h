/* Host names, resolved as the target would resolve them: in its network namespace, with its own
 * `hosts` and `resolv.conf`. */
#pragma once

#include <netinet/in.h>

#include "injector/targets/resolver.h"
#include "injector/targets/selection.h"

typedef struct {
    const char *name;        /* one of those given to hostnames_new */
    struct in6_addr address; /* IPv4 as ::ffff:a.b.c.d */
} HostAddress;

typedef struct Hostnames Hostnames;

/* Borrows each of `names`, which ends with NULL, and waits for the first answers. ERROR_REFUSED if
 * a name has no address. */
Hostnames *hostnames_new(const char *const *names, const Selection *selection, GError **error);

/* Never waits: asks again in the background when that is due, and returns each address that it has
 * not returned before: HostAddress. The first call returns the first answers. */
GArray *hostnames_poll(Hostnames *hostnames, const Selection *selection);

/* hosts_visit, for each `hosts` that the target's processes see and that can be read. */
void hostnames_visit_hosts(const Selection *selection, HostVisitor visit, void *context);

/* Does not wait for a question that is still out. */
void hostnames_free(Hostnames *hostnames);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Hostnames, hostnames_free)
