#include "common/child.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/pidfd.h>
#include <sys/uio.h>
#include <sys/wait.h>

#define STOP_GRACE (2 * SECOND)
#define KEPT_OUTPUT 2048
#define PIPE_CAPACITY (64 * 1024)

struct Child {
    pid_t pid;
    int pidfd; /* -1 once it is reaped */
    bool held, stopping;

    /* A held child waits to read from this pipe. For another, it is the tether: see tether_tie. */
    int pipe[2];

    int keeper_end; /* with a filter, until it is taken; else -1 */

    int output[2]; /* of one that is captured, as is `tail` */
    GString *tail;

    Event *exited, *overdue, *readable;
    ChildExited on_exit;
    void *context;
};

bool streams_quieten(void)
{
    auto_fd nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
    return nothing >= 0 && dup2(nothing, STDIN_FILENO) >= 0 &&
           dup2(STDERR_FILENO, STDOUT_FILENO) >= 0;
}

static bool enter_step(const Child *child)
{
    if (child->tail && dup2(child->output[1], STDERR_FILENO) < 0)
        return false;
    if (setpgid(0, 0) < 0 || !tether_tie(child->pipe) || !streams_quieten())
        return false;
    /* An exec can hang on a slow disk, and an agent's descriptors keep faults in place. */
    if (child->tail)
        close_range(STDERR_FILENO + 1, UINT_MAX, 0);
    return true;
}

G_GNUC_NORETURN static void child_main(const Child *child, const char *path, char *const *argv,
                                       const Gate *gate)
{
    if (gate)
        close(child->pipe[1]);
    if (gate ? gate->pass(gate->context, child->pipe[0]) : enter_step(child))
        execve(path, argv, gate ? gate->environment : environ);
    const char *words[] = {"squall: cannot run ", path, ": ", strerrordesc_np(errno), "\n"};
    struct iovec parts[G_N_ELEMENTS(words)];
    for (size_t i = 0; i < G_N_ELEMENTS(words); i++)
        parts[i] = (struct iovec){(char *)words[i], strlen(words[i])};
    G_GNUC_UNUSED ssize_t written = writev(STDERR_FILENO, parts, G_N_ELEMENTS(parts));
    _exit(EXIT_CANNOT_RUN);
}

/* The leader is not reaped yet, so its id still names this group and no other. */
static void child_signal(const Child *child, int number)
{
    if (child->pidfd < 0)
        return;
    if (child->held || getpgid(child->pid) != child->pid)
        pidfd_send_signal(child->pidfd, number, NULL, 0);
    if (!child->held)
        kill(-child->pid, number);
}

/* Reads what a pipe can hold, which is all that a program that has exited can have left. */
static void child_read(Child *child)
{
    char bytes[PIPE_CAPACITY];
    ssize_t count = read(child->output[0], bytes, sizeof bytes);
    if (count == 0)
        event_del(child->readable);
    if (count > 0)
        tail_append(child->tail, bytes, (size_t)count, KEPT_OUTPUT);
}

static void child_on_readable(evutil_socket_t fd G_GNUC_UNUSED, short events G_GNUC_UNUSED,
                              void *data)
{
    child_read(data);
}

static void child_on_exit(evutil_socket_t fd G_GNUC_UNUSED, short events G_GNUC_UNUSED, void *data)
{
    Child *child = data;
    if (child->stopping)
        child_signal(child, SIGKILL);
    tether_cut(child->pipe);
    int status = W_EXITCODE(EXIT_CANNOT_RUN, 0);
    TEMP_FAILURE_RETRY(waitpid(child->pid, &status, 0));
    fd_clear(&child->pidfd);
    fd_clear(&child->pipe[0]);
    fd_clear(&child->pipe[1]);
    if (child->tail)
        child_read(child);
    child->on_exit(child->context, child, status);
}

static void child_on_overdue(evutil_socket_t fd G_GNUC_UNUSED, short events G_GNUC_UNUSED,
                             void *data)
{
    child_signal(data, SIGKILL);
}

