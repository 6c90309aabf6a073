/* A call goes to the request with its fingerprint, if requests have their own. Otherwise it is the
 * first attempt of a request that has none, or a retry of the only one that waits. Among several,
 * it goes to the one that has waited as long as others did at that attempt. */
#include "controller/patterns/chains.h"

#include <math.h>

/* How long after its answer a request may cause a first call, and a retry. */
#define LONGEST_QUEUE SECOND
#define LONGEST_WAIT MINUTE

/* How far a wait may be from the first at that attempt. */
#define WAIT_SLACK (12 * MILLISECOND)
#define WAIT_SLACK_SHARE 0.03

/* How many times that, for a call that nothing else explains. */
#define LOOSE 3

/* Bounds the work for each call, and so the guesses that can be made. */
#define MOST_WAITING 2000
#define MOST_LEVELS 12

#define LEAST_SOUND 0.85

/* Of background calls for each request, the most that may pass for its attempts. */
#define MOST_BLUR 0.1

/* The first retry at each of the first three attempts is tried both ways. */
#define SORTINGS 8

typedef struct {
    const Background *background;
    Stretch calls;
    Chains *chains;
    GHashTable *named; /* Chain, by fingerprint */
    unsigned fresh;    /* the first chain that could yet get its first attempt */
    GQueue waiting;    /* Chain: those that may get another, oldest first */
    Duration waits[MOST_LEVELS];
    unsigned levels;
    unsigned swaps; /* a bit for each level whose first retry was taken for a first attempt */
    Chain *newest;  /* the last to get its first attempt */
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

/* Whether it was answered so soon after the call that this was its last. */
static bool request_ends_with(const Episode *request, const Episode *call)
{
    return request->end - call->end <= (request->end - request->start) / 20;
}

/* Where the status cannot be read, an answer may have been an error. */
static bool call_succeeded(const Episode *call)
{
    return call->ending == ENDING_OK && call->status;
}

static Chain *sorter_take_fresh(Sorter *sorter, const Episode *call)
{
    GArray *all = sorter->chains->all;
    bool named = sorter->background->unique && call->marks;
    Duration grace = sorter->background->driven ? (named ? LONGEST_QUEUE : 0)
                                                : (named ? LONGEST_WAIT : LONGEST_QUEUE);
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
        bool answered = last && sorter->background->driven && chain->request->ending == ENDING_OK &&
                        last->ending == ENDING_OK;
        next = link->next;
        if (!last || sorter->waiting.length > MOST_WAITING ||
            (!waits &&
             (call_succeeded(last) || answered || call->start - LONGEST_WAIT > last->end)))
            g_queue_delete_link(&sorter->waiting, link);
        else if (waits && open++ == 0)
            *only = chain;
    }
    return open;
}

/* Among those whose request waits, or else has ended: the one whose next attempt is due nearest to
 * the call, which may be so many times the slack early or late. */
static Chain *sorter_find_due(const Sorter *sorter, const Episode *call, bool open, double early,
                              double late)
{
    Chain *nearest = NULL;
    double least = INFINITY;
    for (const GList *link = sorter->waiting.head; link; link = link->next) {
        Chain *chain = link->data;
        unsigned level = chain->attempts->len - 1;
        const Episode *last = chain_last(chain);
        if (!last || level >= sorter->levels || last->end > call->start || call_succeeded(last) ||
            (chain->request->end > call->start) != open)
            continue;
        double miss = (double)(call->start - last->end - sorter->waits[level]);
        double slack = WAIT_SLACK + WAIT_SLACK_SHARE * (double)sorter->waits[level];
        if (miss >= -early * slack && miss <= late * slack && fabs(miss) < least) {
            least = fabs(miss);
            nearest = chain;
        }
    }
    return nearest;
}

/* The chain, if any, that is the first at its attempt and whose request this call must have ended.
 */
static Chain *sorter_find_closed(const Sorter *sorter, const Episode *call)
{
    Instant next = call + 1 < sorter->calls.end ? call[1].start : NEVER;
    for (const GList *link = sorter->waiting.head; link; link = link->next) {
        Chain *chain = link->data;
        const Episode *request = chain->request, *last = chain_last(chain);
        if (last && chain->attempts->len == sorter->levels + 1 && request->end > call->end &&
            request->end <= next && request->ending != ENDING_GIVEN_UP && !call_succeeded(last) &&
            request_ends_with(request, call) && !request_ends_with(request, last))
            return chain;
    }
    return NULL;
}

