/* Who holds what of the budget, and whether one more claim fits. For budget.c. */
#pragma once

#include "controller/fleet/budget.h"

/* A run and the hosts that it holds. The texts are borrowed from the record or the census. */
typedef struct {
    const char *run, *name;
    GPtrArray *hosts; /* Host */
    unsigned silent;  /* how many of them are held only because they do not answer */
    int64_t lapses;   /* when the last of those is let go, in seconds since 1970 */
} Holder;

typedef struct {
    const Reckoning *reckoning;
    GPtrArray *holders; /* Holder */
    bool *struck;       /* by a host's index */
    unsigned hosts;     /* how many are */
} Holdings;

/* Drops from the record's `claims` what the census shows to be over. */
void claims_prune(json_t *claims, const Reckoning *reckoning);

/* Of claims that have been pruned, and of the census, leaving out the run `except` if not NULL. */
Holdings *holdings_new(json_t *claims, const Reckoning *reckoning, const char *except);
void holdings_free(Holdings *holdings);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Holdings, holdings_free)

void holdings_strike(Holdings *holdings, const Host *host);

/* Adds the claim's hosts to those that are struck, and checks every limit. */
bool holdings_admit(Holdings *holdings, const Claim *claim, GError **error);

/* The `groups` of budget_describe. */
json_t *holdings_describe_groups(const Holdings *holdings);
