/* Which threads are traced, and for which faults. Only the tracing thread may use a Muster, since
 * the kernel ties each traced thread to it. */
#pragma once

#include <setjmp.h>

#include "injector/syscalls/ptrace/waits.h"
#include "injector/targets/process.h"

/* One fault, as the tracer knows it. */
typedef struct {
    Trap *trap;
    GPtrArray *protected; /* Target: all that its policies protect */
} Watch;

/* A traced process. */
typedef struct {
    pid_t pid;
    unsigned threads;
    GPtrArray *watches; /* with none, each thread is let go at its next stop */
} Subject;

typedef struct {
    const Watch *watch;
    Sentence sentence;
} Charge;

/* A traced thread. */
typedef struct {
    Subject *subject;
    SystemCall call; /* its latest; the number is -1 for one of another ABI */
    bool fresh;      /* it has been seized, and has not stopped yet */
    bool inside;     /* its next stop is known to be the exit of `call` */
    int error;       /* `call` has been cancelled, and is to return this */
    Wait wait;
    GArray *charges; /* Charge: what the faults have yet to do to `call` */
    Instant held_since;
} Tracee;

typedef struct {
    GHashTable *subjects, *tracees; /* by id */
    GHashTable *held;               /* a set of Tracee */
    atomic_bool seizing;
    sigjmp_buf way_out; /* of the wait to seize a thread */
} Muster;

void muster_init(Muster *muster);
void muster_clear(Muster *muster);

/* Traces every thread of the process for the watch. One that is gone, or has become essential or
 * protected, is passed over. It can hang unless muster_break_wait is called now and then. */
bool muster_enrol(Muster *muster, Watch *watch, const Process *process, GError **error);

/* For a signal handler on the tracing thread. The kernel would restart a wait to seize a thread, so
 * during one this does not return. */
void muster_break_wait(Muster *muster);

/* Ends a watch over one process, or over all if `pid` is 0. Held calls must then be reviewed. */
void muster_dismiss(Muster *muster, const Watch *watch, pid_t pid);

/* Ends the watches that must spare the process, now that it runs another program. */
void muster_vet(Subject *subject);

/* Stops the threads that no fault needs, so that they can be let go. */
void muster_recall(Muster *muster);

/* The ids of the processes under a watch: pid_t, rising. */
GArray *muster_list(const Muster *muster, const Watch *watch);

/* Takes in a thread that the kernel has attached at its birth. NULL if it is not traced. */
Tracee *muster_find(Muster *muster, pid_t thread);

void muster_forget(Muster *muster, pid_t thread);

/* Any thread. Refuses, with the cause, a process that this one could not trace. */
bool process_check_traceable(const Process *process, GError **error);
