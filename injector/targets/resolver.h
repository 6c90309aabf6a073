/* Looks host names up by the text of a `hosts` and a `resolv.conf`, in the C library's order, but
 * without it: inside a container it would load that container's code. */
#pragma once

#include <netinet/in.h>

#include "common/cleanup.h"
#include "common/error.h"

typedef struct Resolver Resolver;

/* Borrows `hosts`. Either text may be empty. */
Resolver *resolver_new(const char *hosts, const char *resolv_conf);
void resolver_free(Resolver *resolver);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Resolver, resolver_free)

/* Visits each name of a `hosts` with its address, in the order of the text. */
typedef void (*HostVisitor)(void *context, const char *name, const struct in6_addr *address);
void hosts_visit(const char *hosts, HostVisitor visit, void *context);

/* Blocks, and asks from the calling thread's network namespace. Returns at least one struct
 * in6_addr, with IPv4 as ::ffff:a.b.c.d, or ERROR_REFUSED with the reason. */
GArray *resolver_look_up(Resolver *resolver, const char *name, GError **error);
