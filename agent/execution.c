#include "agent/execution.h"

#include <sys/wait.h>

#include "agent/admission.h"
#include "common/child.h"
#include "common/protocol.h"
#include "common/text.h"

#define MAX_EXECUTIONS 1000
#define LOGGED_CHARACTERS 200

/* How long one that was told to stop is waited for. One in disk wait cannot be killed. */
#define STOP_TIMEOUT (5 * SECOND)

/* It lasts as long as its run, so that what the program left running can still write. */
typedef struct {
    AgentRun *run;
    json_int_t number;
    char *program; /* fit to show */
    bool rollback;
    Child *child;
    Event *due;
    bool stopped, timed_out, over;
} Execution;

static void execution_free(void *data)
{
    Execution *execution = data;
    g_clear_pointer(&execution->child, child_free);
    event_free(execution->due);
    g_free(execution->program);
    g_free(execution);
}

/* Takes ownership of `members`. */
static void execution_conclude(Execution *execution, json_t *members)
{
    execution->over = true;
    execution->run->lingering -= execution->stopped;
    timer_set(execution->due, NEVER);
    const GString *tail = child_output(execution->child);
    g_autofree char *output = g_utf8_make_valid(tail->str, (gssize)tail->len);
    json_object_update_new(members, json_pack("{sI sb sb ss}", "fault", execution->number,
                                              "stopped", execution->stopped, "timed_out",
                                              execution->timed_out, "output", output));
    outlet_send(execution->run->outlet, "exited", members);
}

static void on_exited(void *context, Child *child G_GNUC_UNUSED, int status)
{
    Execution *execution = context;
    if (!execution->over)
        execution_conclude(execution, WIFEXITED(status)
                                          ? json_pack("{si}", "status", WEXITSTATUS(status))
                                          : json_pack("{si}", "signal", WTERMSIG(status)));
}

static void execution_stop(Execution *execution)
{
    if (execution->over || execution->stopped)
        return;
    execution->stopped = true;
    execution->run->lingering++;
    child_stop(execution->child);
    timer_set(execution->due, clock_now() + STOP_TIMEOUT);
}

static void on_due(evutil_socket_t fd G_GNUC_UNUSED, short what G_GNUC_UNUSED, void *context)
{
    Execution *execution = context;
    if (!execution->stopped) {
        execution->timed_out = true;
        execution_stop(execution);
        return;
    }
    json_array_append_new(execution->run->left,
                          json_sprintf("the program %s, which does not die", execution->program));
    execution_conclude(execution, json_object());
}

static Execution *execution_find(const AgentRun *run, json_int_t number)
{
    PTR_ARRAY_FOREACH (Execution, execution, run->executions)
        if (execution->number == number)
            return execution;
    return NULL;
}

bool execution_stop_numbered(AgentRun *run, json_int_t number)
{
    Execution *execution = execution_find(run, number);
    if (execution)
        execution_stop(execution);
    return execution != NULL;
}

void executions_stop(AgentRun *run, bool rollback_too)
{
    PTR_ARRAY_FOREACH (Execution, execution, run->executions)
        if (rollback_too || !execution->rollback)
            execution_stop(execution);
}

/* NULL unless it is a list of text that names a program. */
static GStrv argv_read(const json_t *list)
{
    g_autoptr(GStrvBuilder) words = g_strv_builder_new();
    for (size_t i = 0; i < json_array_size(list); i++) {
        const char *word = json_string_value(json_array_get(list, i));
        if (!word || (i == 0 && !*word))
            return NULL;
        g_strv_builder_add(words, word);
    }
    return json_array_size(list) > 0 ? g_strv_builder_end(words) : NULL;
}

static bool execution_admit(AgentRun *run, const json_t *message, char *const *argv, GError **error)
{
    json_int_t timeout = message_integer(message, "timeout_ms");
    if (!argv || !json_is_integer(json_object_get(message, "fault")) || timeout <= 0 ||
        timeout > NEVER / 2 / MILLISECOND)
        return raise_error(error, ERROR_INVALID,
                           "'fault' is an integer, 'argv' a list of text, and 'timeout_ms' a "
                           "positive integer");
    if (run->dry_run && !json_is_true(json_object_get(message, "dry_run")))
        return raise_error(error, ERROR_INVALID, "a dry run starts no program");
    if (execution_find(run, message_integer(message, "fault")))
        return raise_error(error, ERROR_INVALID, "that program has been started already");
    if (run->executions && run->executions->len >= MAX_EXECUTIONS)
        return raise_error(error, ERROR_REFUSED, "a run has at most %d programs", MAX_EXECUTIONS);
    if (run->abort_reason && !json_is_true(json_object_get(message, "rollback")))
        return raise_error(error, ERROR_REFUSED, "%s", run->abort_reason);
    return policy_admit_command(policies_file(run->policies), argv, error) &&
           (json_is_true(json_object_get(message, "rollback")) || agent_run_admit(run, error));
}

static bool execution_start(AgentRun *run, const json_t *message, char *const *argv, GError **error)
{
    Execution *execution = g_new(Execution, 1);
    *execution = (Execution){
        .run = run,
        .number = message_integer(message, "fault"),
        .program = text_abridge(argv[0], LOGGED_CHARACTERS),
        .rollback = json_is_true(json_object_get(message, "rollback")),
        .due = evtimer_new(run->site->loop, on_due, execution),
    };
    execution->child = child_capture(run->site->loop, argv, on_exited, execution, error);
    if (!execution->child) {
        execution_free(execution);
        return false;
    }
    if (!run->executions)
        run->executions = g_ptr_array_new_with_free_func(execution_free);
    g_ptr_array_add(run->executions, execution);
    timer_set(execution->due, clock_now() + message_integer(message, "timeout_ms") * MILLISECOND);
    log_line(run->site->log, "run %s started %s", run->id, execution->program);
    return true;
}

void execution_serve(AgentRun *run, Request *request, const json_t *message)
{
    g_autoptr(GError) error = NULL;
    g_auto(GStrv) argv = argv_read(json_object_get(message, "argv"));
    if (execution_admit(run, message, argv, &error)) {
        if (json_is_true(json_object_get(message, "dry_run")))
            g_free(program_find(argv[0], &error));
        else
            execution_start(run, message, argv, &error);
    }
    request_answer(request, NULL, error);
}
