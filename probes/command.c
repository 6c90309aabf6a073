/* The `command` probe: runs a program, and takes its exit status and the number that it prints. */
#include <fcntl.h>
#include <signal.h>
#include <sys/pidfd.h>
#include <sys/wait.h>

#include "common/program.h"
#include "probes/methods.h"
#include "probes/output.h"

#define MAX_RUNNING 32
#define MAX_OUTPUT ((size_t)1 << 20)
#define KEPT_OUTPUT 4096
#define PIPE_CAPACITY (64 * 1024)

typedef struct {
    GArray *argv;          /* char * */
    GArray *expect_status; /* int64_t */
    char **line;           /* borrows the words of `argv` */
} Settings;

typedef struct {
    Loop *loop;
    const Settings *settings;
    char *path;
    GHashTable *unreaped; /* the set of executions */
} Command;

typedef struct {
    Command *command;
    Request *request; /* NULL once it has its sample */
    pid_t pid;
    int pidfd;
    int tether[2], output[2];
    int excuse[2]; /* gets a byte if the program could not be run */
    Event *exited, *readable;
    GString *tail;
    size_t written;
} Execution;

/* Unlike a list of other values, a command has no short form that a comma would split. */
static bool command_validate(void *data, const Node *map, GError **error)
{
    Settings *settings = data;
    const Node *node = node_get(map, "command");
    if (node->kind != NODE_LIST || !*g_array_index(settings->argv, char *, 0))
        return node_fail(error, node,
                         "a command is a list, such as [redis-cli, llen, jobs]; for a shell, write "
                         "[sh, -c, '...']");
    settings->line = g_new0(char *, settings->argv->len + 1);
    memcpy(settings->line, settings->argv->data, settings->argv->len * sizeof(char *));
    return true;
}

static void command_clear(void *settings)
{
    g_free(((Settings *)settings)->line);
}

char *const *probe_command_line(const ProbeSpec *spec)
{
    return spec->kind == &probe_command ? ((const Settings *)spec->settings)->line : NULL;
}

static const Param params[] = {
    {"command", &param_any_text, offsetof(Settings, argv), "the program and its arguments",
     .flags = PARAM_REQUIRED | PARAM_LIST},
    {"expect_status", &param_integer, offsetof(Settings, expect_status),
     "the exit statuses that count as success", .flags = PARAM_LIST, .fallback = "0",
     .maximum = 255},
    {0},
};

/* The leader is not reaped yet, so its id still names this group and no other. */
static void execution_kill(const Execution *execution)
{
    kill(-execution->pid, SIGKILL);
    kill(execution->pid, SIGKILL);
}

static void execution_free(void *data)
{
    Execution *execution = data;
    g_clear_pointer(&execution->exited, event_free);
    g_clear_pointer(&execution->readable, event_free);
    fd_clear(&execution->pidfd);
    for (int i = 0; i < 2; i++) {
        fd_clear(&execution->tether[i]);
        fd_clear(&execution->output[i]);
        fd_clear(&execution->excuse[i]);
    }
    g_string_free(execution->tail, true);
    g_free(execution);
}

static void command_cancel(G_GNUC_UNUSED void *state, void *work)
{
    Execution *execution = work;
    execution->request = NULL;
    event_del(execution->readable);
    execution_kill(execution);
}

/* False once there is nothing to read for now, or the execution has been given up. */
static bool execution_read(Execution *execution)
{
    char bytes[PIPE_CAPACITY];
    ssize_t count = read(execution->output[0], bytes, sizeof bytes);
    if (count == 0)
        event_del(execution->readable);
    if (count <= 0)
        return false;
    tail_append(execution->tail, bytes, (size_t)count, KEPT_OUTPUT);
    execution->written += (size_t)count;
    if (execution->written <= MAX_OUTPUT)
        return true;
    Request *request = execution->request;
    command_cancel(NULL, execution);
    request_finish(request, SAMPLE_MISSING, "the command wrote over 1 MiB");
    return false;
}

static void execution_on_readable(G_GNUC_UNUSED evutil_socket_t fd, G_GNUC_UNUSED short events,
                                  void *data)
{
    execution_read(data);
}

static bool status_is_expected(const Settings *settings, int status)
{
    ARRAY_FOREACH (const int64_t, expected, settings->expect_status)
        if (*expected == status)
            return true;
    return false;
}

static void execution_judge(const Execution *execution, int status)
{
    Request *request = execution->request;
    char detail[32];
    if (read(execution->excuse[0], detail, 1) == 1) {
        request_finish(request, SAMPLE_MISSING, "the program cannot be run");
        return;
    }
    if (WIFSIGNALED(status)) {
        g_snprintf(detail, sizeof detail, "killed by signal %d", WTERMSIG(status));
        request_finish(request, SAMPLE_FAILED, detail);
        return;
    }
    request_note_reply(request);
    if (status_is_expected(execution->command->settings, WEXITSTATUS(status))) {
        request_note_value(request, output_last_number(execution->tail));
        request_finish(request, SAMPLE_OK, NULL);
        return;
    }
    g_snprintf(detail, sizeof detail, "exit status %d", WEXITSTATUS(status));
    request_finish(request, SAMPLE_FAILED, detail);
}