/* A retry that is due goes before a request that has yet to call: if that is wrong, the two calls
 * are so close that it does not matter. */
static Chain *sorter_take_due(Sorter *sorter, const Episode *call)
{
    Chain *only = NULL;
    unsigned open = sorter_count_waiting(sorter, call, &only);
    Chain *chain = sorter_find_closed(sorter, call);
    chain = chain ? chain : sorter_find_due(sorter, call, true, 0.15, 0.5);
    sorter->chains->guessed += chain && open > 1;
    return chain;
}

/* A wait that is like no other is the first of the next attempt, and the oldest chain is there. */
static Chain *sorter_guess(const Sorter *sorter, const Episode *call, bool open)
{
    Chain *due = sorter_find_due(sorter, call, open, 0.5, open ? LOOSE : 1);
    for (const GList *link = sorter->waiting.head; link && !due; link = link->next) {
        Chain *chain = link->data;
        if (request_waits(chain->request, call) == open && chain_last(chain)->end <= call->start &&
            chain->attempts->len == sorter->levels + 1 && sorter->levels < MOST_LEVELS &&
            !(open && request_ends_with(chain->request, chain_last(chain))))
            return chain;
    }
    return due ? due : sorter_find_due(sorter, call, open, open ? LOOSE : 1, 0);
}

static Chain *sorter_place_retry(Sorter *sorter, const Episode *call)
{
    Chain *only = NULL;
    unsigned open = sorter_count_waiting(sorter, call, &only);
    if (open == 1)
        return only;
    bool suspect = sorter->background->driven && background_suspects(sorter->background, call);
    if (open == 0 && suspect)
        return NULL;
    Chain *chain = open ? sorter_guess(sorter, call, true) : NULL;
    chain = chain || suspect ? chain : sorter_guess(sorter, call, false);
    sorter->chains->guessed += chain && sorter->waiting.length > 1;
    sorter->chains->strays += !chain;
    return chain;
}

/* Returns the call that is the retry. */
static const Episode *sorter_learn_wait(Sorter *sorter, const Episode *last, const Episode *call)
{
    const Chain *newest = sorter->newest;
    if ((sorter->swaps & (1U << sorter->levels)) && newest && newest->attempts->len == 1 &&
        chain_last(newest)->start > last->start) {
        const Episode *earlier = chain_last(newest);
        newest->attempts->pdata[0] = (void *)call;
        sorter->chains->guessed++;
        call = earlier;
    }
    sorter->waits[sorter->levels++] = call->start - MIN(last->end, call->start);
    return call;
}

