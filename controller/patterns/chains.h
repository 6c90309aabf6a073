/* Tells which calls are attempts for which request. */
#pragma once

#include "controller/patterns/background.h"

typedef struct {
    const Episode *request;
    GPtrArray *attempts; /* const Episode, by start */
    bool sure;           /* none of them could be another request's, or background */
} Chain;

typedef struct {
    GArray *all; /* Chain, by the request's start */
    unsigned retries;
    unsigned guessed; /* of those: given to one of several requests, by its wait alone */
    unsigned strays;  /* calls that fit no request */
    bool late;        /* they come after their request has ended */
    bool sound;       /* the guesses agree with one another, and with when the requests ended */
} Chains;

/* For the requests and calls that start between the two. */
Chains *chains_new(const Background *background, const Track *load, Instant from, Instant until);
void chains_free(Chains *chains);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Chains, chains_free)

static inline const Episode *chain_last(const Chain *chain)
{
    return chain->attempts->len ? chain->attempts->pdata[chain->attempts->len - 1] : NULL;
}
