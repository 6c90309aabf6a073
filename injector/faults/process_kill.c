/* process.kill: one signal to each victim, through pidfds. */
#include <poll.h>
#include <signal.h>
#include <sys/pidfd.h>

#include "common/protocol.h"
#include "injector/faults/faults.h"
#include "injector/targets/victims.h"

#define MEANS "a signal through a pidfd"

typedef struct {
    int signal;
    VictimCount count;
} Settings;

typedef struct {
    Process process;
    int pidfd;
} Victim;

typedef struct {
    unsigned candidates;
    GArray *victims;   /* Victim */
    GArray *signalled; /* Process */
    unsigned escaped;
} Kill;

static const Param params[] = {
    {"signal", &param_signal, offsetof(Settings, signal), "the signal to send", .fallback = "KILL"},
    {"count", &param_victim_count, offsetof(Settings, count),
     .help = "how many processes: a number, a share or 'all' (default: 1, which of a unit or "
             "container is its main process)"},
    {0},
};

static bool kill_validate(void *data, const Node *step, GError **error)
{
    int number = ((const Settings *)data)->signal;
    if (number == SIGSTOP || number == SIGTSTP || number == SIGTTIN || number == SIGTTOU)
        return node_fail(error, node_get(step, "signal"),
                         "SIG%s stops a process, and nothing would let it run again",
                         sigabbrev_np(number));
    return true;
}

static char *kill_examine(G_GNUC_UNUSED Injector *injector, G_GNUC_UNUSED const FaultKind *kind,
                          GError **error)
{
    auto_fd pidfd = pidfd_open(getpid(), 0);
    if (pidfd >= 0 && pidfd_send_signal(pidfd, 0, NULL, 0) == 0)
        return g_strdup(MEANS);
    g_set_error(error, SQUALL_ERROR, ERROR_REFUSED,
                "pidfds do not work here (%s): let Squall call pidfd_open and pidfd_send_signal",
                g_strerror(errno));
    return NULL;
}

static GArray *kill_draw(const Fault *fault, const Selection *selection, unsigned *candidates,
                         GError **error)
{
    const Target *target = &fault->spec->target;
    const Settings *settings = fault->spec->settings;
    bool main_only = (target->unit || target->container) && !selection->by_process &&
                     settings->count.form == COUNT_ABSENT;
    g_autoptr(GArray) victims = victims_eligible(selection, main_only, error);
    if (!victims)
        return NULL;
    *candidates = victims->len;
    if (!victims_draw(victims, settings->count, fault->seed, error) ||
        !policies_admit_victims(fault->policies, victims->len, error))
        return NULL;
    if (target->container && selection->protected->len &&
        pids_contain(victims, selection->main_pid)) {
        g_set_error(error, SQUALL_ERROR, ERROR_REFUSED,
                    "the end of its init would end the whole container, but %s",
                    selection->protection);
        return NULL;
    }
    return g_steal_pointer(&victims);
}

static void notes_add_count(json_t *notes, unsigned count, const char *what)
{
    if (count)
        json_array_append_new(
            notes, json_sprintf("%u %s %s", count, count == 1 ? "process" : "processes", what));
}

static bool kill_plan(Fault *fault, const Selection *selection, json_t *plan, GError **error)
{
    g_autofree char *means = kill_examine(fault->injector, fault->spec->kind, error);
    unsigned candidates = 0, essential = 0;
    g_autoptr(GArray) victims = means ? kill_draw(fault, selection, &candidates, error) : NULL;
    if (!victims)
        return false;
    ARRAY_FOREACH (Process, victim, victims)
        if (kill(victim->pid, 0) < 0 && errno == EPERM)
            return raise_error(error, ERROR_REFUSED, "Squall may not signal PID %d: run it as root",
                               victim->pid);
    json_object_set_new(plan, "means", json_string(means));
    json_object_set_new(plan, "victims", processes_to_json(victims));

    ARRAY_FOREACH (Process, process, selection->processes)
        essential += process->essential;
    json_t *notes = json_object_get(plan, "notes");
    notes_add_count(notes, essential, "spared for being PID 1, an SSH server or Squall");
    notes_add_count(notes, selection->protected->len, "spared by the policy");
    return true;
}

static void victim_clear(void *victim)
{
    fd_clear(&((Victim *)victim)->pidfd);
}

static bool kill_prepare(Fault *fault, const Selection *selection, GError **error)
{
    Kill *state = fault->state = g_new0(Kill, 1);
    state->signalled = g_array_new(false, false, sizeof(Process));
    state->victims = g_array_new(false, false, sizeof(Victim));
    g_array_set_clear_func(state->victims, victim_clear);

    g_autoptr(GArray) drawn = kill_draw(fault, selection, &state->candidates, error);
    if (!drawn)
        return false;
    ARRAY_FOREACH (Process, process, drawn) {
        Victim victim = {*process, process_open(process)};
        if (victim.pidfd < 0 && errno != ESRCH)
            return raise_errno(error, errno, "cannot get hold of PID %d", process->pid);
        g_array_append_val(state->victims, victim);
    }
    return true;
}

/* Signalling a zombie succeeds, and one that has become another program was never chosen. */
static bool victim_has_escaped(const Victim *victim)
{
    struct pollfd ended = {.fd = victim->pidfd, .events = POLLIN};
    return victim->pidfd < 0 || poll(&ended, 1, 0) > 0 ||
           !pid_is_named(victim->process.pid, victim->process.name);
}

static bool kill_apply(Fault *fault, G_GNUC_UNUSED const FaultLevel *level, GError **error)
{
    Kill *state = fault->state;
    const Settings *settings = fault->spec->settings;
    /* All are looked at first, since the end of one may take others with it. */
    ARRAY_FOREACH (Victim, victim, state->victims)
        if (victim_has_escaped(victim))
            victim_clear(victim);
    ARRAY_FOREACH (Victim, victim, state->victims) {
        if (victim->pidfd >= 0 && pidfd_send_signal(victim->pidfd, settings->signal, NULL, 0) == 0)
            g_array_append_val(state->signalled, victim->process);
        else if (victim->pidfd < 0 || errno == ESRCH)
            state->escaped++;
        else
            return raise_errno(error, errno, "cannot signal PID %d", victim->process.pid);
    }
    return true;
}

static void kill_count(Fault *fault, FaultCounters *counters)
{
    const Kill *state = fault->state;
    counters->matched = state->candidates;
    counters->affected = state->signalled->len;
    json_object_set_new(counters->details, "victims", processes_to_json(state->signalled));
    notes_add_count(counters->notes, state->escaped, "ended or changed name before the signal");
}

static bool kill_revert(Fault *fault, G_GNUC_UNUSED GError **error)
{
    Kill *state = fault->state;
    g_array_unref(state->victims);
    g_array_unref(state->signalled);
    g_free(state);
    return true;
}

static const FaultMethods methods = {
    .examine = kill_examine,
    .plan = kill_plan,
    .prepare = kill_prepare,
    .apply = kill_apply,
    .count = kill_count,
    .revert = kill_revert,
};

const FaultKind process_kill_kind = {
    .name = "process.kill",
    .summary = "Sends a signal to processes of the target",
    .params = params,
    .settings_size = sizeof(Settings),
    .instant = true,
    .validate = kill_validate,
    .methods = &methods,
};
