#include "injector/syscalls/ptrace/muster.h"

#include <fcntl.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include "common/target.h"
#include "injector/syscalls/ptrace/registers.h"
#include "injector/targets/status.h"

/* Without EXITKILL: the target must outlive the agent. */
#define OPTIONS                                                                                    \
    (PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACECLONE | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK |      \
     PTRACE_O_TRACEEXEC)

static bool status_is_alive(ThreadStatus status)
{
    return status.state && status.state != 'Z' && status.state != 'X';
}

/* pid_t */
static GArray *process_threads(pid_t pid)
{
    GArray *threads = g_array_new(false, false, sizeof(pid_t));
    g_autofree char *path = g_strdup_printf("/proc/%d/task", pid);
    g_autoptr(GDir) folder = g_dir_open(path, 0, NULL);
    for (const char *name; folder && (name = g_dir_read_name(folder));) {
        pid_t thread = (pid_t)strtol(name, NULL, 10);
        g_array_append_val(threads, thread);
    }
    return threads;
}

static bool process_refuse(const Process *process, int number, GError **error)
{
    return raise_error(error, ERROR_REFUSED,
                       "PID %d may not be traced (%s): Squall needs CAP_SYS_PTRACE, and leave "
                       "from any security module",
                       process->pid, g_strerror(number));
}

bool process_check_traceable(const Process *process, GError **error)
{
    g_autoptr(GArray) threads = process_threads(process->pid);
    ARRAY_FOREACH (const pid_t, thread, threads) {
        pid_t tracer = thread_status(*thread).tracer;
        pid_t owner = tracer ? thread_status(tracer).process : 0;
        if (owner && owner != getpid())
            return raise_error(error, ERROR_REFUSED,
                               "PID %d is already traced by PID %d, and can have only one tracer",
                               process->pid, owner);
    }
    /* Opening this takes the same right as attaching. */
    g_autofree char *path = g_strdup_printf("/proc/%d/mem", process->pid);
    auto_fd memory = open(path, O_RDONLY | O_CLOEXEC);
    return memory >= 0 || (errno != EACCES && errno != EPERM) ||
           process_refuse(process, errno, error);
}

static void subject_free(void *data)
{
    Subject *subject = data;
    g_ptr_array_unref(subject->watches);
    g_free(subject);
}

static void tracee_free(void *data)
{
    Tracee *tracee = data;
    g_array_unref(tracee->charges);
    g_free(tracee);
}

void muster_init(Muster *muster)
{
    muster->subjects = g_hash_table_new_full(NULL, NULL, NULL, subject_free);
    muster->tracees = g_hash_table_new_full(NULL, NULL, NULL, tracee_free);
    muster->held = g_hash_table_new(NULL, NULL);
}

void muster_clear(Muster *muster)
{
    g_hash_table_unref(muster->held);
    g_hash_table_unref(muster->tracees);
    g_hash_table_unref(muster->subjects);
}

static Subject *muster_subject(const Muster *muster, pid_t pid)
{
    return g_hash_table_lookup(muster->subjects, GINT_TO_POINTER(pid));
}

/* A process that is new to the muster inherits the watches of `parent`, which may be NULL. */
static Tracee *muster_add(Muster *muster, pid_t thread, pid_t pid, const Subject *parent)
{
    Subject *subject = muster_subject(muster, pid);
    if (!subject) {
        subject = g_new(Subject, 1);
        *subject = (Subject){
            pid, 0, parent ? g_ptr_array_copy(parent->watches, NULL, NULL) : g_ptr_array_new()};
        g_hash_table_insert(muster->subjects, GINT_TO_POINTER(pid), subject);
    }
    subject->threads++;
    Tracee *tracee = g_new(Tracee, 1);
    *tracee = (Tracee){.subject = subject,
                       .call = {.thread = thread, .number = -1},
                       .wait.since = clock_now(),
                       .charges = g_array_new(false, false, sizeof(Charge))};
    g_hash_table_insert(muster->tracees, GINT_TO_POINTER(thread), tracee);
    return tracee;
}

Tracee *muster_find(Muster *muster, pid_t thread)
{
    Tracee *tracee = g_hash_table_lookup(muster->tracees, GINT_TO_POINTER(thread));
    if (tracee)
        return tracee;
    ThreadStatus status = thread_status(thread);
    return status.tracer == gettid()
               ? muster_add(muster, thread, status.process, muster_subject(muster, status.parent))
               : NULL;
}

void muster_forget(Muster *muster, pid_t thread)
{
    Tracee *tracee = g_hash_table_lookup(muster->tracees, GINT_TO_POINTER(thread));
    if (!tracee)
        return;
    if (--tracee->subject->threads == 0)
        g_hash_table_remove(muster->subjects, GINT_TO_POINTER(tracee->subject->pid));
    g_hash_table_remove(muster->held, tracee);
    g_hash_table_remove(muster->tracees, GINT_TO_POINTER(thread));
}

void muster_break_wait(Muster *muster)
{
    if (atomic_exchange(&muster->seizing, false))
        siglongjmp(muster->way_out, 1);
}

/* Returns 0 or an errno. After EINTR the thread may or may not have been seized. */
static int muster_try_seize(Muster *muster, pid_t thread)
{
    if (sigsetjmp(muster->way_out, true))
        return EINTR;
    muster->seizing = true;
    long result = ptrace(PTRACE_SEIZE, thread, 0, OPTIONS);
    muster->seizing = false;
    return result < 0 ? errno : 0;
}

