/* The means that works on any running process, at the price of stopping it at every call. */
#include "injector/syscalls/means.h"
#include "injector/syscalls/ptrace/tracer.h"
#include "injector/targets/matcher.h"

typedef struct {
    Injector *injector;
    Tracer *tracer;
    Watch watch;
    GPtrArray *guards;      /* a Matcher for each of `watch.protected` */
    _Atomic(char *) missed; /* why a process that came later is not traced; set once */
} Tracing;

/* What the worker hands to the tracing thread, and gets back. */
typedef struct {
    Watch *watch;
    GArray *processes;
    GArray *traced;
    GError *error; /* the first */
} Errand;

static bool ptrace_exists(GError **error)
{
    g_autofree char *scope = NULL;
    if (g_file_get_contents("/proc/sys/kernel/yama/ptrace_scope", &scope, NULL, NULL) &&
        *scope == '3')
        return raise_error(error, ERROR_REFUSED,
                           "kernel.yama.ptrace_scope is 3, which forbids tracing until the next "
                           "boot: let Squall start the command instead");
    return true;
}

static char *ptrace_offer(G_GNUC_UNUSED Fault *fault, const Selection *selection, GError **error)
{
    if (!ptrace_exists(error))
        return NULL;
    ARRAY_FOREACH (const Process, process, selection->processes)
        if (!process->essential && !process_check_traceable(process, error))
            return NULL;
    return g_strdup("ptrace, which slows every system call of the target, chosen or not, by some "
                    "tens of microseconds");
}

static void job_enrol(Muster *muster, void *context)
{
    Errand *errand = context;
    ARRAY_FOREACH (const Process, process, errand->processes)
        if (!process->essential)
            muster_enrol(muster, errand->watch, process, errand->error ? NULL : &errand->error);
    errand->traced = muster_list(muster, errand->watch);
}

static void job_spare(Muster *muster, void *context)
{
    const Errand *errand = context;
    ARRAY_FOREACH (const Process, process, errand->processes)
        muster_dismiss(muster, errand->watch, process->pid);
    muster_recall(muster);
}

static void job_dismiss(Muster *muster, void *watch)
{
    muster_dismiss(muster, watch, 0);
}

static bool ptrace_close(void *state, G_GNUC_UNUSED GError **error)
{
    Tracing *tracing = state;
    tracer_run(tracing->tracer, job_dismiss, &tracing->watch);
    tracer_release(tracing->injector);
    g_ptr_array_unref(tracing->guards);
    g_ptr_array_unref(tracing->watch.protected);
    g_free(tracing->missed);
    g_free(tracing);
    return true;
}

static void guard_free(void *matcher)
{
    matcher_free(matcher);
}

static void *ptrace_open(Fault *fault, Trap *trap, const Selection *selection, GError **error)
{
    Tracer *tracer = tracer_acquire(fault->injector, error);
    if (!tracer)
        return NULL;
    Tracing *tracing = g_new(Tracing, 1);
    *tracing = (Tracing){.injector = fault->injector,
                         .tracer = tracer,
                         .watch = {trap, g_ptr_array_new()},
                         .guards = g_ptr_array_new_with_free_func(guard_free)};
    PTR_ARRAY_FOREACH (const Policy, policy, fault->policies) {
        ARRAY_FOREACH (Target, target, policy->protect) {
            g_ptr_array_add(tracing->watch.protected, target);
            g_ptr_array_add(tracing->guards, matcher_new(target));
        }
    }
    Errand errand = {.watch = &tracing->watch, .processes = selection->processes};
    tracer_run(tracer, job_enrol, &errand);
    g_array_unref(errand.traced);
    if (!errand.error)
        return tracing;
    g_propagate_error(error, errand.error);
    ptrace_close(tracing, NULL);
    return NULL;
}

static void ptrace_notice(void *state, bool turned)
{
    if (turned)
        tracer_wake(((Tracing *)state)->tracer);
}

/* The children of the target are traced whether or not they match it, so the selection does not
 * tell which of them have become off limits. */
static bool tracing_vet(Tracing *tracing, const GArray *pids, GError **error)
{
    g_autoptr(GArray) traced = g_array_new(false, false, sizeof(Process));
    g_autoptr(GArray) spared = g_array_new(false, false, sizeof(Process));
    Process process;
    ARRAY_FOREACH (const pid_t, pid, pids)
        if (process_read(*pid, &process))
            g_array_append_val(process.essential ? spared : traced, process);
    PTR_ARRAY_FOREACH (Matcher, guard, tracing->guards) {
        g_autoptr(Match) match = matcher_run(guard, traced, error);
        if (!match)
            return false;
        g_array_append_vals(spared, match->processes->data, match->processes->len);
    }
    if (spared->len)
        tracer_run(tracing->tracer, job_spare,
                   &(Errand){.watch = &tracing->watch, .processes = spared});
    return true;
}

static bool ptrace_follow(void *state, const Selection *selection, GError **error)
{
    Tracing *tracing = state;
    Errand errand = {.watch = &tracing->watch, .processes = selection->processes};
    tracer_run(tracing->tracer, job_enrol, &errand);
    g_autoptr(GArray) traced = errand.traced;
    g_autoptr(GError) refusal = errand.error;
    if (refusal && !tracing->missed)
        tracing->missed = g_strdup(refusal->message);
    return tracing_vet(tracing, traced, error);
}

static void ptrace_count(void *state, FaultCounters *counters)
{
    const char *missed = ((Tracing *)state)->missed;
    if (missed)
        counters_note(counters, "a new process of the target was spared: %s", missed);
}

const Means ptrace_means = {
    .name = "ptrace",
    .exists = ptrace_exists,
    .offer = ptrace_offer,
    .open = ptrace_open,
    .notice = ptrace_notice,
    .follow = ptrace_follow,
    .count = ptrace_count,
    .close = ptrace_close,
};
