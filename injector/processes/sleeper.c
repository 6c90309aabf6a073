#include "injector/processes/sleeper.h"

#include <signal.h>
#include <sys/pidfd.h>

#include "common/protocol.h"
#include "injector/processes/signals.h"
#include "injector/processes/tripwire.h"
#include "injector/targets/status.h"

struct Sleeper {
    Injector *injector;
    Process process;
    int pidfd;
    Tripwire wire;
    unsigned entry;
    unsigned references; /* the worker's */

    GMutex lock;
    unsigned holds;
    bool stuck; /* the last SIGCONT failed */
};

static bool process_continue(const Process *process, GError **error)
{
    auto_fd pidfd = process_open(process);
    return (pidfd >= 0 && pidfd_send_signal(pidfd, SIGCONT, NULL, 0) == 0) || errno == ESRCH ||
           raise_errno(error, errno, "cannot let PID %d run again", process->pid);
}

static bool sleeper_undo(const json_t *record, GError **error)
{
    Process process = {.pid = (pid_t)message_integer(record, "pid"),
                       .start_time = (uint64_t)message_integer(record, "start_time")};
    return process_continue(&process, error);
}

const JournalKind sleeper_journal_kind = {"pause", sleeper_undo};

/* A tracer's stop, `t`, does not count: it comes and goes with each traced call, and SIGCONT does
 * not end it. */
static bool pid_is_stopped(pid_t pid)
{
    return thread_status(pid).state == 'T';
}

static guint sleeper_hash(const void *sleeper)
{
    return (guint)((const Sleeper *)sleeper)->process.pid;
}

static gboolean sleeper_equal(const void *left, const void *right)
{
    const Sleeper *a = left, *b = right;
    return a->process.pid == b->process.pid && a->process.start_time == b->process.start_time;
}

static void sleeper_free(Sleeper *sleeper)
{
    tripwire_close(&sleeper->wire);
    fd_clear(&sleeper->pidfd);
    g_mutex_clear(&sleeper->lock);
    g_free(sleeper);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Sleeper, sleeper_free)

static SleeperOutcome sleeper_enrol(Sleeper *sleeper, GError **error)
{
    const Process *process = &sleeper->process;
    /* In this order, the pidfd proves that the wire leads to the same process. */
    if (tripwire_open(&sleeper->wire, process->pid))
        sleeper->pidfd = process_open(process);
    if (sleeper->pidfd < 0 && errno == ESRCH)
        return SLEEPER_GONE;
    if (sleeper->pidfd < 0) {
        error_set_errno(error, errno, "cannot get hold of PID %d", process->pid);
        return SLEEPER_FAILED;
    }
    if (pid_is_stopped(process->pid))
        return SLEEPER_FOREIGN;
    g_autofree char *what = g_strdup_printf("a pause of %s (PID %d)", process->name, process->pid);
    g_autoptr(json_t) record =
        json_pack("{si sI}", "pid", process->pid, "start_time", (json_int_t)process->start_time);
    sleeper->entry =
        journal_add(sleeper->injector->journal, &sleeper_journal_kind, what, record, error);
    return sleeper->entry ? SLEEPER_READY : SLEEPER_FAILED;
}

SleeperOutcome sleeper_acquire(Injector *injector, const Process *process, Sleeper **sleeper,
                               GError **error)
{
    g_autoptr(Sleeper) fresh = g_new(Sleeper, 1);
    *fresh = (Sleeper){.injector = injector, .process = *process, .pidfd = -1, .wire = {{-1, -1}}};
    g_mutex_init(&fresh->lock);
    Sleeper *shared = injector->sleepers ? g_hash_table_lookup(injector->sleepers, fresh) : NULL;
    if (!shared) {
        SleeperOutcome outcome = sleeper_enrol(fresh, error);
        if (outcome != SLEEPER_READY)
            return outcome;
        if (!injector->sleepers)
            injector->sleepers = g_hash_table_new(sleeper_hash, sleeper_equal);
        shared = g_steal_pointer(&fresh);
        g_hash_table_add(injector->sleepers, shared);
    }
    shared->references++;
    *sleeper = shared;
    return SLEEPER_READY;
}

bool sleeper_release(Sleeper *sleeper, GError **error)
{
    if (--sleeper->references)
        return true;
    Injector *injector = sleeper->injector;
    bool runs = !sleeper->stuck || process_continue(&sleeper->process, error);
    if (runs)
        journal_remove(injector->journal, sleeper->entry);
    g_hash_table_remove(injector->sleepers, sleeper);
    if (!g_hash_table_size(injector->sleepers))
        g_clear_pointer(&injector->sleepers, g_hash_table_unref);
    sleeper_free(sleeper);
    return runs;
}

static SleeperOutcome sleeper_stop(const Sleeper *sleeper)
{
    if (sleeper_has_ended(sleeper))
        return SLEEPER_GONE;
    if (!sleeper->stuck && pid_is_stopped(sleeper->process.pid))
        return SLEEPER_FOREIGN;
    tripwire_arm(&sleeper->wire, true);
    if (pidfd_send_signal(sleeper->pidfd, SIGSTOP, NULL, 0) == 0)
        return SLEEPER_READY;
    int cause = errno;
    tripwire_arm(&sleeper->wire, false);
    errno = cause;
    return cause == ESRCH ? SLEEPER_GONE : SLEEPER_FAILED;
}

SleeperOutcome sleeper_hold(Sleeper *sleeper)
{
    g_mutex_lock(&sleeper->lock);
    SleeperOutcome outcome = sleeper->holds ? SLEEPER_READY : sleeper_stop(sleeper);
    sleeper->holds += outcome == SLEEPER_READY;
    g_mutex_unlock(&sleeper->lock);
    return outcome;
}

/* On a process that is still stopped the signal stays pending, and SIGCONT discards it. */
void sleeper_insist(const Sleeper *sleeper)
{
    pidfd_send_signal(sleeper->pidfd, SIGSTOP, NULL, 0);
}

void sleeper_let_go(Sleeper *sleeper)
{
    g_mutex_lock(&sleeper->lock);
    if (--sleeper->holds == 0) {
        bool runs = pidfd_send_signal(sleeper->pidfd, SIGCONT, NULL, 0) == 0 || errno == ESRCH;
        sleeper->stuck = !runs;
        tripwire_arm(&sleeper->wire, !runs);
    }
    g_mutex_unlock(&sleeper->lock);
}

bool sleeper_has_ended(const Sleeper *sleeper)
{
    return pidfd_ends_within(sleeper->pidfd, 0);
}
