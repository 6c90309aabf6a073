#include "injector/syscalls/seccomp/gate.h"

#include <linux/seccomp.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>

#include "injector/syscalls/seccomp/wire.h"

/* Since Linux 6.6. */
#ifndef SECCOMP_IOCTL_NOTIF_SET_FLAGS
#define SECCOMP_IOCTL_NOTIF_SET_FLAGS SECCOMP_IOW(4, __u64)
#define SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP 1UL
#endif

struct Gate {
    int listener, command, bell;
    bool executed;
    Trap *_Atomic trap;
    Screen *screen; /* set before `trap` */
    GMutex lock;
    GSequence *held; /* HeldCall, soonest first; under the lock */
};

typedef struct {
    Instant due;
    uint64_t id;
} HeldCall;

Gate *gate_new(int bell)
{
    Gate *gate = g_new0(Gate, 1);
    gate->bell = bell;
    gate->held = g_sequence_new(g_free);
    g_mutex_init(&gate->lock);
    return gate;
}

/* It fails only if the caller has been killed meanwhile. */
static void gate_answer(const Gate *gate, uint64_t id, int error)
{
    struct seccomp_notif_resp answer = {
        .id = id, .error = -error, .flags = error ? 0 : SECCOMP_USER_NOTIF_FLAG_CONTINUE};
    TEMP_FAILURE_RETRY(ioctl(gate->listener, SECCOMP_IOCTL_NOTIF_SEND, &answer));
}

static int held_compare(const void *left, const void *right, G_GNUC_UNUSED void *context)
{
    Instant first = ((const HeldCall *)left)->due;
    Instant second = ((const HeldCall *)right)->due;
    return (first > second) - (first < second);
}

static void gate_hold(Gate *gate, uint64_t id, Duration delay)
{
    HeldCall *call = g_new(HeldCall, 1);
    *call = (HeldCall){clock_now() + delay, id};
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&gate->lock);
    if (g_sequence_iter_is_begin(g_sequence_insert_sorted(gate->held, call, held_compare, NULL)))
        eventfd_write(gate->bell, 1);
}

static void gate_judge(Gate *gate, const struct seccomp_notif *notice)
{
    SystemCall call = {.thread = (pid_t)notice->pid, .number = notice->data.nr};
    memcpy(call.arguments, notice->data.args, sizeof call.arguments);
    gate->executed = gate->executed || wire_is_cut(gate->command);
    Trap *trap = gate->trap;
    Sentence sentence = {0};
    if (trap && gate->executed && !screen_spares(gate->screen, trap->gauge, call.thread))
        trap_judge(trap, &call, false, &sentence);
    if (sentence.delay > 0)
        gate_hold(gate, notice->id, sentence.delay);
    else
        gate_answer(gate, notice->id, sentence.error);
}

/* Receiving fails if a signal has withdrawn the call and, on newer kernels, once no process is
 * left. Older ones wait for ever then. */
static void *gate_serve(void *data)
{
    Gate *gate = data;
    for (;;) {
        struct seccomp_notif notice = {0};
        if (ioctl(gate->listener, SECCOMP_IOCTL_NOTIF_RECV, &notice) == 0)
            gate_judge(gate, &notice);
        else if (wire_is_cut(gate->listener))
            return NULL;
    }
}

void gate_start(Gate *gate, int listener, int command)
{
    gate->listener = listener;
    gate->command = command;
    /* The caller and this thread then take turns on one processor. */
    ioctl(listener, SECCOMP_IOCTL_NOTIF_SET_FLAGS, SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP);
    g_thread_unref(g_thread_new("squall", gate_serve, gate));
}

void gate_arm(Gate *gate, Trap *trap, Screen *screen)
{
    gate->screen = screen;
    gate->trap = trap;
}

void gate_disarm(Gate *gate)
{
    const Trap *trap = gate->trap;
    if (trap)
        trap->gauge->until = 0;
}

Instant gate_release(Gate *gate, bool all)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&gate->lock);
    const Trap *trap = gate->trap;
    while (trap && !g_sequence_is_empty(gate->held)) {
        GSequenceIter *first = g_sequence_get_begin_iter(gate->held);
        const HeldCall *call = g_sequence_get(first);
        Instant until = trap->gauge->until;
        Instant due = MIN(call->due, until);
        if (!all && clock_now() < due)
            return due;
        gate_answer(gate, call->id, 0);
        g_sequence_remove(first);
    }
    return NEVER;
}
