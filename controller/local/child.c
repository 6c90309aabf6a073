#include "controller/local/child.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include "controller/local/caller.h"
#include "injector/kinds.h"

#define STOP_GRACE (2 * SECOND)

struct Child {
    pid_t pid;
    int pidfd; /* -1 once it is reaped */
    bool held, stopping;

    /* A held child waits to read from this pipe. For another, it is the tether: see tether_tie. */
    int pipe[2];

    int keeper_end; /* with a filter, until it is taken; else -1 */

    Event *exited, *overdue;
    ChildExited on_exit;
    void *context;
};

/* All that the child needs, found before the fork, since other threads may hold locks. */
typedef struct {
    const char *path;
    char *const *argv;
    const Caller *caller; /* of a held child */
    bool quiet;
    GBytes *filter;
    int keeper; /* with a filter: the child's end of the socket to its keeper */
    pid_t parent;
} Program;

static bool streams_quieten(void)
{
    auto_fd nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
    return nothing >= 0 && dup2(nothing, STDIN_FILENO) >= 0 &&
           dup2(STDERR_FILENO, STDOUT_FILENO) >= 0;
}

static bool enter_step(const Child *child)
{
    return setpgid(0, 0) == 0 && tether_tie(child->pipe) && streams_quieten();
}

static bool enter_held(const Child *child, const Program *program)
{
    /* A process that is called squall is never a fault's victim. */
    prctl(PR_SET_NAME, "held-command");
    close(child->pipe[1]);
    if (program->filter)
        close(child->keeper_end);
    if (program->quiet && !streams_quieten())
        return false;
    char released = 0;
    if (TEMP_FAILURE_RETRY(read(child->pipe[0], &released, 1)) != 1)
        _exit(EXIT_CANNOT_RUN);
    /* Only root may load a filter and still let set-uid programs work. */
    if (program->filter && !filter_enter(program->filter, program->keeper))
        return false;
    /* A change of user clears the parent-death signal, so that comes second. */
    if (!caller_become(program->caller) || prctl(PR_SET_PDEATHSIG, SIGTERM) < 0)
        return false;
    if (getppid() != program->parent)
        _exit(EXIT_CANNOT_RUN);
    return true;
}

G_GNUC_NORETURN static void child_main(const Child *child, const Program *program)
{
    if (child->held ? enter_held(child, program) : enter_step(child))
        execve(program->path, program->argv, child->held ? program->caller->environment : environ);
    const char *words[] = {"squall: cannot run ", program->path, ": ", strerrordesc_np(errno),
                           "\n"};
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
    child->on_exit(child->context, child, status);
}

static void child_on_overdue(evutil_socket_t fd G_GNUC_UNUSED, short events G_GNUC_UNUSED,
                             void *data)
{
    child_signal(data, SIGKILL);
}

static bool child_fork(Child *child, Program *program)
{
    int ends[2] = {-1, -1};
    if (pipe2(child->pipe, O_CLOEXEC) < 0 ||
        (program->filter && socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0))
        return false;
    child->keeper_end = ends[0];
    /* Only the child keeps this end, so that its exec shows as a hang-up. */
    auto_fd keeper = ends[1];
    program->keeper = keeper;
    child->pid = program_fork();
    if (child->pid == 0)
        child_main(child, program);
    if (child->pid < 0)
        return false;
    if (!child->held)
        setpgid(child->pid, child->pid);
    child->pidfd = pidfd_open(child->pid, 0);
    if (child->pidfd < 0)
        kill(child->pid, SIGKILL);
    return child->pidfd >= 0;
}

static Child *child_new(Loop *loop, char *const *argv, const Caller *caller, bool quiet,
                        GBytes *filter, ChildExited on_exit, void *context, GError **error)
{
    g_autofree char *path = program_find(argv[0], error);
    if (!path)
        return NULL;
    Child *child = g_new(Child, 1);
    *child = (Child){.pidfd = -1,
                     .held = caller,
                     .pipe = {-1, -1},
                     .keeper_end = -1,
                     .on_exit = on_exit,
                     .context = context};
    if (!child_fork(child, &(Program){path, argv, caller, quiet, filter, -1, getpid()})) {
        error_set_errno(error, errno, "cannot start %s", argv[0]);
        child_free(child);
        return NULL;
    }
    child->exited = event_new(loop, child->pidfd, EV_READ, child_on_exit, child);
    child->overdue = evtimer_new(loop, child_on_overdue, child);
    event_add(child->exited, NULL);
    return child;
}

Child *child_start(Loop *loop, char *const *argv, ChildExited on_exit, void *context,
                   GError **error)
{
    return child_new(loop, argv, NULL, true, NULL, on_exit, context, error);
}

Child *child_hold(Loop *loop, char *const *argv, bool quiet, GBytes *filter, ChildExited on_exit,
                  void *context, GError **error)
{
    g_auto(Caller) caller = {0};
    if (!caller_find(&caller, error))
        return NULL;
    return child_new(loop, argv, &caller, quiet, filter, on_exit, context, error);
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
    fd_clear(&child->pidfd);
    fd_clear(&child->pipe[0]);
    fd_clear(&child->pipe[1]);
    fd_clear(&child->keeper_end);
    g_free(child);
}
