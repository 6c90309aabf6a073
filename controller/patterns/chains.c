/* A call goes to the request with its fingerprint, if requests have their own. Otherwise it is the
 * first attempt of a request that has none, or a retry of the only one that waits. Among several,
 * it goes to the one that has waited as long as others did at that attempt. */
#include "controller/patterns/chains.h"

/* How long after its answer a request may cause a first call, and a retry. */
#define LONGEST_QUEUE SECOND
#define LONGEST_WAIT MINUTE

/* How far a wait may be from the first at that attempt. */
#define WAIT_SLACK (12 * MILLISECOND)
#define WAIT_SLACK_SHARE 0.03

/* Bounds the work for each call, and so the guesses that can be made. */
#define MOST_WAITING 2000
#define MOST_LEVELS 12

#define LEAST_SOUND 0.85

typedef struct {
    const Background *background;
    Chains *chains;
    GHashTable *named; /* Chain, by fingerprint */
    unsigned fresh;    /* the first chain that could yet get its first attempt */
    GQueue waiting;    /* Chain: those that may get another, oldest first */
    Duration waits[MOST_LEVELS];
    unsigned levels;
} Sorter;

static void chain_clear(void *chain)
{
    g_ptr_array_unref(((Chain *)chain)->attempts);
}

void chains_free(Chains *chains)
{
    g_array_unref(chains->all);
    g_free(chains);
}

static bool request_waits(const Episode *request, const Episode *call)
{
    return request->end >= call->start - CLOCK_SLACK;
}

/* Where the status cannot be read, an answer may have been an error. */
static bool call_succeeded(const Episode *call)
{
    return call->ending == ENDING_OK && call->status;
}

static Chain *sorter_take_fresh(Sorter *sorter, const Episode *call)
{
    GArray *all = sorter->chains->all;
    Duration grace = sorter->background->driven ? 0 : LONGEST_QUEUE;
    for (; sorter->fresh < all->len; sorter->fresh++) {
        Chain *chain = &g_array_index(all, Chain, sorter->fresh);
        if (chain->request->start > call->start)
            return NULL;
        if (chain->request->end >= call->start - CLOCK_SLACK - grace) {
            sorter->fresh++;
            g_queue_push_tail(&sorter->waiting, chain);
            return chain;
        }
    }
    return NULL;
}

/* Drops those that are done. `*only` is the one whose request still waits, if there is just one. */
static unsigned sorter_count_waiting(Sorter *sorter, const Episode *call, Chain **only)
{
    unsigned open = 0;
    for (GList *link = sorter->waiting.head, *next = NULL; link; link = next) {
        Chain *chain = link->data;
        const Episode *last = chain_last(chain);
        bool waits = request_waits(chain->request, call);
        bool answered = sorter->background->driven && chain->request->ending == ENDING_OK &&
                        last->ending == ENDING_OK;
        next = link->next;
        if (sorter->waiting.length > MOST_WAITING ||
            (!waits &&
             (call_succeeded(last) || answered || call->start - LONGEST_WAIT > last->end)))
            g_queue_delete_link(&sorter->waiting, link);
        else if (waits && open++ == 0)
            *only = chain;
    }
    return open;
}

/* A wait that is like no other is the first of the next attempt, and the oldest chain is there. */
static Chain *sorter_guess(Sorter *sorter, const Episode *call, bool open)
{
    Chain *pioneer = NULL;
    for (const GList *link = sorter->waiting.head; link; link = link->next) {
        Chain *chain = link->data;
        unsigned level = chain->attempts->len - 1;
        if (request_waits(chain->request, call) != open || chain_last(chain)->end > call->start)
            continue;
        Duration wait = call->start - chain_last(chain)->end;
        if (level < sorter->levels && (double)llabs(wait - sorter->waits[level]) <=
                                          WAIT_SLACK + WAIT_SLACK_SHARE * (double)wait)
            return chain;
        if (!pioneer && level == sorter->levels && level < MOST_LEVELS)
            pioneer = chain;
    }
    return pioneer;
}

