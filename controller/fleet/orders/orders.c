#include "controller/fleet/orders/orders.h"

#include "common/protocol.h"
#include "controller/fleet/budget.h"
#include "controller/fleet/orders/digest.h"
#include "controller/history/history.h"
#include "controller/local/enclosure.h"
#include "controller/runner/session.h"

/* For requests that an agent in good health answers at once. */
#define PATIENCE (10 * SECOND)

/* One command's dealings with the hosts. */
typedef struct {
    Loop *loop;
    Fleet *fleet;
    Survey *survey;
    GError *unreached;  /* why it has only this host */
    GPtrArray *answers; /* Answer, borrowed: those that count */
    bool covers_here, lacks_right;
} Round;

static void round_clear(Round *round)
{
    g_clear_pointer(&round->answers, g_ptr_array_unref);
    g_clear_pointer(&round->survey, survey_free);
    g_clear_pointer(&round->fleet, fleet_free);
    g_clear_pointer(&round->loop, event_base_free);
    g_clear_error(&round->unreached);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Round, round_clear)

static bool round_open(Round *round, const Reach *reach, bool here, GError **error)
{
    round->covers_here = here && !reach->inventory;
    round->loop = loop_new();
    round->fleet = fleet_open(round->loop, reach, round->covers_here ? &round->unreached : error);
    if (round->unreached)
        round->fleet = fleet_open_here(round->loop, reach->policy);
    if (round->fleet)
        round->survey = survey_new(round->loop, round->fleet, round->covers_here);
    return round->fleet;
}

static bool answers_share_agent(const Answer *one, const Answer *other)
{
    return one->hello && other->hello &&
           message_integer(one->hello, "pid") == message_integer(other->hello, "pid") &&
           g_str_equal(message_text(one->hello, "host"), message_text(other->hello, "host"));
}

/* This host may be enrolled as well, and then counts once. */
static void round_count_here(Round *round, Answer *here)
{
    round->lacks_right =
        here->error && !here->hello && error_code(here->error) == ERROR_REFUSED && geteuid() != 0;
    PTR_ARRAY_FOREACH (const Answer, answer, round->answers)
        if (!answer->error && answers_share_agent(answer, here))
            return;
    if (!round->lacks_right)
        g_ptr_array_add(round->answers, here);
}

static void round_ask(Round *round, Question question)
{
    g_clear_pointer(&round->answers, g_ptr_array_unref);
    round->answers = g_ptr_array_new();
    if (!round->survey)
        return;
    survey_ask(round->survey, &question);
    PTR_ARRAY_FOREACH (Answer, answer, survey_answers(round->survey)) {
        if (answer->host->name)
            g_ptr_array_add(round->answers, answer);
        else
            round_count_here(round, answer);
    }
}

static json_t *round_digest(const Round *round)
{
    json_t *digest = digest_new(round->answers);
    if (round->covers_here)
        json_object_set_new(digest, "here", json_boolean(!round->lacks_right));
    if (round->unreached)
        digest_add_problem(digest, "the other hosts were not reached", round->unreached);
    return digest;
}

static json_t *round_describe_budget(const Round *round, const json_t *record, const char *flag,
                                     GError **error)
{
    Policy *policy = policy_load(policy_path(flag), error);
    if (!policy)
        return NULL;
    g_autoptr(GPtrArray) policies = policies_new();
    g_ptr_array_add(policies, policy);
    g_autoptr(Census) census = census_new(fleet_roster(round->fleet));
    PTR_ARRAY_FOREACH (const Answer, answer, survey_answers(round->survey))
        census_note(census, answer->host, answer->error ? NULL : answer->reply,
                    answer->error ? answer->error->message : NULL);
    const Reckoning reckoning = {.census = census,
                                 .store = fleet_store(round->fleet)->id,
                                 .earlier = record,
                                 .policies = policies,
                                 .now = g_get_real_time() / G_USEC_PER_SEC};
    return budget_describe(record, &reckoning);
}

json_t *fleet_status(const Reach *reach, GError **error)
{
    g_auto(Round) round = {0};
    if (!round_open(&round, reach, true, error))
        return NULL;
    g_autoptr(GError) failure = NULL;
    g_autoptr(json_t) record =
        round.unreached ? NULL : store_read(fleet_store(round.fleet), &failure);
    round_ask(&round, (Question){.type = "status", .patience = PATIENCE});
    json_t *digest = round_digest(&round);
    digest_add_status(digest, round.answers);
    json_t *budget = record ? round_describe_budget(&round, record, reach->policy, &failure) : NULL;
    json_object_set_new(digest, "halted",
                        record ? json_boolean(budget_is_halted(record)) : json_null());
    json_object_set_new(digest, "budget", budget ? budget : json_null());
    if (failure)
        digest_add_problem(digest, "the budget is not known", failure);
    return digest;
}

