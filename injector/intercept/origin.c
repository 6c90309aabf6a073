#include "injector/intercept/origin.h"

#include "injector/calls/feed.h"

#define SWEEP_INTERVAL (10 * MILLISECOND)

/* For what was steered by a rule that has changed since. */
#define UNCLAIMED_DRAIN (5 * SECOND)

static bool origin_adopt(Origin *origin, Tamper *tamper)
{
    if (!tamper->started || g_ptr_array_find(origin->tampers, tamper, NULL) ||
        !rule_hears(origin->interceptor->network, tamper->slot, &origin->arrival, false))
        return false;
    g_ptr_array_add(origin->tampers, tamper_ref(tamper));
    tamper->origins++;
    if (origin->arrival.inquiry.ends.protocol == IPPROTO_TCP)
        tamper_tally(tamper, TALLY_CONNECTIONS);
    return true;
}

static void tamper_let_go(void *tamper)
{
    ((Tamper *)tamper)->origins--;
    tamper_unref(tamper);
}

/* Faults that have stopped wait for it only if no other still wants it. */
static void origin_review(Origin *origin)
{
    bool wanted = false;
    Duration drain = origin->tampers->len ? 0 : UNCLAIMED_DRAIN;
    PTR_ARRAY_FOREACH (const Tamper, tamper, origin->tampers) {
        wanted |= !tamper->dismissed;
        drain = MAX(drain, tamper->settings->drain);
    }
    if (!wanted)
        origin_drain(origin, clock_now() + drain);
    for (unsigned index = origin->tampers->len; wanted && index-- > 0;)
        if (((const Tamper *)origin->tampers->pdata[index])->dismissed)
            g_ptr_array_remove_index(origin->tampers, index);
}

/* The socket is in use now, so it is judged as a new one is: by its process. */
void origin_enter(Origin *origin, const OriginMethods *methods, Interceptor *interceptor,
                  Outpost *outpost, const struct arrival *arrival)
{
    *origin = (Origin){methods,
                       interceptor,
                       outpost_ref(outpost),
                       *arrival,
                       g_ptr_array_new_with_free_func(tamper_let_go),
                       .deadline = NEVER,
                       .link.data = origin};
    if (arrival->owner.born && !arrival->owner.inodes[0])
        origin->arrival.owner.born = UINT32_MAX;
    g_queue_push_tail_link(&interceptor->origins, &origin->link);
    shared_store(interceptor->network->shared->doors_shut,
                 interceptor->origins.length >= interceptor->room);
    PTR_ARRAY_FOREACH (Tamper, tamper, interceptor->tampers)
        origin_adopt(origin, tamper);
    origin_review(origin);
}

void origin_leave(Origin *origin)
{
    Interceptor *interceptor = origin->interceptor;
    g_queue_unlink(&interceptor->origins, &origin->link);
    shared_store(interceptor->network->shared->doors_shut,
                 interceptor->origins.length >= interceptor->room);
    g_ptr_array_unref(origin->tampers);
    outpost_unref(origin->outpost);
}

void origin_drain(Origin *origin, Instant deadline)
{
    origin->deadline = MIN(origin->deadline, deadline);
    if (origin->draining)
        return;
    origin->draining = true;
    if (!evtimer_pending(origin->interceptor->sweep, NULL))
        timer_set(origin->interceptor->sweep, 0);
    if (origin->methods->drain)
        origin->methods->drain(origin);
}

void origin_tally(const Origin *origin, Tally tally)
{
    PTR_ARRAY_FOREACH (Tamper, tamper, origin->tampers)
        tamper_tally(tamper, tally);
}

void origin_tell(const Origin *origin, struct sighting sighting)
{
    sighting.socket = origin->arrival.owner.detour.dice;
    if (!origin->arrival.inquiry.door && sighting.socket)
        feeds_tell(origin->interceptor->network, sighting);
}

struct owner origin_deputy(const Origin *origin, enum role role)
{
    struct owner owner = origin->arrival.owner;
    owner.detour.role = role;
    return owner;
}

/* What another fault let pass unseen, or past its handshake, is like a pooled connection. */
void origins_introduce(Interceptor *interceptor, Tamper *tamper)
{
    for (GList *link = interceptor->origins.head; link; link = link->next) {
        Origin *origin = link->data;
        if (origin->deadline == NEVER && origin_adopt(origin, tamper) &&
            (tamper->methods->subject == SUBJECT_TLS || origin->methods->is_opaque(origin)))
            origin_drain(origin, NEVER);
    }
}

void origins_dismiss(Interceptor *interceptor, Tamper *tamper)
{
    for (GList *link = interceptor->origins.head; link; link = link->next)
        if (g_ptr_array_find(((Origin *)link->data)->tampers, tamper, NULL))
            origin_review(link->data);
}

void origins_sweep(G_GNUC_UNUSED evutil_socket_t fd, G_GNUC_UNUSED short what, void *context)
{
    Interceptor *interceptor = context;
    Instant now = clock_now();
    bool waits = false;
    for (GList *link = interceptor->origins.head, *next = NULL; link; link = next) {
        Origin *origin = link->data;
        next = link->next;
        if (!origin->draining)
            continue;
        bool spent = origin->methods->is_spent(origin, now);
        if (spent || now >= origin->deadline)
            origin->methods->close(origin, !spent);
        else
            waits = true;
    }
    if (waits)
        timer_set(interceptor->sweep, now + SWEEP_INTERVAL);
}
