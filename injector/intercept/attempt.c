#include "injector/intercept/attempt.h"

#include "common/calls.h"

typedef struct {
    Blow blow;
    Tamper *tamper;
    bool dealt, spent;
} Aimed;

static void aimed_clear(void *aimed)
{
    tamper_unref(((Aimed *)aimed)->tamper);
}

static uint32_t fingerprint_extend(uint32_t hash, Slice bytes)
{
    for (size_t index = 0; index < MIN(bytes.length, FINGERPRINT_BYTES); index++)
        hash = fingerprint_add(hash, (uint8_t)bytes.text[index]);
    return hash;
}

static void attempt_tell_start(Attempt *attempt, const Call *call)
{
    uint32_t method = fingerprint_add(fingerprint_extend(FINGERPRINT_START, call->method), ' ');
    attempt->observed = true;
    origin_tell(attempt->origin,
                (struct sighting){.kind = SIGHTING_ATTEMPTED,
                                  .fingerprint = fingerprint_extend(method, call->path),
                                  .attempt.id = (uintptr_t)attempt});
}

static void attempt_tell_end(Attempt *attempt, CallEnding ending)
{
    if (!attempt->observed)
        return;
    attempt->observed = false;
    origin_tell(attempt->origin,
                (struct sighting){.kind = SIGHTING_CONCLUDED,
                                  .status = ending == CALL_ANSWERED ? (uint16_t)attempt->status : 0,
                                  .attempt = {(uintptr_t)attempt, ending}});
}

void attempt_note_answer(Attempt *attempt)
{
    attempt_tell_end(attempt, CALL_ANSWERED);
}

void attempt_begin(Attempt *attempt, Origin *origin, const Call *call, event_callback_fn wake,
                   void *context)
{
    *attempt = (Attempt){origin, clock_now(), .wake = wake, .context = context};
    if (call->subject == SUBJECT_HTTP || call->subject == SUBJECT_GRPC)
        attempt_tell_start(attempt, call);
    PTR_ARRAY_FOREACH (Tamper, tamper, origin->tampers) {
        Aimed aimed = {0};
        if (!tamper_judge(tamper, call, attempt->start, &aimed.blow))
            continue;
        if (!attempt->blows) {
            attempt->blows = g_array_sized_new(false, false, sizeof(Aimed), 1);
            g_array_set_clear_func(attempt->blows, aimed_clear);
        }
        aimed.tamper = tamper_ref(tamper);
        g_array_append_val(attempt->blows, aimed);
    }
}

static Aimed *attempt_find(const Attempt *attempt, BlowKind kind)
{
    ARRAY_FOREACH (Aimed, aimed, attempt->blows)
        if (aimed->blow.kind == kind && clock_now() < aimed->tamper->until)
            return aimed;
    return NULL;
}

static void aimed_deal(Aimed *aimed)
{
    if (!aimed->dealt)
        tamper_tally(aimed->tamper, TALLY_AFFECTED);
    aimed->dealt = true;
}

Tamper *attempt_striker(const Attempt *attempt, BlowKind kind)
{
    const Aimed *aimed = attempt_find(attempt, kind);
    return aimed ? aimed->tamper : NULL;
}

const Blow *attempt_strike(Attempt *attempt, BlowKind kind)
{
    Aimed *aimed = attempt_find(attempt, kind);
    if (!aimed)
        return NULL;
    aimed_deal(aimed);
    return &aimed->blow;
}

static void attempt_release(Attempt *attempt)
{
    if (!attempt->timer)
        return;
    g_clear_pointer(&attempt->timer, event_free);
    g_queue_unlink(&attempt->origin->interceptor->held, &attempt->link);
}

static void attempt_wait(Attempt *attempt, Instant since, Instant until)
{
    Interceptor *interceptor = attempt->origin->interceptor;
    if (!attempt->timer) {
        attempt->timer = evtimer_new(interceptor->loop, attempt->wake, attempt->context);
        attempt->held_since = since;
        attempt->link = (GList){.data = attempt};
        g_queue_push_tail_link(&interceptor->held, &attempt->link);
    }
    timer_set(attempt->timer, until);
}

bool attempt_holds(Attempt *attempt, BlowKind kind)
{
    if (!attempt->blows)
        return false;
    Instant now = clock_now(), since = attempt->timer ? attempt->held_since : now, until = since;
    bool pending = false;
    ARRAY_FOREACH (Aimed, aimed, attempt->blows) {
        if (aimed->blow.kind != kind || aimed->spent)
            continue;
        pending = true;
        aimed->spent = now >= aimed->tamper->until;
        if (!aimed->spent) {
            aimed_deal(aimed);
            until += MIN(aimed->blow.delay, NEVER - until);
        }
    }
    if (!pending)
        return false;
    if (now < until) {
        attempt_wait(attempt, since, until);
        return true;
    }
    ARRAY_FOREACH (Aimed, aimed, attempt->blows)
        aimed->spent |= aimed->blow.kind == kind;
    attempt_release(attempt);
    return false;
}

void attempt_report(Attempt *attempt, Outcome outcome)
{
    if (!attempt->origin || attempt->reported)
        return;
    attempt->reported = true;
    attempt_tell_end(attempt, outcome == OUTCOME_ANSWERED         ? CALL_ANSWERED
                              : outcome == OUTCOME_CLIENT_GAVE_UP ? CALL_ABANDONED
                                                                  : CALL_BROKEN);
    AttemptReport report = {attempt->start, clock_now(), outcome, attempt->status};
    PTR_ARRAY_FOREACH (Tamper, tamper, attempt->origin->tampers)
        tamper_note_attempt(tamper, &report);
}

void attempt_clear(Attempt *attempt)
{
    attempt_tell_end(attempt, CALL_BROKEN);
    attempt_release(attempt);
    g_clear_pointer(&attempt->blows, g_array_unref);
}

void attempts_wake(Interceptor *interceptor)
{
    for (GList *link = interceptor->held.head; link; link = link->next)
        event_active(((Attempt *)link->data)->timer, EV_TIMEOUT, 0);
}
