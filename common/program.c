#include "common/program.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

char *program_find(const char *program, GError **error)
{
    char *path = g_find_program_in_path(program);
    if (!path)
        g_set_error(error, SQUALL_ERROR, ERROR_REFUSED,
                    strchr(program, '/') ? "'%s' is not an executable file"
                                         : "there is no program '%s' in PATH",
                    program);
    return path;
}

/* Handlers go, since they would speak for the parent. What Squall inherited as ignored stays so. */
static void signals_reset(void)
{
    for (int number = 1; number < NSIG; number++) {
        struct sigaction action;
        if (sigaction(number, NULL, &action) == 0 &&
            (action.sa_handler != SIG_IGN || number == SIGPIPE))
            sigaction(number, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    }
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
}

pid_t program_fork(void)
{
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pid_t pid = fork();
    if (pid == 0)
        signals_reset();
    else
        pthread_sigmask(SIG_SETMASK, &before, NULL);
    return pid;
}

/* When one end of a pipe is closed for good, the kernel signals the owner of the other. Once the
 * child has done exec, only the parent holds the ends, so its death kills the whole group.
 * PR_SET_PDEATHSIG would reach the leader alone, and not a set-uid one. */
bool tether_tie(const int ends[2])
{
    for (int i = 0; i < 2; i++)
        if (fcntl(ends[i], F_SETOWN, -getpid()) < 0 || fcntl(ends[i], F_SETSIG, SIGKILL) < 0 ||
            fcntl(ends[i], F_SETFL, O_ASYNC) < 0)
            return false;
    return true;
}

void tether_cut(const int ends[2])
{
    for (int i = 0; i < 2; i++)
        fcntl(ends[i], F_SETFL, 0);
}

void program_reap(int pidfd)
{
    waitid(P_PIDFD, pidfd, &(siginfo_t){0}, WEXITED);
    close(pidfd);
}

static void program_on_exit(evutil_socket_t pidfd, short what G_GNUC_UNUSED,
                            void *context G_GNUC_UNUSED)
{
    program_reap(pidfd);
}

void program_reap_later(Loop *loop, int pidfd)
{
    event_base_once(loop, pidfd, EV_READ, program_on_exit, NULL, NULL);
}

void tail_append(GString *tail, const char *bytes, size_t count, size_t limit)
{
    g_string_append_len(tail, bytes, (gssize)count);
    if (tail->len > limit)
        g_string_erase(tail, 0, (gssize)(tail->len - limit));
}
