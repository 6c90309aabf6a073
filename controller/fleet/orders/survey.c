#include "controller/fleet/orders/survey.h"

#include "common/protocol.h"
#include "common/units.h"
#include "controller/runner/session.h"

/* What the others get once one reply suffices. */
#define GRACE (500 * MILLISECOND)

typedef struct {
    Answer answer;
    Survey *survey;
    Uplink *link;
    Event *deadline;
    bool connected, awaited, lost;
} Respondent;

struct Survey {
    Loop *loop;
    GPtrArray *respondents; /* Respondent, which begins with its Answer */
    Question question;
    int64_t id;
    unsigned awaited;
    Event *finish;
};

static void respondent_settle(Respondent *respondent)
{
    timer_set(respondent->deadline, NEVER);
    respondent->awaited = false;
    if (--respondent->survey->awaited == 0)
        timer_set(respondent->survey->finish, clock_now());
}

static void respondent_await(Respondent *respondent)
{
    if (respondent->awaited && respondent->answer.hello)
        timer_set(respondent->deadline, clock_now() + respondent->survey->question.patience);
}

static void respondent_on_connected(void *context, const json_t *hello)
{
    Respondent *respondent = context;
    json_decref(respondent->answer.hello);
    respondent->answer.hello = json_deep_copy(hello);
    respondent_await(respondent);
}

static void respondent_on_message(void *context, const json_t *message)
{
    Respondent *respondent = context;
    Survey *survey = respondent->survey;
    if (!respondent->awaited || !message_is(message, "reply") ||
        message_integer(message, "id") != survey->id)
        return;
    respondent->answer.reply = json_deep_copy(message);
    message_check(message, &respondent->answer.error);
    respondent_settle(respondent);
    const Question *question = &survey->question;
    if (question->suffices && !evtimer_pending(survey->finish, NULL) &&
        question->suffices(question->sought, message))
        timer_set(survey->finish, clock_now() + GRACE);
}

/* One that has answered keeps its answer. The next request finds out whether it is back. */
static void respondent_on_lost(void *context, const GError *error)
{
    Respondent *respondent = context;
    if (!respondent->awaited) {
        g_clear_pointer(&respondent->answer.hello, json_decref);
        respondent->connected = false;
        return;
    }
    respondent->lost = true;
    respondent->answer.error = g_error_copy(error);
    respondent_settle(respondent);
}

static void respondent_on_deadline(evutil_socket_t fd G_GNUC_UNUSED, short events G_GNUC_UNUSED,
                                   void *data)
{
    Respondent *respondent = data;
    g_autoptr(GError) error =
        g_error_new(SQUALL_ERROR, ERROR_FAILED, "the agent did not answer within %s",
                    duration_format(respondent->survey->question.patience).text);
    uplink_disconnect(respondent->link);
    respondent_on_lost(respondent, error);
}

static void answer_forget(Answer *answer)
{
    g_clear_pointer(&answer->reply, json_decref);
    g_clear_error(&answer->error);
}

static void respondent_ask(Respondent *respondent)
{
    Survey *survey = respondent->survey;
    const char *run = survey->question.run;
    answer_forget(&respondent->answer);
    respondent->awaited = true;
    survey->awaited++;
    if (!respondent->connected)
        uplink_connect(respondent->link);
    respondent->connected = true;
    json_t *request = json_pack("{s:s, s:I, s:o*}", "type", survey->question.type, "id",
                                (json_int_t)survey->id, "run", run ? json_text(run) : NULL);
    json_object_update(request, survey->question.members);
    uplink_send(respondent->link, request);
    respondent_await(respondent);
}

void answer_free(Answer *answer)
{
    answer_forget(answer);
    json_decref(answer->hello);
    g_free(answer);
}

static void respondent_free(void *data)
{
    Respondent *respondent = data;
    uplink_free(respondent->link);
    event_free(respondent->deadline);
    answer_free(&respondent->answer);
}

static void survey_add(Survey *survey, Fleet *fleet, const Host *host)
{
    static const UplinkHandlers handlers = {respondent_on_connected, respondent_on_message,
                                            respondent_on_lost};
    Respondent *respondent = g_new(Respondent, 1);
    *respondent = (Respondent){
        .answer = {.host = host, .name = host->name ? host->name : THIS_HOST},
        .survey = survey,
        .link = fleet_uplink(fleet, host, &handlers, respondent),
        .deadline = evtimer_new(survey->loop, respondent_on_deadline, respondent),
    };
    g_ptr_array_add(survey->respondents, respondent);
}

static void survey_on_finish(evutil_socket_t fd G_GNUC_UNUSED, short events G_GNUC_UNUSED,
                             void *data)
{
    Survey *survey = data;
    PTR_ARRAY_FOREACH (Respondent, respondent, survey->respondents) {
        if (!respondent->awaited)
            continue;
        g_set_error(&respondent->answer.error, SQUALL_ERROR, ERROR_FAILED,
                    "the agent has not answered yet");
        respondent_settle(respondent);
    }
    timer_set(survey->finish, NEVER);
    event_base_loopbreak(survey->loop);
}

Survey *survey_new(Loop *loop, Fleet *fleet, bool here)
{
    Survey *survey = g_new(Survey, 1);
    *survey = (Survey){.loop = loop,
                       .respondents = g_ptr_array_new_with_free_func(respondent_free),
                       .id = HELLO_ID,
                       .finish = evtimer_new(loop, survey_on_finish, survey)};
    const Roster *roster = fleet_roster(fleet);
    PTR_ARRAY_FOREACH (const Host, host, roster->hosts)
        survey_add(survey, fleet, host);
    if (here && !roster->here->name)
        survey_add(survey, fleet, roster->here);
    return survey;
}

void survey_free(Survey *survey)
{
    g_ptr_array_unref(survey->respondents);
    event_free(survey->finish);
    g_free(survey);
}

void survey_ask(Survey *survey, const Question *question)
{
    survey->question = *question;
    survey->id++;
    PTR_ARRAY_FOREACH (Respondent, respondent, survey->respondents)
        if (!respondent->lost)
            respondent_ask(respondent);
    if (survey->awaited == 0)
        timer_set(survey->finish, clock_now());
    event_base_loop(survey->loop, EVLOOP_NO_EXIT_ON_EMPTY);
}

const GPtrArray *survey_answers(const Survey *survey)
{
    return survey->respondents;
}

Answer *answer_here(const char *policy, const char *type, const char *run)
{
    g_autoptr(Loop) loop = loop_new();
    g_autoptr(Fleet) fleet = fleet_open_here(loop, policy);
    g_autoptr(Survey) survey = survey_new(loop, fleet, true);
    survey_ask(survey, &(Question){.type = type, .run = run, .patience = REQUEST_TIMEOUT});
    Answer *given = survey->respondents->pdata[0];
    Answer answer = {NULL, THIS_HOST, g_steal_pointer(&given->hello),
                     g_steal_pointer(&given->reply), g_steal_pointer(&given->error)};
    return g_memdup2(&answer, sizeof answer);
}

json_t *host_request(const char *policy, const char *type, const char *run, GError **error)
{
    g_autoptr(Answer) answer = answer_here(policy, type, run);
    if (!answer->error)
        return g_steal_pointer(&answer->reply);
    g_propagate_error(error, g_steal_pointer(&answer->error));
    return NULL;
}
