#include "injector/calls/dialogues.h"

#include "injector/calls/secrecy.h"

/* How long a new connection may stay unused and still be part of its first call, and how long a
 * doubtful answer waits for a better one. */
#define GRACE (200 * MILLISECOND)

/* An HTTP/1 client that says nothing for this long has connected ahead of need. */
#define PROMPTNESS (20 * MILLISECOND)

typedef enum {
    TURN_IDLE, /* no call is open */
    TURN_DIALLING,
    TURN_READY, /* connected, and nothing is asked yet */
    TURN_GREETING,
    TURN_ASKING,
    TURN_DOUBTING, /* answered, or sent a ticket */
} Turn;

typedef struct {
    json_int_t id;
    uint32_t fingerprint;
    uint32_t contact, weight;
    Instant begun;
} OpenCall;

/* One connection. */
typedef struct {
    uint64_t socket;
    uint32_t contact, weight; /* of its last sighting */
    Turn turn;
    Instant since; /* when it took that turn */
    OpenCall call;
    Secrecy secrecy;
    bool plain;           /* HTTP/1, of which the interceptor can tell nothing more */
    bool opened;          /* the interceptor reports its calls */
    GList link;           /* in `waiting`, while it is ready or doubting */
    GHashTable *attempts; /* OpenCall, by the interceptor's id; NULL until there is one */
} Dialogue;

struct Dialogues {
    Instant origin;
    json_int_t last_id;
    GHashTable *sockets; /* Dialogue */
    GQueue waiting;
    json_t *events;
    uint64_t overlaps;
    CallListener listener;
    void *context;
};

static void dialogue_free(void *data)
{
    Dialogue *dialogue = data;
    g_clear_pointer(&dialogue->attempts, g_hash_table_unref);
    g_free(dialogue);
}

Dialogues *dialogues_new(Instant origin)
{
    Dialogues *dialogues = g_new(Dialogues, 1);
    *dialogues = (Dialogues){
        origin, .sockets = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, dialogue_free),
        .events = json_array()};
    return dialogues;
}

Dialogues *dialogues_new_heard(CallListener listener, void *context)
{
    Dialogues *dialogues = dialogues_new(0);
    dialogues->listener = listener;
    dialogues->context = context;
    return dialogues;
}

void dialogues_free(Dialogues *dialogues)
{
    g_hash_table_unref(dialogues->sockets);
    json_decref(dialogues->events);
    g_free(dialogues);
}

static json_int_t dialogues_time(const Dialogues *dialogues, Instant at)
{
    return MAX(0, at - dialogues->origin) / MICROSECOND;
}

static OpenCall call_begin(Dialogues *dialogues, const Dialogue *dialogue, Instant at)
{
    if (dialogues->listener)
        return (OpenCall){.contact = dialogue->contact, .weight = dialogue->weight, .begun = at};
    json_array_append_new(dialogues->events,
                          json_pack("[II]", ++dialogues->last_id, dialogues_time(dialogues, at)));
    return (OpenCall){.id = dialogues->last_id};
}

static void call_end(Dialogues *dialogues, const OpenCall *call, Instant at, CallEnding ending,
                     int status)
{
    if (dialogues->listener) {
        dialogues->listener(dialogues->context, &(CallSample){call->contact, call->weight,
                                                              at - call->begun, ending, status});
        return;
    }
    json_array_append_new(dialogues->events,
                          json_pack("[IIiiI]", call->id, dialogues_time(dialogues, at), ending,
                                    status, (json_int_t)call->fingerprint));
}

static void dialogue_turn(Dialogues *dialogues, Dialogue *dialogue, Turn turn, Instant at)
{
    if (dialogue->turn == TURN_IDLE && turn != TURN_IDLE)
        dialogue->call = call_begin(dialogues, dialogue, at);
    if (dialogue->link.data)
        g_queue_unlink(&dialogues->waiting, &dialogue->link);
    dialogue->link.data = turn == TURN_READY || turn == TURN_DOUBTING ? dialogue : NULL;
    if (dialogue->link.data)
        g_queue_push_tail_link(&dialogues->waiting, &dialogue->link);
    dialogue->turn = turn;
    dialogue->since = at;
}

static void dialogue_end(Dialogues *dialogues, Dialogue *dialogue, Instant at, CallEnding ending,
                         int status)
{
    if (dialogue->turn != TURN_IDLE)
        call_end(dialogues, &dialogue->call, at, ending, status);
    dialogue_turn(dialogues, dialogue, TURN_IDLE, at);
}

/* Ends the call of one that is waiting, as nothing more has come. */
static void dialogue_settle(Dialogues *dialogues, Dialogue *dialogue)
{
    if (dialogue->link.data)
        dialogue_end(dialogues, dialogue, dialogue->since,
                     dialogue->turn == TURN_READY ? CALL_EMPTY : CALL_ANSWERED, 0);
}