/* Reaps the dead threads of a process, but for its first. */
static void muster_bury(Muster *muster, pid_t pid)
{
    g_autoptr(GArray) threads = process_threads(pid);
    ARRAY_FOREACH (const pid_t, thread, threads) {
        siginfo_t news = {0};
        if (*thread != pid &&
            waitid(P_PID, (id_t)*thread, &news, WEXITED | WNOHANG | WNOWAIT | __WALL) == 0 &&
            news.si_pid && news.si_code != CLD_TRAPPED && news.si_code != CLD_STOPPED &&
            waitpid(*thread, NULL, WNOHANG | __WALL) > 0)
            muster_forget(muster, *thread);
    }
}

/* Seizing waits for an exec in progress, which waits for the tracer to reap the threads that it has
 * killed. Returns 0 or an errno. */
static int muster_seize_thread(Muster *muster, pid_t thread, pid_t pid)
{
    int failure;
    while ((failure = muster_try_seize(muster, thread)) == EINTR) {
        if (thread_status(thread).tracer == gettid())
            return 0;
        muster_bury(muster, pid);
    }
    return failure;
}

/* A thread that has made an exec meanwhile now has the id of its process. */
static void muster_greet(Muster *muster, pid_t thread, pid_t pid)
{
    if (thread_status(thread).tracer != gettid())
        thread = pid;
    if (thread == pid && thread_status(pid).tracer != gettid())
        return;
    Tracee *tracee = g_hash_table_lookup(muster->tracees, GINT_TO_POINTER(thread))
                         ?: muster_add(muster, thread, pid, NULL);
    tracee->fresh = true;
    registers_foresee(&tracee->call);
    ptrace(PTRACE_INTERRUPT, thread, 0, 0);
}

/* Returns how many threads it has newly seized or just missed, or -1 with errno set. */
static int muster_seize(Muster *muster, pid_t pid)
{
    g_autoptr(GArray) threads = process_threads(pid);
    int changes = 0, listed = (int)threads->len;
    ARRAY_FOREACH (const pid_t, thread, threads) {
        if (thread_status(*thread).tracer == gettid()) {
            const Tracee *tracee = muster_find(muster, *thread);
            /* It may be another by now, which was seized under the id that it had before an exec.
             */
            if (tracee && tracee->fresh && *thread == pid)
                ptrace(PTRACE_INTERRUPT, pid, 0, 0);
            continue;
        }
        /* An exec gives the first thread's id to another, and tells nobody unless that is traced.
         */
        muster_forget(muster, *thread);
        int failure = muster_seize_thread(muster, *thread, pid);
        if (failure == EPERM && *thread == pid)
            failure = muster_seize_thread(muster, pid, pid);
        if (failure && failure != ESRCH && status_is_alive(thread_status(*thread))) {
            errno = failure;
            return -1;
        }
        if (!failure)
            muster_greet(muster, *thread, pid);
        changes += !failure || failure == ESRCH;
    }
    /* A listing stops short at a thread that ends just then. */
    ThreadStatus first = thread_status(pid);
    return changes + (first.threads != listed || (status_is_alive(first) && !first.tracer));
}

/* Only names are compared here. The other keys may be slow to look up, so the worker does that. */
static bool watch_spares(const Watch *watch, const Process *process)
{
    PTR_ARRAY_FOREACH (const Target, target, watch->protected)
        if (target->process && pid_is_named(process->pid, target->process))
            return true;
    return process->essential;
}

bool muster_enrol(Muster *muster, Watch *watch, const Process *process, GError **error)
{
    Subject *subject = muster_subject(muster, process->pid);
    Process now;
    if ((subject && g_ptr_array_find(subject->watches, watch, NULL)) ||
        !process_read(process->pid, &now) || now.start_time != process->start_time || now.essential)
        return true;
    /* A thread that is not yet seized may start another. */
    int seized;
    while ((seized = muster_seize(muster, process->pid)) > 0)
        continue;
    if (seized < 0) {
        int number = errno;
        return process_check_traceable(process, error) && process_refuse(process, number, error);
    }
    subject = muster_subject(muster, process->pid);
    if (subject)
        g_ptr_array_add(subject->watches, watch);
    return true;
}

void muster_dismiss(Muster *muster, const Watch *watch, pid_t pid)
{
    g_autoptr(GList) subjects = g_hash_table_get_values(muster->subjects);
    for (const GList *link = subjects; link; link = link->next) {
        const Subject *subject = link->data;
        if (!pid || subject->pid == pid)
            g_ptr_array_remove(subject->watches, (void *)watch);
    }
}

void muster_vet(Subject *subject)
{
    Process process;
    if (!process_read(subject->pid, &process))
        return;
    for (unsigned index = subject->watches->len; index-- > 0;)
        if (watch_spares(subject->watches->pdata[index], &process))
            g_ptr_array_remove_index(subject->watches, index);
}

void muster_recall(Muster *muster)
{
    g_autoptr(GList) tracees = g_hash_table_get_values(muster->tracees);
    for (const GList *link = tracees; link; link = link->next) {
        const Tracee *tracee = link->data;
        if (!tracee->subject->watches->len)
            ptrace(PTRACE_INTERRUPT, tracee->call.thread, 0, 0);
    }
}

GArray *muster_list(const Muster *muster, const Watch *watch)
{
    GArray *pids = g_array_new(false, false, sizeof(pid_t));
    g_autoptr(GList) subjects = g_hash_table_get_values(muster->subjects);
    for (const GList *link = subjects; link; link = link->next) {
        const Subject *subject = link->data;
        if (g_ptr_array_find(subject->watches, watch, NULL))
            g_array_append_val(pids, subject->pid);
    }
    g_array_sort(pids, pid_compare);
    return pids;
}
