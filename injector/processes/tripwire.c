#include "injector/processes/tripwire.h"

#include <fcntl.h>
#include <signal.h>

/* When one end of a pipe closes, the kernel signals the owner of the other, if that has O_ASYNC.
 * Either may close first, so both are set up. An owner is no bare id, and so cannot be reused. */
bool tripwire_open(Tripwire *wire, pid_t pid)
{
    *wire = (Tripwire){{-1, -1}};
    if (pipe2(wire->ends, O_CLOEXEC) < 0)
        return false;
    for (size_t i = 0; i < G_N_ELEMENTS(wire->ends); i++)
        if (fcntl(wire->ends[i], F_SETSIG, SIGCONT) < 0 || fcntl(wire->ends[i], F_SETOWN, pid) < 0)
            return false;
    return true;
}

void tripwire_arm(const Tripwire *wire, bool armed)
{
    for (size_t i = 0; i < G_N_ELEMENTS(wire->ends); i++)
        fcntl(wire->ends[i], F_SETFL, armed ? O_ASYNC : 0);
}

void tripwire_close(Tripwire *wire)
{
    for (size_t i = 0; i < G_N_ELEMENTS(wire->ends); i++)
        fd_clear(&wire->ends[i]);
}

bool fuse_make(Fuse *fuse, GError **error)
{
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL};
    fuse->made = timer_create(CLOCK_MONOTONIC, &event, &fuse->timer) == 0;
    return fuse->made || raise_errno(error, errno, "cannot make the timer that guards the target");
}

void fuse_set(const Fuse *fuse, Duration length)
{
    struct itimerspec time = {.it_value = {length / SECOND, length % SECOND}};
    timer_settime(fuse->timer, 0, &time, NULL);
}

void fuse_clear(Fuse *fuse)
{
    if (fuse->made)
        timer_delete(fuse->timer);
    fuse->made = false;
}
