#include "agent/guard.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/pidfd.h>
#include <sys/socket.h>

#include "agent/warden.h"
#include "common/program.h"

/* Loading a program on a busy host takes far longer than answering a beat. */
#define START_PATIENCE (10 * WARDEN_PATIENCE)

struct Guard {
    Loop *loop;
    int lock;
    GuardHandlers handlers;
    void *context;
    unsigned users;
    Event *tick;

    /* Of the present warden. `readable` is NULL if there is none. */
    Event *readable;
    int socket, pidfd;
    bool started, watching;
    int missed;
};

/* Returns 0 or an errno. */
static int warden_spawn(int socket, int lock, pid_t *pid)
{
    /* The copies lie above the numbers that they are about to be given. */
    auto_fd self = pidfd_open(getpid(), 0);
    auto_fd high_self = self < 0 ? -1 : fcntl(self, F_DUPFD_CLOEXEC, WARDEN_FIRST_UNUSED);
    auto_fd high_socket = fcntl(socket, F_DUPFD_CLOEXEC, WARDEN_FIRST_UNUSED);
    auto_fd high_lock = fcntl(lock, F_DUPFD_CLOEXEC, WARDEN_FIRST_UNUSED);
    if (high_self < 0 || high_socket < 0 || high_lock < 0)
        return errno;

    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        posix_spawn_file_actions_addopen(&files, fd, "/dev/null", O_RDWR, 0);
    posix_spawn_file_actions_adddup2(&files, high_socket, WARDEN_SOCKET);
    posix_spawn_file_actions_adddup2(&files, high_lock, WARDEN_LOCK);
    posix_spawn_file_actions_adddup2(&files, high_self, WARDEN_AGENT_PIDFD);
    posix_spawn_file_actions_addclosefrom_np(&files, WARDEN_FIRST_UNUSED);

    /* It inherits the agent's blocked signals, which covers the time until it ignores them. */
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
    char *arguments[] = {"squall", "warden", NULL};
    int failure = posix_spawn(pid, "/proc/self/exe", &files, &attributes, arguments, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    return failure;
}

static void on_readable(evutil_socket_t fd, short what, void *context);

static bool guard_start(Guard *guard, GError **error)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return raise_errno(error, errno, "cannot start the warden");
    auto_fd ours = ends[0];
    auto_fd theirs = ends[1];
    pid_t pid = 0;
    int failure = warden_spawn(theirs, guard->lock, &pid);
    if (failure)
        return raise_errno(error, failure, "cannot start the warden");
    /* This cannot run out of descriptors: warden_spawn has just closed four. */
    guard->pidfd = pidfd_open(pid, 0);
    guard->socket = g_steal_fd(&ours);
    guard->readable =
        event_new(guard->loop, guard->socket, EV_READ | EV_PERSIST, on_readable, guard);
    event_add(guard->readable, NULL);
    return true;
}

/* Returns the warden's pidfd, for reaping. */
static int guard_kill(Guard *guard)
{
    pidfd_send_signal(guard->pidfd, SIGKILL, NULL, 0);
    g_clear_pointer(&guard->readable, event_free);
    fd_clear(&guard->socket);
    guard->started = guard->watching = false;
    guard->missed = 0;
    return g_steal_fd(&guard->pidfd);
}

static void guard_lose(Guard *guard, const char *reason)
{
    /* One that never came up is tried again only when it is needed. */
    bool replace = guard->started;
    program_reap_later(guard->loop, guard_kill(guard));
    guard->handlers.on_lost(guard->context, reason);
    if (replace)
        guard_start(guard, NULL);
}

static void on_readable(evutil_socket_t fd, short what G_GNUC_UNUSED, void *context)
{
    Guard *guard = context;
    char byte;
    ssize_t length = recv(fd, &byte, 1, MSG_DONTWAIT);
    if (length < 0 && errno == EAGAIN)
        return;
    if (length != 1) {
        guard_lose(guard, "the agent's warden died");
        return;
    }
    guard->started = true;
    guard->missed = 0;
    if (byte == WARDEN_BEAT && guard->users > 0 && !guard->watching) {
        guard->watching = true;
        guard->handlers.on_watching(guard->context);
    }
}

static void guard_send(const Guard *guard, char byte)
{
    if (guard->readable)
        send(guard->socket, &byte, 1, MSG_DONTWAIT | MSG_NOSIGNAL);
}

static void on_tick(evutil_socket_t fd G_GNUC_UNUSED, short what G_GNUC_UNUSED, void *context)
{
    Guard *guard = context;
    g_autoptr(GError) error = NULL;
    timer_set(guard->tick, clock_now() + WARDEN_INTERVAL);
    if (!guard->readable && !guard_start(guard, &error))
        guard->handlers.on_lost(guard->context, error->message);
    else if (guard->missed++ >= (guard->started ? WARDEN_PATIENCE : START_PATIENCE))
        guard_lose(guard, "the agent's warden stopped answering");
    guard_send(guard, WARDEN_BEAT);
}

Guard *guard_new(Loop *loop, int lock, const GuardHandlers *handlers, void *context, GError **error)
{
    g_autofree Guard *guard = g_new(Guard, 1);
    *guard = (Guard){.loop = loop, .lock = lock, .handlers = *handlers, .context = context};
    if (!guard_start(guard, error))
        return NULL;
    guard->tick = evtimer_new(loop, on_tick, guard);
    return g_steal_pointer(&guard);
}

void guard_acquire(Guard *guard)
{
    if (guard->users++ == 0)
        timer_set(guard->tick, clock_now());
}

void guard_release(Guard *guard)
{
    if (--guard->users > 0)
        return;
    timer_set(guard->tick, NEVER);
    guard->watching = false;
    guard_send(guard, WARDEN_REST);
}

bool guard_is_watching(const Guard *guard)
{
    return guard->watching;
}

void guard_free(Guard *guard)
{
    if (!guard)
        return;
    if (guard->readable)
        program_reap(guard_kill(guard));
    event_free(guard->tick);
    g_free(guard);
}
