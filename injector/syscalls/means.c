#include "injector/syscalls/means.h"

#include <fcntl.h>
#include <inttypes.h>

#include "common/protocol.h"
#include "common/text.h"
#include "injector/processes/tripwire.h"
#include "injector/targets/files.h"
#include "injector/targets/victims.h"

#define RAMP_STEP (20 * MILLISECOND)

/* Cheapest first. */
static const Means *const all_means[] = {&seccomp_means, &lsm_means, &ptrace_means};

typedef struct {
    const Means *means;
    Trap *trap;
    void *state;
    Fuse fuse; /* for ptrace, whose target stands still while the agent is frozen */
} Trapping;

static const char *const means_choices[] = {
    [MEANS_CHEAPEST] = "cheapest", [MEANS_PTRACE] = "ptrace", NULL};

const Param syscall_params[] = {
    {"calls", &param_call, offsetof(SyscallSettings, calls),
     "system calls, or the groups file-read, file-write, sync, open and network",
     .flags = PARAM_REQUIRED | PARAM_LIST},
    {"path", &param_path, offsetof(SyscallSettings, path),
     .help = "only calls on this file, or on files under this folder, as the target sees it"},
    {"chance", &param_share, offsetof(SyscallSettings, chance),
     "the chance that each call is struck", .flags = PARAM_RAMP | PARAM_QUIET, .fallback = "100%"},
    {"first", &param_integer, offsetof(SyscallSettings, first), "only the first so many calls",
     .flags = PARAM_POSITIVE},
    {"means", &param_choice, offsetof(SyscallSettings, means),
     "ptrace is slower, but never lets a signal interrupt a call", .flags = PARAM_QUIET,
     .fallback = "cheapest", .choices = means_choices},
    {0},
};

bool syscall_validate(void *untyped, const Node *step, GError **error)
{
    SyscallSettings *settings = untyped;
    if (!settings->path)
        return true;
    g_autofree char *given = settings->path;
    settings->path = g_canonicalize_filename(given, "/");
    ARRAY_FOREACH (const CallChoice, choice, settings->calls) {
        g_autofree char *name = call_choice_name(*choice);
        if (!call_choice_has_file(*choice))
            return node_fail(error, node_get(step, "path"),
                             "%s names no file, so 'path' cannot narrow it", name);
    }
    return true;
}

static char *syscall_examine(G_GNUC_UNUSED Injector *injector, const FaultKind *kind,
                             GError **error)
{
    g_autoptr(GString) names = g_string_new(NULL);
    for (size_t index = 0; index < G_N_ELEMENTS(all_means); index++) {
        const Means *means = all_means[index];
        bool last = index + 1 == G_N_ELEMENTS(all_means);
        if ((means != &lsm_means || g_str_equal(kind->name, "syscall.error")) &&
            means->exists(last && !names->len ? error : NULL))
            text_join(names, "; ", means->name);
    }
    return names->len ? g_strdup(names->str) : NULL;
}

char *syscall_path_resolve(const char *path, const GArray *processes)
{
    auto_fd file = pid_open_path(g_array_index(processes, Process, 0).pid, path, O_PATH);
    g_autofree char *own = g_strdup_printf("/proc/self/fd/%d", file);
    return file < 0 ? NULL : g_file_read_link(own, NULL);
}

/* The same of a path that may not exist yet, by the nearest folder above it that does. */
static char *path_foresee(const char *path, const GArray *processes)
{
    g_autofree char *known = g_strdup(path);
    for (char *end = known + strlen(known); end > known; end = strrchr(known, '/')) {
        *end = '\0';
        g_autofree char *real = syscall_path_resolve(known, processes);
        if (real)
            return g_build_filename(real, path + (end - known), NULL);
    }
    return NULL;
}

static const Means *means_choose(Fault *fault, const Selection *selection, char **offer,
                                 GError **error)
{
    const SyscallSettings *settings = fault->spec->settings;
    for (size_t index = 0; index < G_N_ELEMENTS(all_means); index++) {
        bool last = index + 1 == G_N_ELEMENTS(all_means);
        if (settings->means == MEANS_PTRACE && all_means[index] != &ptrace_means)
            continue;
        *offer = all_means[index]->offer(fault, selection, last ? error : NULL);
        if (*offer)
            return all_means[index];
    }
    return NULL;
}

