/* The thread sleeps in `wait`, which only a signal can end. A timer sends one to this thread alone,
 * and repeats it until it is set again, so one that comes just before the sleep is not missed. */
#include "injector/syscalls/ptrace/tracer.h"

#include <signal.h>
#include <sys/wait.h>

#include "injector/syscalls/ptrace/stops.h"

#define BELL_SIGNAL SIGRTMIN
#define BELL_REPEAT MILLISECOND
#define PARTING_PATIENCE (200 * MILLISECOND)
#define STOPS_PER_ROUND 16

/* The children of the agent's other threads are not this one's to reap. */
#define OWN_TRACEES (__WALL | __WNOTHREAD)

struct Tracer {
    unsigned users; /* the worker's */
    GThread *thread;
    timer_t bell;
    int bell_error;
    atomic_bool woken;

    GMutex lock;
    GCond done;
    TracerJob job; /* NULL once it is done */
    void *context;

    /* The tracing thread's. */
    Muster muster;
    Instant alarm, parting;
};

typedef struct {
    pid_t thread;
    int status;
} Report;

static void bell_hear(G_GNUC_UNUSED int signal, siginfo_t *info, G_GNUC_UNUSED void *context)
{
    if (info->si_code == SI_TIMER)
        muster_break_wait(info->si_value.sival_ptr);
}

static void bell_set(const Tracer *tracer, Instant when)
{
    struct itimerspec setting = {0};
    if (when != NEVER)
        setting = (struct itimerspec){{0, BELL_REPEAT}, {when / SECOND, when % SECOND}};
    timer_settime(tracer->bell, TIMER_ABSTIME, &setting, NULL);
}

static int bell_create(Tracer *tracer)
{
    sigaction(BELL_SIGNAL, &(struct sigaction){.sa_sigaction = bell_hear, .sa_flags = SA_SIGINFO},
              NULL);
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID,
                             .sigev_signo = BELL_SIGNAL,
                             .sigev_value.sival_ptr = &tracer->muster};
    event._sigev_un._tid = gettid();
    return timer_create(CLOCK_MONOTONIC, &event, &tracer->bell) < 0 ? errno : 0;
}

void tracer_wake(Tracer *tracer)
{
    tracer->woken = true;
    bell_set(tracer, clock_now());
}

static void tracer_attend(Tracer *tracer)
{
    tracer->woken = false;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&tracer->lock);
    if (tracer->job) {
        bell_set(tracer, clock_now() + BELL_REPEAT);
        tracer->job(&tracer->muster, tracer->context);
    }
    tracer->job = NULL;
    Instant review = stops_review(&tracer->muster);
    tracer->alarm = MIN(review, tracer->parting);
    bell_set(tracer, tracer->alarm);
    g_cond_signal(&tracer->done);
}

static void tracer_handle(Tracer *tracer, Report report)
{
    Instant review = stops_handle(&tracer->muster, report.thread, report.status);
    if (review < tracer->alarm)
        bell_set(tracer, tracer->alarm = review);
}

/* `wait` always prefers the same threads, so a few busy ones would starve the rest. */
static void tracer_serve_all(Tracer *tracer)
{
    g_autoptr(GArray) reports = g_array_new(false, false, sizeof(Report));
    for (Report next; (next.thread = waitpid(-1, &next.status, OWN_TRACEES | WNOHANG)) > 0;)
        g_array_append_val(reports, next);
    ARRAY_FOREACH (const Report, report, reports)
        tracer_handle(tracer, *report);
}

static void tracer_serve_one(Tracer *tracer)
{
    Report report;
    report.thread = waitpid(-1, &report.status, OWN_TRACEES);
    if (report.thread > 0) {
        tracer_handle(tracer, report);
        return;
    }
    if (errno == ECHILD)
        pause();
    tracer->woken = true;
}

static bool tracer_is_finished(const Tracer *tracer)
{
    return tracer->parting != NEVER &&
           (!stops_are_pending(&tracer->muster) || clock_now() >= tracer->parting);
}

/* When it returns, the kernel lets go of every thread that is still traced, and wakes none. */
static void *tracer_main(void *data)
{
    Tracer *tracer = data;
    if ((tracer->bell_error = bell_create(tracer))) {
        g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&tracer->lock);
        tracer->job = NULL;
        g_cond_signal(&tracer->done);
        return NULL;
    }
    for (unsigned turn = 1; !tracer_is_finished(tracer); turn++) {
        if (tracer->woken || clock_now() >= tracer->alarm)
            tracer_attend(tracer);
        else if (turn % STOPS_PER_ROUND == 0)
            tracer_serve_all(tracer);
        else
            tracer_serve_one(tracer);
    }
    return NULL;
}

static void tracer_await(Tracer *tracer)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&tracer->lock);
    while (tracer->job)
        g_cond_wait(&tracer->done, &tracer->lock);
}

void tracer_run(Tracer *tracer, TracerJob job, void *context)
{
    g_mutex_lock(&tracer->lock);
    tracer->job = job;
    tracer->context = context;
    g_mutex_unlock(&tracer->lock);
    tracer_wake(tracer);
    tracer_await(tracer);
}

static void job_recall(Muster *muster, G_GNUC_UNUSED void *context)
{
    muster_recall(muster);
}

static void job_part(G_GNUC_UNUSED Muster *muster, void *context)
{
    Tracer *tracer = context;
    tracer->parting = clock_now() + PARTING_PATIENCE;
}

static void tracer_free(Tracer *tracer)
{
    if (tracer->thread)
        g_thread_join(tracer->thread);
    if (tracer->thread && !tracer->bell_error)
        timer_delete(tracer->bell);
    muster_clear(&tracer->muster);
    g_cond_clear(&tracer->done);
    g_mutex_clear(&tracer->lock);
    g_free(tracer);
}

static Tracer *tracer_start(GError **error)
{
    Tracer *tracer = g_new(Tracer, 1);
    /* The first job has nothing to do: its end tells that the bell is there. */
    *tracer = (Tracer){.woken = true, .job = job_recall, .alarm = NEVER, .parting = NEVER};
    g_mutex_init(&tracer->lock);
    g_cond_init(&tracer->done);
    muster_init(&tracer->muster);
    tracer->thread = g_thread_try_new("squall-tracer", tracer_main, tracer, error);
    if (tracer->thread) {
        tracer_await(tracer);
        if (!tracer->bell_error)
            return tracer;
        error_set_errno(error, tracer->bell_error, "cannot make the tracer's timer");
    }
    tracer_free(tracer);
    return NULL;
}

Tracer *tracer_acquire(Injector *injector, GError **error)
{
    if (!injector->tracer)
        injector->tracer = tracer_start(error);
    if (injector->tracer)
        injector->tracer->users++;
    return injector->tracer;
}

void tracer_release(Injector *injector)
{
    Tracer *tracer = injector->tracer;
    if (--tracer->users) {
        tracer_run(tracer, job_recall, NULL);
        return;
    }
    tracer_run(tracer, job_part, tracer);
    tracer_free(g_steal_pointer(&injector->tracer));
}
