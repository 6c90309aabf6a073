#include "common/worker.h"

#include <sys/eventfd.h>

/* Added to the rank of a spare job. */
#define SPARE (UINT64_C(1) << 63)

#define READY_POLL (2 * MILLISECOND)

struct Worker {
    GThreadPool *pool;
    GAsyncQueue *finished; /* Job */
    int bell;
    Event *bell_rung, *polling;
    GQueue unready; /* Job */
    uint64_t submitted, reported;
};

typedef struct {
    Work work;
    WorkDone done;
    void *context;
    uint64_t rank;
    GError *error;
    WorkReady ready;
} Job;

static void job_run(void *data, void *context)
{
    Job *job = data;
    Worker *worker = context;
    if (job->work)
        job->work(job->context, &job->error);
    g_async_queue_push(worker->finished, job);
    eventfd_write(worker->bell, 1);
}

static int job_compare(const void *left, const void *right, void *context G_GNUC_UNUSED)
{
    const Job *a = left, *b = right;
    return (a->rank > b->rank) - (a->rank < b->rank);
}

/* The bell counts jobs, so each turn of the loop reports one and timers get theirs. */
static void on_bell(evutil_socket_t bell, short what G_GNUC_UNUSED, void *context)
{
    Worker *worker = context;
    eventfd_t one;
    if (eventfd_read(bell, &one) < 0)
        return;
    g_autofree Job *job = g_async_queue_pop(worker->finished);
    worker->reported++;
    if (job->done)
        job->done(job->context, job->error);
    g_clear_error(&job->error);
}

static void worker_queue(Worker *worker, Job job)
{
    job.rank += worker->submitted++;
    g_thread_pool_push(worker->pool, g_memdup2(&job, sizeof job), NULL);
}

static void worker_offer(Worker *worker, Job job)
{
    if (job.ready(job.context)) {
        worker_queue(worker, job);
        return;
    }
    g_queue_push_tail(&worker->unready, g_memdup2(&job, sizeof job));
    timer_set(worker->polling, clock_now() + READY_POLL);
}

static void on_polling(evutil_socket_t fd G_GNUC_UNUSED, short what G_GNUC_UNUSED, void *context)
{
    Worker *worker = context;
    for (unsigned count = worker->unready.length; count > 0; count--) {
        g_autofree Job *job = g_queue_pop_head(&worker->unready);
        worker_offer(worker, *job);
    }
}

Worker *worker_new(Loop *loop, GError **error)
{
    auto_fd bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK | EFD_SEMAPHORE);
    if (bell < 0) {
        error_set_errno(error, errno, "cannot create an eventfd");
        return NULL;
    }
    g_autofree Worker *worker = g_new0(Worker, 1);
    worker->pool = g_thread_pool_new(job_run, worker, 1, TRUE, error);
    if (!worker->pool)
        return NULL;
    g_thread_pool_set_sort_function(worker->pool, job_compare, NULL);
    worker->finished = g_async_queue_new();
    worker->bell = g_steal_fd(&bell);
    worker->bell_rung = event_new(loop, worker->bell, EV_READ | EV_PERSIST, on_bell, worker);
    event_add(worker->bell_rung, NULL);
    worker->polling = evtimer_new(loop, on_polling, worker);
    return g_steal_pointer(&worker);
}

void worker_submit(Worker *worker, Work work, WorkDone done, void *context)
{
    worker_queue(worker, (Job){work, done, context, .rank = 0});
}

void worker_submit_spare(Worker *worker, Work work, WorkDone done, void *context)
{
    worker_queue(worker, (Job){work, done, context, .rank = SPARE});
}

void worker_submit_when(Worker *worker, WorkReady ready, Work work, WorkDone done, void *context)
{
    worker_offer(worker, (Job){work, done, context, .ready = ready});
}

bool worker_is_idle(const Worker *worker)
{
    return worker->submitted == worker->reported && worker->unready.length == 0;
}

void worker_free(Worker *worker)
{
    if (!worker)
        return;
    g_thread_pool_free(worker->pool, FALSE, TRUE);
    g_async_queue_unref(worker->finished);
    event_free(worker->bell_rung);
    event_free(worker->polling);
    close(worker->bell);
    g_free(worker);
}