static bool syscall_plan(Fault *fault, const Selection *selection, json_t *plan, GError **error)
{
    const char *path = ((const SyscallSettings *)fault->spec->settings)->path;
    g_autoptr(GArray) processes = victims_eligible(selection, false, error);
    g_autofree char *offer = NULL;
    if (!processes || !means_choose(fault, selection, &offer, error))
        return false;
    json_object_set_new(plan, "means", json_string(offer));
    g_autofree char *real_path = path ? syscall_path_resolve(path, processes) : NULL;
    if (path && !real_path)
        plan_note(plan, "%s does not exist yet, as the target sees it", path);
    return true;
}

static bool syscall_prepare(Fault *fault, const Selection *selection, GError **error)
{
    Trapping *trapping = fault->state = g_new0(Trapping, 1);
    const char *path = ((const SyscallSettings *)fault->spec->settings)->path;
    g_autoptr(GArray) processes = victims_eligible(selection, false, error);
    g_autofree char *offer = NULL;
    trapping->means = processes ? means_choose(fault, selection, &offer, error) : NULL;
    if (!trapping->means ||
        (trapping->means == &ptrace_means && !fuse_make(&trapping->fuse, error)))
        return false;
    g_autofree char *real_path = path ? path_foresee(path, processes) : NULL;
    trapping->trap = trap_new(fault->spec, real_path, fault->seed, -1, error);
    if (trapping->trap)
        trapping->state = trapping->means->open(fault, trapping->trap, selection, error);
    return trapping->state != NULL;
}

static void trapping_set(const Trapping *trapping, Instant until)
{
    bool struck = atomic_exchange(&trapping->trap->gauge->until, until) != 0;
    trapping->means->notice(trapping->state, struck != (until != 0));
}

static Instant syscall_renew(Fault *fault, const FaultLevel *level)
{
    const Trapping *trapping = fault->state;
    if (trapping->fuse.made)
        fuse_set(&trapping->fuse, 2 * LEASE_LENGTH);
    trapping->trap->gauge->progress = level->progress;
    trapping_set(trapping, level->idle ? 0 : level->until);
    return clock_now() + RAMP_STEP;
}

static bool syscall_apply(Fault *fault, const FaultLevel *level, G_GNUC_UNUSED GError **error)
{
    syscall_renew(fault, level);
    return true;
}

static bool syscall_follow(Fault *fault, const Selection *selection, GError **error)
{
    const Trapping *trapping = fault->state;
    return trapping->means->follow(trapping->state, selection, error);
}

static void syscall_stop(Fault *fault)
{
    const Trapping *trapping = fault->state;
    trapping_set(trapping, 0);
    if (trapping->fuse.made)
        fuse_set(&trapping->fuse, 0);
}

static void syscall_count(Fault *fault, FaultCounters *counters)
{
    const Trapping *trapping = fault->state;
    const Gauge *gauge = trapping->trap->gauge;
    counters->affected = gauge->affected;
    counters->matched = gauge->matched;
    if (trapping->means->count)
        trapping->means->count(trapping->state, counters);
    if (counters->matched == 0 && gauge->elsewhere)
        counters_note(counters, "the target made %" PRIu64 " such calls, but none under 'path'",
                      gauge->elsewhere);
    else if (counters->matched == 0)
        counters_note(counters,
                      "the target made no such call: it may be idle, or use another call, "
                      "a mapped file or io_uring");
}

static bool syscall_revert(Fault *fault, GError **error)
{
    g_autofree Trapping *trapping = fault->state;
    fuse_clear(&trapping->fuse);
    bool closed = !trapping->state || trapping->means->close(trapping->state, error);
    g_clear_pointer(&trapping->trap, trap_free);
    return closed;
}

const FaultMethods syscall_methods = {
    .examine = syscall_examine,
    .plan = syscall_plan,
    .prepare = syscall_prepare,
    .apply = syscall_apply,
    .renew = syscall_renew,
    .follow = syscall_follow,
    .stop = syscall_stop,
    .count = syscall_count,
    .revert = syscall_revert,
};
