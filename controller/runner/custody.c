/* What the agents keep for the run, and what becomes of that if one is lost. */
#include "common/protocol.h"
#include "controller/runner/state.h"

#define MAX_RECONNECTIONS 3

/* Another host is tried for this long, by which time its faults have expired in any case. */
#define PURSUIT (HEARTBEAT_TIMEOUT + LEASE_LENGTH + 2 * SECOND)
#define PURSUIT_PAUSE (250 * MILLISECOND)

static void custody_on_owed(void *subject, const json_t *reply G_GNUC_UNUSED, const GError *error)
{
    Runner *runner = subject;
    if (runner->debt == DEBT_RECORDING)
        runner->debt = DEBT_OWED;
    if (error)
        runner_stop(runner, verdict_of_error(error), "the rollback cannot be recorded: %s",
                    error->message);
}

bool custody_owe(Runner *runner)
{
    if (runner->debt == DEBT_NONE && runner->result->rollback->len > 0) {
        json_t *sentences = json_array();
        ARRAY_FOREACH (const StepResult, step, runner->result->rollback)
            json_array_append_new(sentences, json_text(step->summary));
        runner->debt = DEBT_RECORDING;
        session_request(runner->keeper->session, "owe", json_pack("{s:o}", "rollback", sentences),
                        custody_on_owed, runner);
    }
    return runner->debt != DEBT_RECORDING;
}

void custody_pay(Runner *runner)
{
    runner->paid = true;
}

static void custody_give_up_settling(Runner *runner, const char *why)
{
    runner->debt = DEBT_NONE;
    g_ptr_array_add(
        runner->result->warnings,
        g_strconcat("the rollback is still listed as owed, though it is not: ", why, NULL));
}

static void custody_on_settled(void *subject, const json_t *reply G_GNUC_UNUSED,
                               const GError *error)
{
    Runner *runner = subject;
    runner->debt = DEBT_NONE;
    if (error)
        custody_give_up_settling(runner, error->message);
}

void custody_advance(Runner *runner)
{
    if (!runner->paid || runner->debt != DEBT_OWED)
        return;
    if (runner->keeper->inquiring && runner->keeper->give_up_at != NEVER)
        return;
    if (!session_is_connected(runner->keeper->session)) {
        custody_give_up_settling(runner, "no agent could be reached");
        return;
    }
    runner->debt = DEBT_SETTLING;
    session_request(runner->keeper->session, "settle", json_pack("{s:s}", "run", runner->setup.id),
                    custody_on_settled, runner);
}

static void custody_doubt(const Post *post, const GError *error)
{
    g_autofree char *why = post_blame(post, error->message);
    runner_find(post->runner, VERDICT_ERROR,
                "it is not known whether every fault is undone, so run 'squall recover': %s", why);
}

static void custody_set_inquiring(Post *post, bool inquiring)
{
    post->runner->inquiries += (unsigned)inquiring - (unsigned)post->inquiring;
    post->inquiring = inquiring;
}

static void custody_end_inquiry(Post *post)
{
    Runner *runner = post->runner;
    custody_set_inquiring(post, false);
    post->accounted = true;
    /* Its faults may have gone on for a while after it was lost. */
    if (post->give_up_at != NEVER && runner->phase == PHASE_UNDO && runner->begun)
        phases_note_fault_end(runner);
    post->retry_at = post->give_up_at = NEVER;
}

/* Takes the reply to `close`, or to `recover` on a later connection. */
static void custody_on_account(void *subject, const json_t *reply, const GError *error)
{
    Post *post = subject;
    custody_end_inquiry(post);
    if (error)
        custody_doubt(post, error);
    size_t i = 0;
    json_t *what = NULL;
    json_array_foreach (json_object_get(reply, "left"), i, what) {
        g_autofree char *blamed =
            json_is_string(what) ? post_blame(post, json_string_value(what)) : NULL;
        if (blamed)
            result_add_left(post->runner->result, blamed);
    }
}

/* A refusal only means that the agent has let go of the run already. */
static void custody_on_stopped(void *subject, const json_t *reply G_GNUC_UNUSED,
                               const GError *error G_GNUC_UNUSED)
{
    Post *post = subject;
    session_request(post->session, "recover", NULL, custody_on_account, post);
}