static void dialogues_settle(Dialogues *dialogues, Instant now)
{
    for (Dialogue *first = NULL;
         (first = g_queue_peek_head(&dialogues->waiting)) && now - first->since >= GRACE;)
        dialogue_settle(dialogues, first);
}

static void dialogue_end_attempts(Dialogues *dialogues, Dialogue *dialogue, Instant at,
                                  CallEnding ending)
{
    if (!dialogue->attempts)
        return;
    GHashTableIter each;
    g_hash_table_iter_init(&each, dialogue->attempts);
    for (void *call; g_hash_table_iter_next(&each, NULL, &call); g_hash_table_iter_remove(&each))
        call_end(dialogues, call, at, ending, 0);
}

static void dialogue_send(Dialogues *dialogues, Dialogue *dialogue, const struct sighting *sighting)
{
    Instant at = (Instant)sighting->at;
    bool asks = !(sighting->flags & SIGHTING_TLS) || secrecy_send(&dialogue->secrecy, sighting);
    if (dialogue->opened)
        return;
    dialogue->plain = sighting->flags & SIGHTING_HTTP1;
    if (dialogue->plain && dialogue->turn == TURN_READY && at - dialogue->since > PROMPTNESS)
        dialogue_end(dialogues, dialogue, dialogue->since, CALL_AHEAD, 0);
    if (dialogue->turn == TURN_DOUBTING && asks)
        dialogue_settle(dialogues, dialogue);
    if (asks)
        dialogue_turn(dialogues, dialogue, TURN_ASKING, at);
    else if (dialogue->secrecy.stage == SECRECY_HELLO)
        dialogue_turn(dialogues, dialogue, TURN_GREETING, at);
    else if (dialogue->turn == TURN_GREETING)
        dialogue_turn(dialogues, dialogue, TURN_READY, at);
    if (asks && !dialogue->call.fingerprint)
        dialogue->call.fingerprint = sighting->fingerprint;
}

static void dialogue_receive(Dialogues *dialogues, Dialogue *dialogue,
                             const struct sighting *sighting)
{
    Instant at = (Instant)sighting->at;
    Reply reply = sighting->flags & SIGHTING_TLS ? secrecy_receive(&dialogue->secrecy, sighting)
                                                 : REPLY_ANSWER;
    if (dialogue->turn == TURN_GREETING && secrecy_is_agreed(&dialogue->secrecy, sighting))
        dialogue_turn(dialogues, dialogue, TURN_READY, at);
    if (dialogue->opened || dialogue->turn < TURN_ASKING || (sighting->flags & SIGHTING_CROSSED))
        return;
    if (reply == REPLY_ANSWER)
        dialogue_end(dialogues, dialogue, at, CALL_ANSWERED, sighting->status);
    else if (reply != REPLY_NONE)
        dialogue_turn(dialogues, dialogue, reply == REPLY_DOUBTFUL ? TURN_DOUBTING : TURN_ASKING,
                      at);
}

static void dialogue_close(Dialogues *dialogues, Dialogue *dialogue,
                           const struct sighting *sighting)
{
    Instant at = sighting->flags & SIGHTING_UNSENT ? dialogue->since : (Instant)sighting->at;
    bool failed = sighting->flags & SIGHTING_FAILED;
    CallEnding ending = failed || sighting->kind == SIGHTING_HUNG_UP ? CALL_BROKEN : CALL_ABANDONED;
    if (dialogue->turn == TURN_DOUBTING || ending == CALL_ABANDONED)
        dialogue_settle(dialogues, dialogue);
    if (failed && dialogue->turn == TURN_DIALLING)
        ending = sighting->kind == SIGHTING_HUNG_UP || (sighting->flags & SIGHTING_UNSENT)
                     ? CALL_REFUSED
                     : CALL_UNREACHED;
    dialogue_end(dialogues, dialogue, at, ending, 0);
    dialogue_end_attempts(dialogues, dialogue, at, ending);
}

/* What looked like a request may have been only the preface of HTTP/2. */
static void dialogue_open(Dialogues *dialogues, Dialogue *dialogue, Instant at)
{
    dialogue->opened = !dialogue->plain;
    if (dialogue->opened && dialogue->turn != TURN_IDLE)
        dialogue_turn(dialogues, dialogue, TURN_READY, at);
}

/* The first request takes over the call that began with the connection. */
static void dialogue_attempt(Dialogues *dialogues, Dialogue *dialogue,
                             const struct sighting *sighting)
{
    if (dialogue->plain)
        return;
    dialogue->opened = true;
    dialogue_turn(dialogues, dialogue, TURN_ASKING, (Instant)sighting->at);
    dialogue_turn(dialogues, dialogue, TURN_IDLE, (Instant)sighting->at);
    dialogue->call.fingerprint = sighting->fingerprint;
    if (!dialogue->attempts)
        dialogue->attempts = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    g_hash_table_insert(dialogue->attempts, GSIZE_TO_POINTER(sighting->attempt.id),
                        g_memdup2(&dialogue->call, sizeof dialogue->call));
}