static Chain *sorter_place_retry(Sorter *sorter, const Episode *call)
{
    Chain *only = NULL;
    unsigned open = sorter_count_waiting(sorter, call, &only);
    if (open == 1)
        return only;
    if (open == 0 && sorter->background->driven && background_suspects(sorter->background, call))
        return NULL;
    Chain *chain = open ? sorter_guess(sorter, call, true) : NULL;
    chain = chain ? chain : sorter_guess(sorter, call, false);
    sorter->chains->guessed += chain && sorter->waiting.length > 1;
    sorter->chains->strays += !chain;
    return chain;
}

static void sorter_place(Sorter *sorter, const Episode *call)
{
    void *name = sorter->background->unique ? GUINT_TO_POINTER(call->marks) : NULL;
    Chain *chain = name ? g_hash_table_lookup(sorter->named, name) : NULL;
    chain = chain ? chain : sorter_take_fresh(sorter, call);
    chain = chain ? chain : sorter_place_retry(sorter, call);
    if (!chain)
        return;
    const Episode *last = chain_last(chain);
    if (last && chain->attempts->len == sorter->levels + 1 && sorter->levels < MOST_LEVELS)
        sorter->waits[sorter->levels++] = call->start - MIN(last->end, call->start);
    sorter->chains->retries += last != NULL;
    sorter->chains->late |= last && !request_waits(chain->request, call);
    g_ptr_array_add(chain->attempts, (void *)call);
    if (name)
        g_hash_table_insert(sorter->named, name, chain);
}

static void chains_mark_sure(Chains *chains, const Background *background)
{
    Instant busy = 0;
    for (unsigned index = 0; index < chains->all->len; index++) {
        Chain *chain = &g_array_index(chains->all, Chain, index);
        const Episode *request = chain->request;
        bool alone =
            !chains->late && background->driven && request->start > busy &&
            (index + 1 == chains->all->len || request->end < chain[1].request->start - CLOCK_SLACK);
        busy = MAX(busy, MIN(request->end, NEVER - CLOCK_SLACK) + CLOCK_SLACK);
        chain->sure = true;
        PTR_ARRAY_FOREACH (const Episode, attempt, chain->attempts) {
            const Episode *first = chain->attempts->pdata[0];
            bool named = background->unique && attempt->marks && attempt->marks == first->marks;
            chain->sure &= named || (alone && !background_suspects(background, attempt));
        }
    }
}

Chains *chains_new(const Background *background, const Track *load, Instant from, Instant until)
{
    Chains *chains = g_new0(Chains, 1);
    chains->all = g_array_new(false, false, sizeof(Chain));
    g_array_set_clear_func(chains->all, chain_clear);
    Stretch requests = track_stretch(load, from, until),
            calls = track_stretch(background->calls, from, until);
    STRETCH_FOREACH (request, requests)
        g_array_append_vals(chains->all, &(Chain){request, g_ptr_array_new(), false}, 1);

    g_autoptr(GHashTable) named = g_hash_table_new(NULL, NULL);
    Sorter sorter = {background, chains, named, .levels = 0};
    STRETCH_FOREACH (call, calls)
        if (!background_knows(background, call))
            sorter_place(&sorter, call);
    g_queue_clear(&sorter.waiting);
    chains_mark_sure(chains, background);
    return chains;
}

/* A request that is answered at all is answered soon after its last attempt. */
bool chains_are_sound(const Chains *chains)
{
    unsigned retried = 0, fitting = 0;
    ARRAY_FOREACH (const Chain, chain, chains->all) {
        const Episode *last = chain_last(chain), *request = chain->request;
        if (!last || request->ending == ENDING_PENDING || request->ending == ENDING_GIVEN_UP)
            continue;
        retried++;
        fitting += chains->late || request->end - last->end <=
                                       4 * WAIT_SLACK + (request->end - request->start) / 20;
    }
    return chains->strays <= (1 - LEAST_SOUND) * chains->retries &&
           (chains->guessed == 0 || fitting >= LEAST_SOUND * retried);
}
