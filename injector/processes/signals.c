#include "injector/processes/signals.h"

#include <poll.h>
#include <signal.h>
#include <sys/pidfd.h>

char *signals_examine(G_GNUC_UNUSED Injector *injector, G_GNUC_UNUSED const FaultKind *kind,
                      GError **error)
{
    auto_fd pidfd = pidfd_open(getpid(), 0);
    if (pidfd >= 0 && pidfd_send_signal(pidfd, 0, NULL, 0) == 0)
        return g_strdup("a signal through a pidfd");
    g_set_error(error, SQUALL_ERROR, ERROR_REFUSED,
                "pidfds do not work here (%s): let Squall call pidfd_open and pidfd_send_signal",
                g_strerror(errno));
    return NULL;
}

bool signals_aim_at_service(const Fault *fault, const Selection *selection, VictimCount count)
{
    const Target *target = &fault->spec->target;
    return (target->unit || target->container) && !selection->by_process &&
           count.form == COUNT_ABSENT;
}

void notes_add_processes(json_t *notes, unsigned count, const char *what)
{
    if (count)
        json_array_append_new(
            notes, json_sprintf("%u %s %s", count, count == 1 ? "process" : "processes", what));
}

bool signals_plan(Fault *fault, const Selection *selection, GArray *victims, json_t *plan,
                  GError **error)
{
    g_autofree char *means = signals_examine(fault->injector, fault->spec->kind, error);
    if (!means)
        return false;
    ARRAY_FOREACH (Process, victim, victims)
        if (kill(victim->pid, 0) < 0 && errno == EPERM)
            return raise_error(error, ERROR_REFUSED, "Squall may not signal PID %d: run it as root",
                               victim->pid);
    json_object_set_new(plan, "means", json_string(means));
    json_object_set_new(plan, "victims", processes_to_json(victims));

    unsigned essential = 0;
    ARRAY_FOREACH (Process, process, selection->processes)
        essential += process->essential;
    json_t *notes = json_object_get(plan, "notes");
    notes_add_processes(notes, essential, "spared for being PID 1, an SSH server or Squall");
    notes_add_processes(notes, selection->protected->len, "spared by the policy");
    return true;
}

bool pidfd_ends_within(int pidfd, Duration patience)
{
    return poll(&(struct pollfd){.fd = pidfd, .events = POLLIN}, 1, (int)(patience / MILLISECOND)) >
           0;
}