/* A run may be on just the hosts that were not heard, so to find none is then no plain refusal. */
static char *round_find_run(Round *round, const char *prefix, GError **error)
{
    round_ask(round, (Question){"status", NULL, PATIENCE, status_has_run, .sought = prefix});
    g_autoptr(GError) failure = NULL;
    char *run = answers_find_run(round->answers, prefix, &failure);
    if (run)
        return run;
    g_autoptr(json_t) digest = round_digest(round);
    const json_t *first = json_array_get(json_object_get(digest, "unanswered"), 0);
    if (round->unreached)
        g_set_error(error, SQUALL_ERROR, ERROR_FAILED, "%s. The other hosts were not reached: %s",
                    failure->message, round->unreached->message);
    else if (first)
        g_set_error(error, SQUALL_ERROR, ERROR_REFUSED, "%s. Not every host answered, such as %s",
                    failure->message, message_text(first, "host"));
    else
        g_propagate_error(error, g_steal_pointer(&failure));
    return NULL;
}

json_t *fleet_stop(const Reach *reach, const char *run, GError **error)
{
    g_auto(Round) round = {0};
    g_autofree char *id =
        round_open(&round, reach, true, error) ? round_find_run(&round, run, error) : NULL;
    if (!id)
        return NULL;
    round_ask(&round, (Question){.type = "stop", .run = id, .patience = PATIENCE});
    /* An agent refuses if the run was never there, or has just left. */
    PTR_ARRAY_FOREACH (Answer, answer, round.answers)
        if (answer->reply && answer->error && error_code(answer->error) == ERROR_REFUSED)
            g_clear_error(&answer->error);
    json_t *digest = round_digest(&round);
    json_object_set_new(digest, "run", json_text(id));
    return digest;
}

static bool reply_names_run(const void *sought G_GNUC_UNUSED, const json_t *reply)
{
    return json_object_get(reply, "run");
}

/* Every host of the run passes it on, and the nonce makes it count once. */
static json_t *round_tell(Round *round, const char *id, const Telling *telling, GError **error)
{
    g_autofree char *nonce = g_uuid_string_random();
    g_autoptr(json_t) members =
        json_pack("{ss so so ss}", "verb", telling->verb, "user", json_text(telling->user), "text",
                  json_text(telling->text), "nonce", nonce);
    round_ask(round, (Question){"tell", id, PATIENCE, reply_names_run, .members = members});
    const char *why = "has just ended";
    PTR_ARRAY_FOREACH (const Answer, answer, round->answers) {
        if (!answer->error && answer->reply)
            return json_pack("{ss sO*}", "run", id, "question",
                             json_object_get(answer->reply, "question"));
        g_autofree char *lead = g_strconcat("run ", id, " ", NULL);
        if (answer->error && g_str_has_prefix(answer->error->message, lead))
            why = answer->error->message + strlen(lead);
    }
    g_set_error(error, SQUALL_ERROR, ERROR_REFUSED, "run %s %s", id, why);
    return NULL;
}

json_t *fleet_tell(const Reach *reach, const Telling *telling, bool *unknown, GError **error)
{
    g_autofree char *text = g_utf8_make_valid(telling->text ? telling->text : "", -1);
    *unknown = false;
    if (g_str_equal(telling->verb, "note") &&
        (!*g_strstrip(text) || g_utf8_strlen(text, -1) > NOTE_MAX_CHARACTERS)) {
        g_set_error(error, SQUALL_ERROR, ERROR_INVALID, "a note has from 1 to %d characters",
                    NOTE_MAX_CHARACTERS);
        return NULL;
    }
    g_auto(Round) round = {0};
    if (!round_open(&round, reach, true, error))
        return NULL;
    g_autofree char *id = round_find_run(&round, telling->run, error);
    *unknown = !id;
    return id ? round_tell(&round, id, telling, error) : NULL;
}

json_t *telling_note_afterwards(const Telling *telling, GError **error)
{
    g_autoptr(History) history = history_open(true, error);
    g_autofree char *id =
        history ? history_add_note(history, telling->run, telling->user, telling->text, error)
                : NULL;
    return id ? json_pack("{ss}", "run", id) : NULL;
}

typedef struct {
    Store *store;
    bool halted;
    GError *error;
} Latch;

static bool latch_change(void *context, json_t *record, GError **error G_GNUC_UNUSED)
{
    budget_set_halted(record, ((const Latch *)context)->halted);
    return true;
}

static void *latch_set(void *data)
{
    Latch *latch = data;
    store_change(latch->store, latch_change, latch, &latch->error);
    return NULL;
}

/* Tells the hosts, and meanwhile the record, whose store blocks. */
static bool round_set_halted(Round *round, bool halted, GError **error)
{
    bool reached = round->fleet && !round->unreached;
    Latch latch = {reached ? fleet_store(round->fleet) : NULL, halted, NULL};
    GThread *thread = reached ? g_thread_new("squall", latch_set, &latch) : NULL;
    round_ask(round, (Question){.type = halted ? "halt" : "resume", .patience = PATIENCE});
    if (thread)
        g_thread_join(thread);
    if (latch.error)
        g_propagate_error(error, latch.error);
    return reached && !latch.error;
}