static void execution_on_exit(G_GNUC_UNUSED evutil_socket_t fd, G_GNUC_UNUSED short events,
                              void *data)
{
    Execution *execution = data;
    execution_kill(execution);
    int status = W_EXITCODE(EXIT_CANNOT_RUN, 0);
    waitpid(execution->pid, &status, WNOHANG);
    for (bool more = execution->request; more;)
        more = execution_read(execution);
    if (execution->request)
        execution_judge(execution, status);
    g_hash_table_remove(execution->command->unreaped, execution);
}

/* An exec can hang on a slow disk, so the parent's descriptors are let go before it. */
G_GNUC_NORETURN static void execution_main(const Execution *execution)
{
    int excuse = execution->excuse[1];
    int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
    if (nothing >= 0 && setpgid(0, 0) == 0 && tether_tie(execution->tether) &&
        dup2(nothing, STDIN_FILENO) >= 0 && dup2(execution->output[1], STDOUT_FILENO) >= 0 &&
        dup2(nothing, STDERR_FILENO) >= 0) {
        close_range(STDERR_FILENO + 1, (unsigned)excuse - 1, 0);
        close_range((unsigned)excuse + 1, UINT_MAX, 0);
        execv(execution->command->path, execution->command->settings->line);
    }
    G_GNUC_UNUSED ssize_t written = write(excuse, "", 1);
    _exit(EXIT_CANNOT_RUN);
}

/* Not posix_spawn, which would hold the loop until the exec is over. */
static bool execution_fork(Execution *execution)
{
    if (pipe2(execution->tether, O_CLOEXEC) < 0 || pipe2(execution->output, O_CLOEXEC) < 0 ||
        pipe2(execution->excuse, O_CLOEXEC | O_NONBLOCK) < 0 ||
        fcntl(execution->output[0], F_SETFL, O_NONBLOCK) < 0)
        return false;
    execution->pid = program_fork();
    if (execution->pid == 0)
        execution_main(execution);
    if (execution->pid < 0)
        return false;
    setpgid(execution->pid, execution->pid);
    fd_clear(&execution->output[1]);
    fd_clear(&execution->excuse[1]);
    execution->pidfd = pidfd_open(execution->pid, 0);
    if (execution->pidfd < 0) {
        execution_kill(execution);
        waitpid(execution->pid, NULL, 0);
    }
    return execution->pidfd >= 0;
}

static void *command_begin(void *state, Request *request, const char **obstacle)
{
    Command *command = state;
    if (g_hash_table_size(command->unreaped) >= MAX_RUNNING) {
        *obstacle = "the command is running " G_STRINGIFY(MAX_RUNNING) " times already";
        return NULL;
    }
    Execution *execution = g_new(Execution, 1);
    *execution = (Execution){command,
                             request,
                             .pidfd = -1,
                             .tether = {-1, -1},
                             .output = {-1, -1},
                             .excuse = {-1, -1},
                             .tail = g_string_new(NULL)};
    if (!execution_fork(execution)) {
        execution_free(execution);
        *obstacle = "Squall cannot start another process";
        return NULL;
    }
    execution->exited =
        event_new(command->loop, execution->pidfd, EV_READ, execution_on_exit, execution);
    execution->readable = event_new(command->loop, execution->output[0], EV_READ | EV_PERSIST,
                                    execution_on_readable, execution);
    event_add(execution->exited, NULL);
    event_add(execution->readable, NULL);
    g_hash_table_add(command->unreaped, execution);
    return execution;
}

static void *command_open(Loop *loop, const ProbeSpec *spec, GError **error)
{
    const Settings *settings = spec->settings;
    char *path = program_find(g_array_index(settings->argv, char *, 0), error);
    if (!path)
        return NULL;
    Command *command = g_new(Command, 1);
    *command =
        (Command){loop, settings, path, g_hash_table_new_full(NULL, NULL, execution_free, NULL)};
    return command;
}

/* Each has been killed. One that is stuck in the kernel must not hold up the end of the run. */
static void command_close(void *state)
{
    Command *command = state;
    Instant deadline = clock_now() + 100 * MILLISECOND;
    g_autoptr(GList) executions = g_hash_table_get_keys(command->unreaped);
    for (const GList *link = executions; link; link = link->next) {
        const Execution *execution = link->data;
        g_poll(&(GPollFD){execution->pidfd, G_IO_IN, 0}, 1,
               (int)MAX((deadline - clock_now()) / MILLISECOND, 0));
        waitpid(execution->pid, NULL, WNOHANG);
    }
    g_hash_table_unref(command->unreaped);
    g_free(command->path);
    g_free(command);
}

static const ProbeMethods command_methods = {command_open, command_begin, command_cancel,
                                             command_close};

const ProbeKind probe_command = {
    .name = "command",
    .summary = "runs a program, and takes its exit status and the number that it prints",
    .params = params,
    .settings_size = sizeof(Settings),
    .measures = MEASURES_REQUESTS | MEASURES_VALUE,
    .rate = 1,
    .offline = true,
    .validate = command_validate,
    .clear = command_clear,
    .methods = &command_methods,
};