static bool child_fork(Child *child, const char *path, char *const *argv, const Gate *gate)
{
    if (pipe2(child->pipe, O_CLOEXEC) < 0)
        return false;
    if (child->tail &&
        (pipe2(child->output, O_CLOEXEC) < 0 || fcntl(child->output[0], F_SETFL, O_NONBLOCK) < 0))
        return false;
    child->pid = program_fork();
    if (child->pid == 0)
        child_main(child, path, argv, gate);
    if (child->pid < 0)
        return false;
    fd_clear(&child->output[1]);
    if (!child->held)
        setpgid(child->pid, child->pid);
    child->pidfd = pidfd_open(child->pid, 0);
    if (child->pidfd < 0)
        kill(child->pid, SIGKILL);
    return child->pidfd >= 0;
}

static Child *child_new(Loop *loop, char *const *argv, const Gate *gate, bool captured,
                        ChildExited on_exit, void *context, GError **error)
{
    g_autofree char *path = program_find(argv[0], error);
    if (!path)
        return NULL;
    Child *child = g_new(Child, 1);
    *child = (Child){.pidfd = -1,
                     .held = gate,
                     .pipe = {-1, -1},
                     .keeper_end = -1,
                     .output = {-1, -1},
                     .tail = captured ? g_string_new(NULL) : NULL,
                     .on_exit = on_exit,
                     .context = context};
    if (!child_fork(child, path, argv, gate)) {
        error_set_errno(error, errno, "cannot start %s", argv[0]);
        child_free(child);
        return NULL;
    }
    child->exited = event_new(loop, child->pidfd, EV_READ, child_on_exit, child);
    child->overdue = evtimer_new(loop, child_on_overdue, child);
    event_add(child->exited, NULL);
    if (captured) {
        child->readable =
            event_new(loop, child->output[0], EV_READ | EV_PERSIST, child_on_readable, child);
        event_add(child->readable, NULL);
    }
    return child;
}

Child *child_start(Loop *loop, char *const *argv, ChildExited on_exit, void *context,
                   GError **error)
{
    return child_new(loop, argv, NULL, false, on_exit, context, error);
}

Child *child_capture(Loop *loop, char *const *argv, ChildExited on_exit, void *context,
                     GError **error)
{
    return child_new(loop, argv, NULL, true, on_exit, context, error);
}

const GString *child_output(const Child *child)
{
    return child->tail;
}

Child *child_start_gated(Loop *loop, char *const *argv, const Gate *gate, ChildExited on_exit,
                         void *context, GError **error)
{
    Child *child = child_new(loop, argv, gate, false, on_exit, context, error);
    if (child)
        child->keeper_end = g_steal_fd(gate->keeper_end);
    return child;
}

bool child_release(Child *child, GError **error)
{
    if (child->pidfd < 0)
        return raise_error(error, ERROR_REFUSED, "the command was killed before it could start");
    return write(child->pipe[1], "", 1) == 1 ||
           raise_errno(error, errno, "cannot start the command");
}

int child_take_keeper_end(Child *child)
{
    return g_steal_fd(&child->keeper_end);
}

pid_t child_pid(const Child *child)
{
    return child->pid;
}

void child_stop(Child *child)
{
    child->stopping = true;
    child_signal(child, SIGTERM);
    child_signal(child, SIGCONT);
    timer_set(child->overdue, clock_now() + STOP_GRACE);
}

void child_free(Child *child)
{
    child_signal(child, SIGKILL);
    /* One that was stopped in vain cannot be waited for. */
    if (child->pidfd >= 0 && !child->stopping)
        TEMP_FAILURE_RETRY(waitpid(child->pid, NULL, 0));
    g_clear_pointer(&child->exited, event_free);
    g_clear_pointer(&child->overdue, event_free);
    g_clear_pointer(&child->readable, event_free);
    fd_clear(&child->pidfd);
    fd_clear(&child->pipe[0]);
    fd_clear(&child->pipe[1]);
    fd_clear(&child->keeper_end);
    fd_clear(&child->output[0]);
    fd_clear(&child->output[1]);
    if (child->tail)
        g_string_free(child->tail, true);
    g_free(child);
}
