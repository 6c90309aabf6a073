#include "agent/guard.h"

#include <signal.h>
#include <sys/pidfd.h>
#include <sys/socket.h>

#include "agent/warden.h"
#include "common/program.h"
#include "common/self.h"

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

/* Returns its pidfd, or -1. It inherits the agent's blocked signals, which covers the time until it
 * ignores them. */
static int warden_spawn(int socket, int lock)
{
    auto_fd self = pidfd_open(getpid(), 0);
    const SelfLaunch launch = {
        .argv = (const char *[]){"squall", "warden", NULL},
        .flags = POSIX_SPAWN_SETSID,
        .descriptors =
            {-1, -1,
             -1, [WARDEN_SOCKET] = socket, [WARDEN_LOCK] = lock, [WARDEN_AGENT_PIDFD] = self},
        .count = WARDEN_FIRST_UNUSED,
    };
    return self < 0 ? -1 : self_spawn(&launch, NULL);
}

static void on_readable(evutil_socket_t fd, short what, void *context);

static bool guard_start(Guard *guard, GError **error)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return raise_errno(error, errno, "cannot start the warden");
    auto_fd ours = ends[0];
    auto_fd theirs = ends[1];
    guard->pidfd = warden_spawn(theirs, guard->lock);
    if (guard->pidfd < 0)
        return raise_errno(error, errno, "cannot start the warden");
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
