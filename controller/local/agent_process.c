#include "controller/local/agent_process.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/pidfd.h>
#include <sys/wait.h>

#include "common/policy.h"
#include "common/protocol.h"
#include "common/self.h"
#include "controller/verdict.h"

#define COMPLAINT_MAX_BYTES 4096

struct AgentProcess {
    int pidfd, pipe;
    Event *exited, *readable;
    GString *complaint;
    siginfo_t end; /* zeroes, until it is reaped */
    AgentStarted on_started;
    void *context;
};

/* Returns its pidfd, or -1. */
static int agent_spawn(const char *flag, int complaints)
{
    const char *policy = policy_path(flag);
    const char *argv[] = {"squall", "agent", "--on-demand", policy ? "--policy" : NULL,
                          policy,   NULL};
    g_auto(GStrv) environment =
        g_environ_setenv(g_get_environ(), "SQUALL_STATE_DIR", state_directory(), true);
    const SelfLaunch launch = {
        .argv = argv,
        .environment = environment,
        .flags = POSIX_SPAWN_SETSID | SELF_FRESH_SIGNALS,
        .descriptors = {-1, -1, complaints},
        .count = 3,
    };
    return self_spawn(&launch, NULL);
}

static void agent_process_reap(AgentProcess *process)
{
    if (!process->end.si_pid)
        waitid(P_PIDFD, process->pidfd, &process->end, WEXITED | WNOHANG);
}

/* The text and the exit status, which says what sort of error it is, arrive in either order. */
static void agent_process_complain(AgentProcess *process)
{
    if (process->complaint->len == 0 || event_pending(process->readable, EV_READ, NULL) ||
        event_pending(process->exited, EV_READ, NULL))
        return;
    int status = process->end.si_code == CLD_EXITED ? process->end.si_status : VERDICT_ERROR;
    g_autoptr(GError) error =
        g_error_new(SQUALL_ERROR, (int)verdict_error_code((Verdict)status),
                    "the agent could not start: %s", g_strstrip(process->complaint->str));
    process->on_started(process->context, error);
}

static void agent_process_on_exit(evutil_socket_t fd G_GNUC_UNUSED, short events G_GNUC_UNUSED,
                                  void *process)
{
    agent_process_reap(process);
    agent_process_complain(process);
}

static void agent_process_read(evutil_socket_t fd, short events G_GNUC_UNUSED, void *data)
{
    AgentProcess *process = data;
    char buffer[512];
    ssize_t count = read(fd, buffer, sizeof buffer);
    if (count > 0 && process->complaint->len < COMPLAINT_MAX_BYTES)
        g_string_append_len(process->complaint, buffer, count);
    if (count > 0 || (count < 0 && errno == EINTR))
        return;
    event_del(process->readable);
    if (process->complaint->len == 0)
        process->on_started(process->context, NULL);
    else
        agent_process_complain(process);
}

AgentProcess *agent_process_start(Loop *loop, const char *policy, AgentStarted on_started,
                                  void *context, GError **error)
{
    int ends[2] = {-1, -1};
    bool piped = pipe2(ends, O_CLOEXEC) == 0;
    auto_fd ours = ends[0];
    auto_fd theirs = ends[1];
    int pidfd = piped ? agent_spawn(policy, theirs) : -1;
    if (pidfd < 0) {
        error_set_errno(error, errno, "cannot start the agent");
        return NULL;
    }
    AgentProcess *process = g_new(AgentProcess, 1);
    *process = (AgentProcess){
        .pidfd = pidfd,
        .pipe = g_steal_fd(&ours),
        .complaint = g_string_new(NULL),
        .on_started = on_started,
        .context = context,
    };
    process->exited = event_new(loop, process->pidfd, EV_READ, agent_process_on_exit, process);
    process->readable =
        event_new(loop, process->pipe, EV_READ | EV_PERSIST, agent_process_read, process);
    event_add(process->exited, NULL);
    event_add(process->readable, NULL);
    return process;
}

void agent_process_free(AgentProcess *process)
{
    agent_process_reap(process);
    event_free(process->exited);
    event_free(process->readable);
    fd_clear(&process->pidfd);
    fd_clear(&process->pipe);
    g_string_free(process->complaint, true);
    g_free(process);
}