static void dialogue_conclude(Dialogues *dialogues, Dialogue *dialogue,
                              const struct sighting *sighting)
{
    void *id = GSIZE_TO_POINTER(sighting->attempt.id);
    const OpenCall *call = dialogue->attempts ? g_hash_table_lookup(dialogue->attempts, id) : NULL;
    if (!call)
        return;
    call_end(dialogues, call, (Instant)sighting->at, sighting->attempt.ending, sighting->status);
    g_hash_table_remove(dialogue->attempts, id);
}

/* Only the kernel knows which connections are watched. */
static Dialogue *dialogues_find(Dialogues *dialogues, const struct sighting *sighting)
{
    Dialogue *dialogue = g_hash_table_lookup(dialogues->sockets, &sighting->socket);
    if (dialogue || (sighting->kind != SIGHTING_DIALLED && sighting->kind != SIGHTING_SENT))
        return dialogue;
    dialogue = g_new0(Dialogue, 1);
    dialogue->socket = sighting->socket;
    g_hash_table_insert(dialogues->sockets, &dialogue->socket, dialogue);
    return dialogue;
}

void dialogues_take(Dialogues *dialogues, const struct sighting *sighting)
{
    Instant at = (Instant)sighting->at;
    dialogues_settle(dialogues, at);
    Dialogue *dialogue = dialogues_find(dialogues, sighting);
    if (!dialogue)
        return;
    dialogue->contact = sighting->contact;
    dialogue->weight = sighting->weight;
    switch ((enum sighting_kind)sighting->kind) {
    case SIGHTING_DIALLED:
        dialogue_turn(dialogues, dialogue, TURN_DIALLING, at);
        break;
    case SIGHTING_CONNECTED:
        if (dialogue->turn == TURN_DIALLING)
            dialogue_turn(dialogues, dialogue, TURN_READY, at);
        break;
    case SIGHTING_SENT:
        dialogue_send(dialogues, dialogue, sighting);
        break;
    case SIGHTING_RECEIVED:
        dialogue_receive(dialogues, dialogue, sighting);
        break;
    case SIGHTING_HUNG_UP:
        dialogue_close(dialogues, dialogue, sighting);
        break;
    case SIGHTING_RELEASED:
        dialogue_close(dialogues, dialogue, sighting);
        g_hash_table_remove(dialogues->sockets, &sighting->socket);
        break;
    case SIGHTING_OVERLAPPED:
        dialogues->overlaps += !dialogue->opened;
        break;
    case SIGHTING_ECHOED:
        break;
    case SIGHTING_OPENED:
        dialogue_open(dialogues, dialogue, at);
        break;
    case SIGHTING_SHUT:
        dialogue->opened = false;
        break;
    case SIGHTING_ATTEMPTED:
        dialogue_attempt(dialogues, dialogue, sighting);
        break;
    case SIGHTING_CONCLUDED:
        dialogue_conclude(dialogues, dialogue, sighting);
        break;
    }
}

void dialogues_forget(Dialogues *dialogues, Instant now)
{
    GHashTableIter each;
    g_hash_table_iter_init(&each, dialogues->sockets);
    for (void *one; g_hash_table_iter_next(&each, NULL, &one); g_hash_table_iter_remove(&each)) {
        dialogue_end(dialogues, one, now, CALL_EMPTY, 0);
        dialogue_end_attempts(dialogues, one, now, CALL_EMPTY);
    }
}

void dialogues_visit_open(const Dialogues *dialogues, Instant now, CallListener visit,
                          void *context)
{
    GHashTableIter each;
    g_hash_table_iter_init(&each, dialogues->sockets);
    for (void *one; g_hash_table_iter_next(&each, NULL, &one);) {
        const Dialogue *dialogue = one;
        const OpenCall *call = &dialogue->call;
        if (dialogue->turn != TURN_IDLE)
            visit(context,
                  &(CallSample){call->contact, call->weight, now - call->begun,
                                dialogue->turn == TURN_DIALLING ? CALL_UNREACHED : CALL_EMPTY, 0});
    }
}

unsigned dialogues_count(const Dialogues *dialogues)
{
    return g_hash_table_size(dialogues->sockets);
}

uint64_t dialogues_overlaps(const Dialogues *dialogues)
{
    return dialogues->overlaps;
}

json_t *dialogues_report(Dialogues *dialogues, Instant now)
{
    dialogues_settle(dialogues, now);
    json_t *events = dialogues->events;
    dialogues->events = json_array();
    return events;
}
