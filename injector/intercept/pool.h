/* Closes the connections that a target had before a fault, each when it falls quiet, so that its
 * client makes a new one, which is steered. */
#pragma once

#include "injector/intercept/interceptor.h"

typedef struct Pool Pool;

/* Borrows both. It works on a thread of its own, from pool_start on. */
Pool *pool_new(const Network *network, Tamper *tamper, GError **error);

/* Where to look: Netns and Process. With `anew`, connections that were let be are looked at again.
 */
void pool_aim(Pool *pool, GPtrArray *namespaces, GArray *processes, bool anew);

/* Never blocks. */
void pool_start(Pool *pool);

void pool_free(Pool *pool);
