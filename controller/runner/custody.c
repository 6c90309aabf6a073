/* What the agent keeps for the run, and what becomes of that if it is lost. */
#include "common/protocol.h"
#include "controller/runner/state.h"

#define MAX_RECONNECTIONS 3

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
        session_request(runner->session, "owe", json_pack("{s:o}", "rollback", sentences),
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
    if (!session_is_connected(runner->session)) {
        custody_give_up_settling(runner, "no agent could be reached");
        return;
    }
    runner->debt = DEBT_SETTLING;
    session_request(runner->session, "settle", json_pack("{s:s}", "run", runner->setup.id),
                    custody_on_settled, runner);
}

static void custody_doubt(Runner *runner, const GError *error)
{
    runner_find(runner, VERDICT_ERROR,
                "it is not known whether every fault is undone, so run 'squall recover': %s",
                error->message);
}

/* Takes the reply to `close`, or to `recover` from a later agent. */
static void custody_on_account(void *subject, const json_t *reply, const GError *error)
{
    Runner *runner = subject;
    runner->inquiring = false;
    runner->accounted = true;
    if (error)
        custody_doubt(runner, error);
    size_t i = 0;
    json_t *what = NULL;
    json_array_foreach (json_object_get(reply, "left"), i, what)
        if (json_is_string(what))
            result_add_left(runner->result, json_string_value(what));
}

void custody_on_lost(Runner *runner, const GError *error)
{
    session_disconnect(runner->session);
    if (runner->greeted)
        runner_stop(runner, VERDICT_ABORTED, "the agent was lost: %s", error->message);
    else if (runner->reconnections == 0 && !runner->stopping)
        runner_stop(runner, verdict_of_error(error), "%s", error->message);
    PTR_ARRAY_FOREACH (Task, task, runner->tasks)
        fault_task_abandon(task);
    if (runner->debt != DEBT_NONE)
        runner->debt = DEBT_OWED;

    bool unaccounted = runner->hooked && !runner->accounted;
    bool worth_trying = runner->greeted && runner->reconnections < MAX_RECONNECTIONS;
    runner->greeted = false;
    runner->inquiring = unaccounted && worth_trying;
    if (worth_trying && (unaccounted || runner->debt != DEBT_NONE)) {
        runner->reconnections++;
        session_connect(runner->session);
    }
    if (runner->inquiring) {
        session_request(runner->session, "recover", NULL, custody_on_account, runner);
    } else if (unaccounted) {
        runner->accounted = true;
        custody_doubt(runner, error);
    }
}

bool custody_close(Runner *runner)
{
    if (runner->paid && runner->debt != DEBT_NONE)
        return false;
    if (runner->hooked && !runner->accounted && !runner->inquiring) {
        runner->inquiring = true;
        session_set_open(runner->session, false);
        session_request(runner->session, "close", NULL, custody_on_account, runner);
    }
    if (runner->inquiring)
        return false;
    session_disconnect(runner->session);
    return true;
}
