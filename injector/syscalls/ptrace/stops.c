#include "injector/syscalls/ptrace/stops.h"

#include <sys/ptrace.h>
#include <sys/wait.h>

#include "injector/syscalls/ptrace/registers.h"

#define CALL_STOP (SIGTRAP | 0x80)

typedef struct __ptrace_syscall_info CallInfo;

static CallInfo tracee_ask(const Tracee *tracee)
{
    CallInfo info = {0};
    ptrace(PTRACE_GET_SYSCALL_INFO, tracee->call.thread, sizeof info, &info);
    return info;
}

/* A thread that is let go during a group stop stays stopped. One that is entering a call is kept
 * until the call's exit, where an EINTR that the tracer has caused can be hidden. */
static void tracee_resume(Muster *muster, Tracee *tracee, int request, long signal)
{
    pid_t thread = tracee->call.thread;
    if (tracee->subject->watches->len || tracee->inside)
        ptrace(request, thread, 0, signal);
    else if (ptrace(PTRACE_DETACH, thread, 0, signal) == 0)
        muster_forget(muster, thread);
}

/* Drops the charges that have lapsed. Returns when to look again, or 0 if the call is due. */
static Instant tracee_weigh(Tracee *tracee, Instant now)
{
    Instant due = tracee->held_since, lapse = NEVER;
    for (unsigned index = tracee->charges->len; index-- > 0;) {
        const Charge *charge = &g_array_index(tracee->charges, Charge, index);
        /* A watch that has been dismissed may have been freed. */
        bool watched = g_ptr_array_find(tracee->subject->watches, charge->watch, NULL);
        Instant until = watched ? charge->watch->trap->gauge->until : 0;
        if (now < until) {
            due += charge->sentence.delay;
            lapse = MIN(lapse, until);
        } else {
            g_array_remove_index(tracee->charges, index);
        }
    }
    return due > now ? MIN(due, lapse) : 0;
}

static void tracee_release(Muster *muster, Tracee *tracee)
{
    ARRAY_FOREACH (const Charge, charge, tracee->charges)
        tracee->error = MAX(tracee->error, charge->sentence.error);
    g_array_set_size(tracee->charges, 0);
    if (tracee->error)
        registers_cancel_call(&tracee->call);
    else if (!tracee->subject->watches->len)
        ptrace(PTRACE_INTERRUPT, tracee->call.thread, 0, 0);
    tracee_resume(muster, tracee, PTRACE_SYSCALL, 0);
}

static void tracee_judge(Tracee *tracee)
{
    bool failing = false;
    PTR_ARRAY_FOREACH (const Watch, watch, tracee->subject->watches) {
        Charge charge = {.watch = watch};
        if (!trap_judge(watch->trap, &tracee->call, failing, &charge.sentence))
            continue;
        failing |= charge.sentence.error != 0;
        g_array_append_val(tracee->charges, charge);
    }
}

static Instant tracee_enter(Muster *muster, Tracee *tracee, const CallInfo *info)
{
    int number = info->arch == NATIVE_ARCH ? (int)info->entry.nr : -1;
    Instant now = tracee->held_since = clock_now();
    if (!tracee->wait.repeating || number != tracee->call.number)
        tracee->wait = (Wait){.since = now};
    tracee->call.number = number;
    memcpy(tracee->call.arguments, info->entry.args, sizeof tracee->call.arguments);
    tracee->inside = true;
    /* Without Squall there would be no second call. */
    if (!tracee->wait.repeating)
        tracee_judge(tracee);
    Instant review = tracee_weigh(tracee, now);
    if (review)
        g_hash_table_add(muster->held, tracee);
    else
        tracee_release(muster, tracee);
    return review ? review : NEVER;
}

static Instant tracee_pass_call(Muster *muster, Tracee *tracee)
{
    bool leaving = tracee->inside;
    tracee->inside = false;
    if (tracee->error) {
        registers_fail_call(&tracee->call, tracee->error);
        tracee->error = 0;
    } else if (!leaving || wait_is_fragile(&tracee->call)) {
        CallInfo info = tracee_ask(tracee);
        if (info.op == PTRACE_SYSCALL_INFO_ENTRY)
            return tracee_enter(muster, tracee, &info);
        if (info.op == PTRACE_SYSCALL_INFO_EXIT && info.exit.rval == -EINTR)
            wait_mend(&tracee->wait, &tracee->call);
        else
            tracee->wait.repeating = false;
    }
    tracee_resume(muster, tracee, PTRACE_SYSCALL, 0);
    return NEVER;
}

static pid_t tracee_event_thread(const Tracee *tracee)
{
    unsigned long thread = 0;
    ptrace(PTRACE_GETEVENTMSG, tracee->call.thread, 0, &thread);
    return (pid_t)thread;
}

/* The thread that made the call has taken the id of the first one, which died unannounced. */
static void tracee_note_exec(Muster *muster, Tracee *tracee)
{
    pid_t former = tracee_event_thread(tracee);
    if (former != tracee->call.thread)
        muster_forget(muster, former);
    g_hash_table_remove(muster->held, tracee);
    g_array_set_size(tracee->charges, 0);
    tracee->error = 0;
    tracee->call.number = -1;
    muster_vet(tracee->subject);
}

static void tracee_pass_event(Muster *muster, Tracee *tracee, int event, int signal)
{
    if (event == PTRACE_EVENT_EXEC)
        tracee_note_exec(muster, tracee);
    else if (event && event != PTRACE_EVENT_STOP)
        muster_find(muster, tracee_event_thread(tracee)); /* while its parent is sure to live */
    else if (tracee->fresh && tracee_ask(tracee).arch == NATIVE_ARCH &&
             registers_show_interruption(&tracee->call))
        wait_mend(&tracee->wait, &tracee->call);
    tracee->fresh = tracee->inside = false;
    bool group_stop = event == PTRACE_EVENT_STOP && signal != SIGTRAP;
    tracee_resume(muster, tracee, group_stop ? PTRACE_LISTEN : PTRACE_SYSCALL, event ? 0 : signal);
}

Instant stops_handle(Muster *muster, pid_t thread, int status)
{
    Tracee *tracee = WIFSTOPPED(status) ? muster_find(muster, thread) : NULL;
    if (!tracee)
        muster_forget(muster, thread);
    else if (WSTOPSIG(status) == CALL_STOP)
        return tracee_pass_call(muster, tracee);
    else
        tracee_pass_event(muster, tracee, status >> 16, WSTOPSIG(status));
    return NEVER;
}

Instant stops_review(Muster *muster)
{
    Instant now = clock_now(), next = NEVER;
    g_autoptr(GList) held = g_hash_table_get_keys(muster->held);
    for (const GList *link = held; link; link = link->next) {
        Instant review = tracee_weigh(link->data, now);
        if (review) {
            next = MIN(next, review);
        } else {
            g_hash_table_remove(muster->held, link->data);
            tracee_release(muster, link->data);
        }
    }
    return next;
}

static gboolean tracee_is_pending(G_GNUC_UNUSED void *id, void *data, G_GNUC_UNUSED void *context)
{
    const Tracee *tracee = data;
    return tracee->error || tracee->fresh;
}

bool stops_are_pending(const Muster *muster)
{
    return g_hash_table_find(muster->tracees, tracee_is_pending, NULL) != NULL;
}
