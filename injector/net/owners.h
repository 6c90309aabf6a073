/* Tells the classifier which sockets are a target's. The socket hook sees those that are made from
 * now on. This labels those that are open already, without moving or stopping their process. */
#pragma once

#include "injector/net/rule.h"

/* Fills in whose packets a rule is for. ERROR_REFUSED if the classifier could not tell. */
bool owners_describe(const Network *network, const Target *target, const Selection *selection,
                     struct rule *draft, GError **error);

typedef struct Owners Owners;

/* Borrows the rule. */
Owners *owners_new(Rule *rule);

/* Brings the rule up to date with the selection. Sets `*changed` if that changed anything. */
bool owners_follow(Owners *owners, const Selection *selection, bool *changed, GError **error);

void owners_free(Owners *owners);
