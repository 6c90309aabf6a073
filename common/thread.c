#include "common/thread.h"

#include <signal.h>

GThread *thread_start(GThreadFunc function, void *data)
{
    sigset_t all, previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    GThread *thread = g_thread_new("squall", function, data);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    return thread;
}

void thread_start_detached(GThreadFunc function, void *data)
{
    g_thread_unref(thread_start(function, data));
}