void custody_pursue(Post *post)
{
    Runner *runner = post->runner;
    if (runner->now >= post->give_up_at) {
        session_disconnect(post->session);
        custody_end_inquiry(post);
        g_ptr_array_add(runner->booking.unconfirmed, (Host *)post->host);
    } else if (runner->now >= post->retry_at) {
        post->retry_at = NEVER;
        session_connect(post->session);
        session_request(post->session, "stop", json_pack("{s:s}", "run", runner->setup.id),
                        custody_on_stopped, post);
    }
}

static void custody_begin_pursuit(Post *post)
{
    Instant now = post->runner->now;
    post->retry_at = post->inquiring && post->give_up_at != NEVER ? now + PURSUIT_PAUSE : now;
    post->give_up_at = MIN(post->give_up_at, now + PURSUIT);
    custody_set_inquiring(post, true);
}

/* This host's agent is started anew if it is gone, so a failure to reach one is Squall's own. */
static void custody_reconnect(Post *post, bool greeted, const GError *error)
{
    bool unaccounted = post->hooked && !post->accounted;
    bool owes = post == post->runner->keeper && post->runner->debt != DEBT_NONE;
    bool worth_trying = greeted && post->reconnections < MAX_RECONNECTIONS;
    custody_set_inquiring(post, unaccounted && worth_trying);
    if (worth_trying && (unaccounted || owes)) {
        post->reconnections++;
        session_connect(post->session);
    }
    if (post->inquiring) {
        session_request(post->session, "recover", NULL, custody_on_account, post);
    } else if (unaccounted) {
        post->accounted = true;
        custody_doubt(post, error);
    }
}

void custody_on_lost(Post *post, const GError *error)
{
    Runner *runner = post->runner;
    bool greeted = post->greeted, first = !post->lost;
    post->greeted = false;
    post->lost = true;
    g_autofree char *loss =
        g_strconcat(greeted ? "the agent was lost: " : "", error->message, NULL);
    g_autofree char *reason = post_blame(post, loss);
    if (first && (greeted || !runner->stopping))
        runner_stop(runner, greeted ? VERDICT_ABORTED : verdict_of_error(error), "%s", reason);
    PTR_ARRAY_FOREACH (Task, task, first ? runner->tasks : NULL) {
        if (task->step->fault)
            fault_task_abandon(task, post);
        else if (task->posts)
            remote_task_on_lost(task, post);
    }
    bool owes = post == runner->keeper && runner->debt != DEBT_NONE;
    if (owes)
        runner->debt = DEBT_OWED;
    if (post->host == runner->setup.roster->here)
        custody_reconnect(post, greeted, error);
    else if ((post->hooked || owes) && !post->accounted)
        custody_begin_pursuit(post);
}

static void custody_dismiss(Post *post)
{
    if (!post->hooked || post->accounted || post->inquiring)
        return;
    custody_set_inquiring(post, true);
    session_set_open(post->session, false);
    session_request(post->session, "close", NULL, custody_on_account, post);
}

static void custody_report_unconfirmed(Runner *runner)
{
    g_autofree char *names = hosts_list(runner->booking.unconfirmed);
    runner_find(runner, VERDICT_ABORTED,
                "%s could not be reached to confirm the undo; faults expire there by themselves, "
                "and 'squall status' will show anything that is left",
                names);
}

bool custody_close(Runner *runner)
{
    if (runner->paid && runner->debt != DEBT_NONE)
        return false;
    if (runner->dismissal == DISMISSAL_NONE) {
        runner->dismissal = DISMISSAL_ASKED;
        PTR_ARRAY_FOREACH (Post, post, runner->posts)
            custody_dismiss(post);
    }
    if (runner->dismissal == DISMISSAL_ASKED && runner->inquiries == 0) {
        runner->dismissal = DISMISSAL_DONE;
        PTR_ARRAY_FOREACH (const Post, post, runner->posts)
            session_disconnect(post->session);
        if (runner->booking.unconfirmed->len > 0)
            custody_report_unconfirmed(runner);
    }
    return runner->dismissal == DISMISSAL_DONE;
}
