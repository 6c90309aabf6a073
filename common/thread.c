#include "common/thread.h"

#include <signal.h>

void thread_start_detached(GThreadFunc function, void *data)
{
    sigset_t all, previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    g_thread_unref(g_thread_new(NULL, function, data));
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
}
