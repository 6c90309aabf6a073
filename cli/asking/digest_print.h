/* What the commands about many hosts share: printing a digest. */
#pragma once

#include "cli/asking/remote.h"
#include "cli/asking/reply.h"
#include "controller/fleet/orders/orders.h"

/* Sets `reach`, and is true if the command goes beyond this host. */
bool invocation_is_wide(const Invocation *invocation, Reach *reach);

typedef enum {
    SILENCE_SHOWN, /* a host that does not answer is one of the things to report */
    SILENCE_FAILS, /* it may not have done as it was told */
} Silence;

/* Prints the digest, as JSON or through `draw`, with the hosts that did not answer, the problems
 * and what is left; or `error`, if there is no digest. Returns the exit status. */
int digest_print(const Invocation *invocation, json_t *digest, const GError *error, Silence silence,
                 ReplyDraw *draw);

/* Takes what a server gave, which is a digest if it has a fleet and otherwise its own host's reply,
 * and prints it as either would be here. */
int served_print(const Invocation *invocation, json_t *served, const GError *error, Silence silence,
                 ReplyDraw *draw, ReplyDraw *draw_wide);

/* Says on stderr whom an order went to, or did not, if a server is named. */
void addressee_tell(const Options *options);

/* Whether every host answered, with no problem and nothing left. */
bool digest_is_whole(const json_t *digest);

/* "3 hosts", or "2 of 3 hosts": those that answered. */
UnitText answered_format(const json_t *digest);
