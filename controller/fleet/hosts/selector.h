/* The key `hosts`: which hosts of a roster, and how many. */
#pragma once

#include "controller/fleet/hosts/census.h"

/* A number of hosts, or a share of those that match. Both are 0 for all. A wave may have both,
 * and then the larger holds. */
typedef struct {
    int64_t count;
    double share;
} Quota;

/* The field is a Quota, from `3` or `10%`. */
extern const ParamType param_quota;

static inline bool quota_is_set(const Quota *quota)
{
    return quota->count > 0 || quota->share > 0;
}

typedef struct {
    GArray *names; /* char * */
    Node *labels;  /* a map of values, or of lists of them */
    Quota quota;   /* from `count` or `share` */
    char *per;     /* the quota is spread over the values of this label */
    char *group;   /* every match that has one value of this label */
    GArray *waves; /* Quota */
    bool others;   /* `others`, which only a peer may say */
    Node *node;    /* as written */
} Selector;

/* The keys of its map, for help. */
extern const Param selector_params[];

/* The field is a Selector *: a map of those keys, `all`, a name, or a list of names. The second
 * type also takes `others`. */
extern const ParamType param_selector, param_peer_selector;

/* The first, for a caller with no table. Fails with ERROR_INVALID. */
Selector *selector_load(const Node *node, GError **error);
void selector_free(Selector *selector);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Selector, selector_free)

/* For where a selector is used once, with no waves: ERROR_INVALID if it needs them. */
bool selector_check_single(const Selector *selector, GError **error);

/* "25% of those with role=checkout, per zone" */
char *selector_describe(const Selector *selector);

/* Returns Host, in the roster's order. The same seed and census give the same hosts, and a larger
 * quota gives those and more. `wave`, unless NULL, narrows the choice: a share of it counts of all
 * that match, and is at least one. A quota rounds down, and passes over hosts that the census
 * objects to.
 *
 * Fails with ERROR_REFUSED for an unknown name or label, if there would be no host, or too few, and
 * if one that cannot be passed over is unfit. A NULL `census->statuses` makes every host fit. */
GPtrArray *selector_choose(const Selector *selector, const Quota *wave, const Census *census,
                           int64_t seed, GError **error);

/* The hosts at the far end of a fault on `struck`, fit or not. `others`, a quota and a `group`
 * choose among those that are not struck. */
GPtrArray *selector_choose_peers(const Selector *selector, const GPtrArray *struck,
                                 const Roster *roster, int64_t seed, GError **error);