static void sorter_place(Sorter *sorter, const Episode *call)
{
    void *name = sorter->background->unique ? GUINT_TO_POINTER(call->marks) : NULL;
    Chain *chain = name ? g_hash_table_lookup(sorter->named, name) : NULL;
    chain = chain || name ? chain : sorter_take_due(sorter, call);
    chain = chain ? chain : sorter_take_fresh(sorter, call);
    chain = chain ? chain : sorter_place_retry(sorter, call);
    if (!chain)
        return;
    const Episode *last = chain_last(chain);
    if (last && !call_succeeded(last) && chain->attempts->len == sorter->levels + 1 &&
        sorter->levels < MOST_LEVELS)
        call = sorter_learn_wait(sorter, last, call);
    sorter->newest = last ? sorter->newest : chain;
    sorter->chains->retries += last != NULL;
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

/* A stray call is easily put with a request that has ended, so a few guesses prove nothing. */
static bool chains_are_late(const Chains *chains, const Background *background)
{
    unsigned retried = 0, late = 0;
    ARRAY_FOREACH (const Chain, chain, chains->all) {
        retried += chain->attempts->len > 1;
        late += chain->attempts->len > 1 && !request_waits(chain->request, chain_last(chain));
    }
    return late > 0 && (chains->guessed == 0 || background->unique || late * 2 > retried);
}

/* Requests that failed to the end made as many attempts as one another, and none made more. */
static bool chains_are_even(const Chains *chains)
{
    g_autoptr(GArray) counts = numbers_new();
    ARRAY_FOREACH (const Chain, chain, chains->all)
        if (chain_last(chain) && episode_failed(chain_last(chain)) &&
            chain->request->end != NEVER && !chains->late)
            numbers_add(counts, chain->attempts->len);
    double usual = numbers_quantile(counts, 0.5);
    unsigned odd = 0;
    ARRAY_FOREACH (const double, count, counts)
        odd += *count < usual;
    ARRAY_FOREACH (const Chain, chain, chains->all)
        odd += chain->attempts->len > usual;
    return odd <= (1 - LEAST_SOUND) * counts->len;
}

/* Whether background calls that look like attempts fall into many requests. */
static bool chains_are_blurred(const Chains *chains, const Background *background)
{
    double exposed = 0;
    unsigned count = 0;
    ARRAY_FOREACH (const Chain, chain, chains->all) {
        if (chain->attempts->len < 2 || chain->request->end == NEVER ||
            !background_suspects(background, chain->attempts->pdata[0]))
            continue;
        exposed += (double)(chain->request->end - chain->request->start) / SECOND;
        count++;
    }
    return exposed * background->rate > MOST_BLUR * count;
}

/* A request that is answered at all is answered soon after its last attempt. */
static bool chains_are_sound(const Chains *chains)
{
    unsigned answered = 0, fitting = 0;
    ARRAY_FOREACH (const Chain, chain, chains->all) {
        const Episode *last = chain_last(chain), *request = chain->request;
        if (!last || request->ending == ENDING_PENDING || request->ending == ENDING_GIVEN_UP ||
            (chain->attempts->len == 1 && !episode_failed(last)))
            continue;
        answered++;
        fitting += chains->late || llabs(request->end - MIN(last->end, request->end + MINUTE)) <=
                                       4 * WAIT_SLACK + (request->end - request->start) / 20;
    }
    return chains->strays <= (1 - LEAST_SOUND) * chains->retries &&
           (chains->guessed == 0 || (fitting >= LEAST_SOUND * answered && chains_are_even(chains)));
}

static Chains *chains_sort(const Background *background, Stretch requests, Stretch calls,
                           unsigned swaps)
{
    Chains *chains = g_new0(Chains, 1);
    chains->all = g_array_new(false, false, sizeof(Chain));
    g_array_set_clear_func(chains->all, chain_clear);

    STRETCH_FOREACH (request, requests)
        g_array_append_vals(chains->all, &(Chain){request, g_ptr_array_new(), false}, 1);

    g_autoptr(GHashTable) named = g_hash_table_new(NULL, NULL);
    Sorter sorter = {background, calls, chains, named, .swaps = swaps};
    STRETCH_FOREACH (call, calls)
        if (!background_knows(background, call))
            sorter_place(&sorter, call);
    g_queue_clear(&sorter.waiting);
    chains->late = chains_are_late(chains, background);
    chains->sound = chains_are_sound(chains) && !chains_are_blurred(chains, background);
    chains_mark_sure(chains, background);
    return chains;
}

/* The last moment, if it is not long before `from`, at which no request was under way. */
static Instant load_find_lull(const Track *load, Instant from)
{
    Stretch recent = track_stretch(load, from - LONGEST_QUEUE, from);
    Instant lull = from, busy = 0;
    STRETCH_FOREACH (request, recent) {
        lull = request > recent.begin && request->start > busy ? request->start : lull;
        busy = MAX(busy, request->end);
    }
    return busy < from - CLOCK_SLACK ? from : lull;
}

Chains *chains_new(const Background *background, const Track *load, Instant from, Instant until)
{
    from = load_find_lull(load, from);
    Stretch requests = track_stretch(load, from, until),
            calls = track_stretch(background->calls, from, until);
    for (unsigned swaps = 0;; swaps++) {
        Chains *chains = chains_sort(background, requests, calls, swaps);
        if (chains->sound || swaps + 1 == SORTINGS)
            return chains;
        chains_free(chains);
    }
}
