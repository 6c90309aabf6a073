/* What an agent and its warden agree on. They exchange single bytes over a socket pair. */
#pragma once

#include "common/protocol.h"

/* The descriptors that a warden starts with. */
enum { WARDEN_SOCKET = 3, WARDEN_LOCK, WARDEN_AGENT_PIDFD, WARDEN_FIRST_UNUSED };

/* From the agent: more will follow. From the warden: the answer to each. */
#define WARDEN_BEAT 'b'

/* From the agent: no fault is in place, so beats stop. From the warden: it has started. */
#define WARDEN_REST 'r'

/* Each gives the other up after this many intervals of silence, a little over a lease. They count
 * intervals and not time, so that time for which both were frozen is held against neither. */
#define WARDEN_INTERVAL (100 * MILLISECOND)
#define WARDEN_PATIENCE (LEASE_LENGTH / WARDEN_INTERVAL + 1)
