#include "injector/syscalls/ptrace/waits.h"

#include <sys/syscall.h>

#include "injector/syscalls/ptrace/registers.h"

typedef enum { NOT_FRAGILE, ENDLESS, LIMIT_IN_MILLISECONDS, LIMIT_UNKNOWN } WaitKind;

static WaitKind wait_kind(const SystemCall *call)
{
    switch (call->number) {
#ifdef SYS_epoll_wait
    case SYS_epoll_wait:
#endif
    case SYS_epoll_pwait:
        return (int)call->arguments[3] < 0 ? ENDLESS : LIMIT_IN_MILLISECONDS;
    case SYS_semop:
        return ENDLESS;
    case SYS_rt_sigtimedwait:
        return call->arguments[2] ? LIMIT_UNKNOWN : ENDLESS;
    case SYS_epoll_pwait2:
    case SYS_semtimedop:
        return call->arguments[3] ? LIMIT_UNKNOWN : ENDLESS;
    case SYS_io_getevents:
        return call->arguments[4] ? LIMIT_UNKNOWN : ENDLESS;
    case SYS_io_uring_enter:
    /* The rest are fragile on a socket that has a timeout. */
    case SYS_accept:
    case SYS_accept4:
    case SYS_connect:
    case SYS_read:
    case SYS_readv:
    case SYS_recvfrom:
    case SYS_recvmsg:
    case SYS_recvmmsg:
    case SYS_write:
    case SYS_writev:
    case SYS_sendto:
    case SYS_sendmsg:
    case SYS_sendmmsg:
        return LIMIT_UNKNOWN;
    default:
        return NOT_FRAGILE;
    }
}

bool wait_is_fragile(const SystemCall *call)
{
    return wait_kind(call) != NOT_FRAGILE;
}

/* A repeated call starts its timeout afresh, so a stream of signals must not repeat it for ever. */
void wait_mend(Wait *wait, const SystemCall *call)
{
    WaitKind kind = wait_kind(call);
    bool overdue = kind == LIMIT_IN_MILLISECONDS &&
                   clock_now() - wait->since >= (int)call->arguments[3] * MILLISECOND;
    wait->repeating =
        kind != NOT_FRAGILE && !overdue && !(kind == LIMIT_UNKNOWN && wait->repeating);
    if (overdue)
        registers_set_result(call->thread, 0);
    else if (wait->repeating)
        registers_repeat_call(call);
}
