/* The program of a `run` step, and the command that holds a fault. */
#include <sys/wait.h>

#include "controller/runner/state.h"

/* How long a program that was told to stop is waited for. One in disk wait cannot be killed. */
#define STOP_TIMEOUT (10 * SECOND)

static bool is_held(const Task *task)
{
    return task->step->action == ACTION_FAULT;
}

static bool is_remote(const Task *task)
{
    return task->posts && !is_held(task);
}

void command_task_start(Task *task)
{
    Runner *runner = task->runner;
    const World *world = runner->setup.world;
    if (is_remote(task)) {
        runner->touches++;
        task->due = runner->now + task->step->timeout;
        remote_task_start(task);
        return;
    }
    Launch launch = {task->number, task->step->argv, is_held(task)};
    g_autoptr(GError) error = NULL;
    if (!world->command_start(world->context, &launch, &error)) {
        fault_task_end(task);
        task_fail(task, verdict_of_error(error) == VERDICT_ERROR ? VERDICT_ERROR : VERDICT_FAILED,
                  "%s", error->message);
        return;
    }
    runner->touches++;
    task->command_runs = true;
    task->due = is_held(task) ? NEVER : runner->now + task->step->timeout;
}

void command_task_stop(Task *task)
{
    const World *world = task->runner->setup.world;
    if (!task->command_runs || task->command_stopped)
        return;
    task->command_stopped = true;
    task->due = task->runner->now + STOP_TIMEOUT;
    if (is_remote(task))
        remote_task_stop(task);
    else
        world->command_stop(world->context, task->number);
}

char *command_describe_timeout(const Step *step)
{
    return g_strdup_printf("%s did not end within its timeout of %s", step->argv[0],
                           duration_format(step->timeout).text);
}

char *command_describe_exit(const Step *step, int status, int signal)
{
    const char *program = step->argv[0];
    if (status < 0)
        return g_strdup_printf("%s was ended by signal %d (%s)", program, signal,
                               g_strsignal(signal));
    return status ? g_strdup_printf("%s exited with status %d", program, status) : NULL;
}

bool command_task_is_busy(Task *task)
{
    if (!task->command_runs || !runner_reached(task->runner, task->due))
        return task->command_runs;
    const char *program = task->step->argv[0];
    if (task->command_stopped) {
        g_autofree char *what = g_strdup_printf("the program %s, which does not die", program);
        result_add_left(task->runner->result, what);
        task->command_runs = false;
    } else {
        command_task_stop(task);
        g_autofree char *failure = command_describe_timeout(task->step);
        task_fail(task, VERDICT_FAILED, "%s", failure);
    }
    return task->command_runs;
}

void command_task_on_exit(Task *task, int status)
{
    if (!task->command_runs)
        return;
    task->command_runs = false;
    if (task->command_stopped)
        return;
    fault_task_end(task);
    if (is_held(task) && !task->step->owns_command)
        task->runner->result->command_status =
            WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    g_autofree char *failure = command_describe_exit(
        task->step, WIFEXITED(status) ? WEXITSTATUS(status) : -1, WTERMSIG(status));
    if (failure)
        task_fail(task, VERDICT_FAILED, "%s", failure);
}
