#include "agent/vigil.h"

#include <stdatomic.h>

#include "common/protocol.h"
#include "injector/calls/observer.h"
#include "injector/fault.h"

#define REPORT_INTERVAL (20 * MILLISECOND)

/* A cgroup takes 64 programs on each hook, from all of the host's users. */
#define MAX_VIGILS 16

/* Counted by reference: the run's list holds one, and so does each job. */
typedef struct {
    AgentRun *run;
    json_int_t probe;
    bool dry_run, surveying;
    Observer *observer; /* the worker frees it */
    Request *request;
    atomic_bool ended;
    Event *reporting, *following;
} Vigil;

static void vigil_clear(void *data)
{
    Vigil *vigil = data;
    event_free(vigil->reporting);
    event_free(vigil->following);
    agent_run_unref(vigil->run);
}

static void vigil_release(void *vigil, const GError *error G_GNUC_UNUSED)
{
    g_rc_box_release_full(vigil, vigil_clear);
}

static void removal_run(void *context, GError **error G_GNUC_UNUSED)
{
    observer_free(((Vigil *)context)->observer);
}

static void vigil_end(Vigil *vigil)
{
    vigil->ended = true;
    timer_set(vigil->reporting, NEVER);
    timer_set(vigil->following, NEVER);
    g_queue_remove(&vigil->run->vigils, vigil);
    worker_submit(vigil->run->site->worker, removal_run, vigil_release, vigil);
}

void vigils_end(AgentRun *run)
{
    while (run->vigils.head)
        vigil_end(run->vigils.head->data);
}

static void on_reporting(evutil_socket_t fd G_GNUC_UNUSED, short what G_GNUC_UNUSED, void *context)
{
    Vigil *vigil = context;
    timer_set(vigil->reporting, clock_now() + REPORT_INTERVAL);
    json_t *members = observer_report(vigil->observer);
    json_object_set_new(members, "probe", json_integer(vigil->probe));
    outlet_send(vigil->run->outlet, "calls", members);
}

static void follow_run(void *context, GError **error)
{
    Vigil *vigil = context;
    if (!vigil->ended)
        observer_follow(vigil->observer, error);
}

/* An observer that has lost its target would report a silence that is not there. */
static void follow_finish(void *context, const GError *error)
{
    Vigil *vigil = context;
    if (!vigil->ended && error) {
        vigil_end(vigil);
        agent_run_abort(vigil->run, error->message, error_code(error) != ERROR_REFUSED);
    } else if (!vigil->ended) {
        timer_set(vigil->following, clock_now() + FAULT_FOLLOW_INTERVAL);
    }
    vigil_release(vigil, NULL);
}

static void on_following(evutil_socket_t fd G_GNUC_UNUSED, short what G_GNUC_UNUSED, void *context)
{
    Vigil *vigil = g_rc_box_acquire(context);
    worker_submit_spare(vigil->run->site->worker, follow_run, follow_finish, vigil);
}

static void start_run(void *context, GError **error)
{
    Vigil *vigil = context;
    if (!vigil->ended)
        observer_start(vigil->observer, vigil->dry_run, error);
}

static void start_finish(void *context, const GError *error)
{
    Vigil *vigil = context;
    if (vigil->ended) {
        request_fail(vigil->request, ERROR_REFUSED, "the run was closed");
    } else if (error || vigil->dry_run) {
        request_answer(vigil->request, json_pack("{s[]}", "notes"), error);
        vigil_end(vigil);
    } else {
        request_answer(vigil->request, json_pack("{s[]}", "notes"), NULL);
        timer_set(vigil->reporting, vigil->surveying ? NEVER : 0);
        timer_set(vigil->following, clock_now() + FAULT_FOLLOW_INTERVAL);
    }
    vigil_release(vigil, NULL);
}

static Observer *observer_order(const AgentRun *run, const json_t *message, GError **error)
{
    const json_t *scope = json_object_get(message, "scope");
    if (!json_is_integer(json_object_get(message, "probe")) || !json_is_object(scope))
        g_set_error(error, SQUALL_ERROR, ERROR_INVALID,
                    "'probe' is an integer, and 'scope' an object");
    else if (run->vigils.length >= MAX_VIGILS)
        g_set_error(error, SQUALL_ERROR, ERROR_REFUSED, "a run has at most %d 'calls' probes",
                    MAX_VIGILS);
    else
        return observer_new(run->site->injector, scope, error);
    return NULL;
}

static void vigil_start(AgentRun *run, Request *request, Vigil draft)
{
    Vigil *vigil = g_rc_box_dup(sizeof draft, &draft);
    vigil->run = agent_run_ref(run);
    vigil->request = request;
    vigil->reporting = evtimer_new(run->site->loop, on_reporting, vigil);
    vigil->following = evtimer_new(run->site->loop, on_following, vigil);
    g_queue_push_tail(&run->vigils, vigil);
    worker_submit(run->site->worker, start_run, start_finish, g_rc_box_acquire(vigil));
}

void vigil_begin(AgentRun *run, Request *request, const json_t *message)
{
    g_autoptr(GError) error = NULL;
    Observer *observer = observer_order(run, message, &error);
    if (observer)
        vigil_start(run, request,
                    (Vigil){.probe = message_integer(message, "probe"),
                            .dry_run = json_is_true(json_object_get(message, "dry_run")),
                            .observer = observer});
    else
        request_answer(request, NULL, error);
}

static Vigil *survey_find(const AgentRun *run)
{
    for (GList *link = run->vigils.head; link; link = link->next)
        if (((Vigil *)link->data)->surveying)
            return link->data;
    return NULL;
}

void vigil_begin_survey(AgentRun *run, Request *request, const json_t *message)
{
    if (survey_find(run)) {
        request_fail(request, ERROR_INVALID, "a run discovers only one target");
        return;
    }
    g_autoptr(GError) error = NULL;
    Observer *observer =
        observer_new_survey(run->site->injector, json_object_get(message, "target"), &error);
    if (observer)
        vigil_start(run, request, (Vigil){.surveying = true, .observer = observer});
    else
        request_answer(request, NULL, error);
}

typedef struct {
    Observer *observer;
    Request *request;
    json_t *findings;
} Inquest;

static void inquest_run(void *context, GError **error)
{
    Inquest *inquest = context;
    inquest->findings = observer_findings(inquest->observer, error);
}

static void inquest_finish(void *context, const GError *error)
{
    g_autofree Inquest *inquest = context;
    request_answer(inquest->request, inquest->findings, error);
}

/* The observer's start is ahead of this job on the worker, and its removal can only be behind. */
void vigil_serve_findings(AgentRun *run, Request *request, const json_t *message G_GNUC_UNUSED)
{
    const Vigil *vigil = survey_find(run);
    if (!vigil) {
        request_fail(request, ERROR_INVALID, "nothing is being discovered");
        return;
    }
    Inquest inquest = {vigil->observer, request, NULL};
    worker_submit(run->site->worker, inquest_run, inquest_finish,
                  g_memdup2(&inquest, sizeof inquest));
}