static void *halt_here(void *reach)
{
    return answer_here(((const Reach *)reach)->policy, "halt", NULL);
}

json_t *fleet_halt(const Reach *reach)
{
    GThread *local = reach->inventory ? NULL : g_thread_new("squall", halt_here, (void *)reach);
    g_autoptr(GError) flaw = NULL, failure = NULL;
    g_auto(Round) round = {.loop = loop_new()};
    round.fleet = fleet_salvage(round.loop, reach, &flaw, &round.unreached);
    /* A mistyped name has a record of its own, which would hold no run back. */
    if (flaw && reach->inventory && !g_file_test(reach->inventory, G_FILE_TEST_EXISTS)) {
        g_clear_pointer(&round.fleet, fleet_free);
        round.unreached = g_steal_pointer(&flaw);
    }
    if (!local && (flaw || !round.fleet))
        local = g_thread_new("squall", halt_here, (void *)reach);
    round.survey = round.fleet ? survey_new(round.loop, round.fleet, false) : NULL;
    bool latched = round_set_halted(&round, true, &failure);

    g_autoptr(Answer) here = local ? g_thread_join(local) : NULL;
    round.covers_here = here;
    if (here)
        round_count_here(&round, here);
    json_t *digest = round_digest(&round);
    if (here) /* even if it is enrolled: its runs may have heard of this halt first */
        g_ptr_array_add(round.answers, here);
    digest_add_halt(digest, round.answers);
    json_object_set_new(digest, "latched", json_boolean(latched));
    if (flaw)
        digest_add_problem(digest, "some hosts may have been missed", flaw);
    if (failure)
        digest_add_problem(digest, "the halt was not recorded for the fleet", failure);
    return digest;
}

json_t *fleet_resume(const Reach *reach, GError **error)
{
    g_auto(Round) round = {0};
    if (!round_open(&round, reach, true, error))
        return NULL;
    g_autoptr(GError) failure = NULL;
    bool lifted = round_set_halted(&round, false, &failure);
    json_t *digest = round_digest(&round);
    json_object_set_new(digest, "lifted", json_boolean(lifted));
    if (failure)
        digest_add_problem(digest, "the fleet's halt was not lifted", failure);
    return digest;
}

static void reply_sweep(json_t *reply)
{
    if (reply)
        enclosures_sweep(json_object_get(reply, "undone"), json_object_get(reply, "left"));
}

json_t *host_recover(const char *policy, GError **error)
{
    json_t *reply = host_request(policy, "recover", NULL, error);
    reply_sweep(reply);
    return reply;
}

/* Returns whether any host owed it. */
static bool round_settle(Round *round, const char *run)
{
    round_ask(round, (Question){.type = "settle", .run = run, .patience = PATIENCE});
    bool owed = false;
    PTR_ARRAY_FOREACH (const Answer, answer, survey_answers(round->survey))
        owed |= json_is_true(json_object_get(answer->reply, "settled"));
    return owed;
}

json_t *fleet_recover(const Reach *reach, const char *settle, GError **error)
{
    g_auto(Round) round = {0};
    if (!round_open(&round, reach, true, error))
        return NULL;
    const Question recovery = {.type = "recover", .patience = REQUEST_TIMEOUT};
    round_ask(&round, recovery);
    g_autoptr(json_t) before = json_object();
    digest_add_recover(before, round.answers);
    /* Only a debt that is listed: a run that is still attended must keep its own. */
    bool settled = settle && debts_find(before, settle) >= 0 && round_settle(&round, settle);
    if (settle)
        round_ask(&round, recovery);
    const Host *here = fleet_roster(round.fleet)->here;
    PTR_ARRAY_FOREACH (Answer, answer, round.answers)
        if (answer->host == here)
            reply_sweep(answer->reply);
    json_t *digest = round_digest(&round);
    digest_add_recover(digest, round.answers);
    if (settle)
        json_object_set_new(digest, "settled", json_boolean(settled));
    return digest;
}

json_t *fleet_doctor(const Reach *reach, GError **error)
{
    g_auto(Round) round = {0};
    if (!round_open(&round, reach, false, error))
        return NULL;
    round_ask(&round, (Question){.type = "doctor", .patience = REQUEST_TIMEOUT});
    json_t *digest = round_digest(&round);
    digest_add_doctor(digest, round.answers);
    return digest;
}

json_t *fleet_list(const Reach *reach, GError **error)
{
    g_auto(Round) round = {0};
    if (!round_open(&round, reach, !reach_is_wide(reach), error))
        return NULL;
    round_ask(&round, (Question){.type = "status", .patience = PATIENCE});
    json_t *digest = round_digest(&round);
    digest_add_hosts(digest, round.answers);
    round_ask(&round, (Question){.type = "doctor", .patience = REQUEST_TIMEOUT});
    digest_add_support(digest, round.answers);
    return digest;
}
