/* Fails file calls from the kernel's security hooks, which stops no process. */
#include <bpf/bpf.h>
#include <unistd.h>

#include "injector/syscalls/means.h"
#include "injector/targets/victims.h"
#include "kernel/files.h"

#include <files.skel.h>

/* gcc's analyser cannot see that libbpf keeps what the generated skeleton allocates. */
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wanalyzer-malloc-leak"
#endif

G_STATIC_ASSERT(FILE_CALLS == CALL_NUMBERS);

typedef struct files_bpf Programs;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Programs, files_bpf__destroy)

typedef struct {
    Trap *trap;
    Programs *programs;

    /* A Selector for each thing that a policy protects. A selection would not do, since it leaves
     * out the children that the target has started. */
    GPtrArray *guards;
    GPtrArray *no_policies;
} Hooks;

static void hooks_free(Hooks *hooks)
{
    files_bpf__destroy(hooks->programs);
    g_ptr_array_unref(hooks->guards);
    g_ptr_array_unref(hooks->no_policies);
    g_free(hooks);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Hooks, hooks_free)

/* A program attaches even if `bpf` is not an active security module, but then it never runs. */
static bool lsm_exists(G_GNUC_UNUSED GError **error)
{
    libbpf_set_print(NULL);
    if (libbpf_probe_bpf_prog_type(BPF_PROG_TYPE_LSM, NULL) != 1)
        return false;
    g_autoptr(Programs) programs = files_bpf__open_and_load();
    if (!programs)
        return false;
    programs->links.squall_reach = bpf_program__attach(programs->progs.squall_reach);
    return access("/", X_OK) == 0 && programs->bss->heard;
}

/* False if it is too deep. `path` is canonical. */
static bool place_fill(struct file_place *place, const char *path)
{
    g_auto(GStrv) names = g_strsplit(path + 1, "/", -1);
    for (place->depth = 0; names[place->depth]; place->depth++) {
        if (place->depth == PLACE_DEPTH)
            return false;
        const char *name = names[place->depth];
        uint64_t digest = NAME_DIGEST_START;
        for (size_t left = strlen(name); left > 0; left--)
            digest = name_digest_add(digest, (uint8_t)name[left - 1]);
        place->names[place->depth] = digest;
    }
    return true;
}

static bool path_suits(const char *path, const Selection *selection)
{
    g_autoptr(GArray) processes = victims_eligible(selection, false, NULL);
    g_autofree char *real_path = processes ? syscall_path_resolve(path, processes) : NULL;
    struct file_place place;
    return real_path && place_fill(&place, path) && place_fill(&place, real_path);
}

/* No hook sees a sync. A call by name is also to fail on descriptors that reach no hook. */
static bool job_suits(const SyscallSettings *settings, const Selection *selection)
{
    ARRAY_FOREACH (const CallChoice, choice, settings->calls)
        if (choice->group != GROUP_FILE_READ && choice->group != GROUP_FILE_WRITE &&
            choice->group != GROUP_OPEN)
            return false;
    return settings->error && (!settings->path || path_suits(settings->path, selection));
}

static char *lsm_offer(Fault *fault, const Selection *selection, GError **error)
{
    if (!job_suits(fault->spec->settings, selection) || !lsm_exists(error))
        return NULL;
    bool guarded = false;
    PTR_ARRAY_FOREACH (const Policy, policy, fault->policies)
        guarded |= policy->protect && policy->protect->len > 0;
    return g_strconcat(
        "BPF LSM: no process is stopped, but each system call on the host passes a "
        "short check",
        guarded ? "; a new program is spared until it is seen not to be protected" : "", NULL);
}

static bool programs_configure(struct files_bpf__rodata *constants, const Trap *trap)
{
    const SyscallSettings *settings = trap->settings;
    constants->failure = settings->error;
    constants->first = (uint64_t)settings->first;
    constants->seed = trap->seed;
    for (int number = 0; number < CALL_NUMBERS; number++) {
        const CallEntry *entry = &trap->set.entries[number];
        constants->file_calls[number] =
            (struct file_call){entry->conditions != 0, entry->file.descriptor, entry->file.path};
    }
    return !settings->path ||
           (place_fill(&constants->places[0], settings->path) &&
            place_fill(&constants->places[1], trap->real_path ? trap->real_path : settings->path));
}

static bool hooks_load(Hooks *hooks, const Selection *selection, GError **error)
{
    Programs *programs = hooks->programs = files_bpf__open();
    if (!programs)
        return raise_errno(error, errno, "cannot open the BPF LSM programs");
    programs->rodata->guarded = hooks->guards->len > 0;
    programs->rodata->whole_cgroup =
        selection->cgroup_id && !selection->by_process && !selection->netns;
    if (!programs_configure(programs->rodata, hooks->trap))
        return raise_error(error, ERROR_REFUSED, "'path' is over %d folders deep", PLACE_DEPTH);
    if (files_bpf__load(programs) < 0 || files_bpf__attach(programs) < 0)
        return raise_errno(error, errno, "cannot attach the BPF LSM programs");
    return true;
}

/* The mark is kept on the task itself, so it ends with the process and no other can inherit its id.
 * A process that has ended needs none. */
static bool process_mark(const struct bpf_map *map, const Process *process, uint64_t mark,
                         GError **error)
{
    auto_fd pidfd = process_open(process);
    if (pidfd >= 0 && bpf_map_update_elem(bpf_map__fd(map), &pidfd, &mark, BPF_ANY) == 0)
        return true;
    int number = errno;
    return !process_is_running(process) ||
           raise_errno(error, number, "cannot mark PID %d", process->pid);
}

static bool hooks_spare_protected(const Hooks *hooks, GError **error)
{
    Instant start = clock_now();
    PTR_ARRAY_FOREACH (Selector, guard, hooks->guards) {
        g_autoptr(Selection) protected = selector_resolve(guard, error);
        if (!protected)
            return false;
        ARRAY_FOREACH (const Process, process, protected->processes)
            if (!process_mark(hooks->programs->maps.doubts, process, DOUBT_FOREVER, error))
                return false;
    }
    __atomic_store_n(&hooks->programs->bss->vetted, (uint64_t)start, __ATOMIC_SEQ_CST);
    return true;
}

/* The kernel knows the other essential processes by their names, which they may yet give up. */
static bool hooks_enrol(const Hooks *hooks, const Process *process, GError **error)
{
    const Programs *programs = hooks->programs;
    if (process->pid == 1 || process->pid == getpid())
        return process_mark(programs->maps.doubts, process, DOUBT_FOREVER, error);
    return process->essential || programs->rodata->whole_cgroup ||
           process_mark(programs->maps.members, process, 1, error);
}

static bool lsm_follow(void *state, const Selection *selection, GError **error)
{
    const Hooks *hooks = state;
    if (!hooks_spare_protected(hooks, error))
        return false;
    ARRAY_FOREACH (const Process, process, selection->processes)
        if (!hooks_enrol(hooks, process, error))
            return false;
    if (selection->cgroup_id)
        __atomic_store_n(&hooks->programs->bss->cgroup, selection->cgroup_id, __ATOMIC_SEQ_CST);
    return true;
}

static void guard_free(void *guard)
{
    target_selector_free(guard);
}

static void *lsm_open(Fault *fault, Trap *trap, const Selection *selection, GError **error)
{
    g_autoptr(Hooks) hooks = g_new(Hooks, 1);
    *hooks = (Hooks){trap, NULL, g_ptr_array_new_with_free_func(guard_free), g_ptr_array_new()};
    PTR_ARRAY_FOREACH (const Policy, policy, fault->policies)
        ARRAY_FOREACH (const Target, protected, policy->protect)
            g_ptr_array_add(hooks->guards, selector_new(protected, hooks->no_policies));
    if (!hooks_load(hooks, selection, error) || !lsm_follow(hooks, selection, error))
        return NULL;
    return g_steal_pointer(&hooks);
}

static void lsm_notice(void *state, G_GNUC_UNUSED bool turned)
{
    const Hooks *hooks = state;
    const Gauge *gauge = hooks->trap->gauge;
    struct files_bpf__bss *shared = hooks->programs->bss;
    double chance = ramp_at(hooks->trap->settings->chance, gauge->progress);
    __atomic_store_n(&shared->chance, (uint64_t)(chance * CERTAIN), __ATOMIC_SEQ_CST);
    __atomic_store_n(&shared->until, (uint64_t)gauge->until, __ATOMIC_SEQ_CST);
}

static void lsm_count(void *state, FaultCounters *counters)
{
    const Hooks *hooks = state;
    const struct files_bpf__bss *shared = hooks->programs->bss;
    counters->affected = __atomic_load_n(&shared->affected, __ATOMIC_SEQ_CST);
    counters->matched = __atomic_load_n(&shared->matched, __ATOMIC_SEQ_CST);
    hooks->trap->gauge->elsewhere = __atomic_load_n(&shared->elsewhere, __ATOMIC_SEQ_CST);
}

static bool lsm_close(void *state, G_GNUC_UNUSED GError **error)
{
    hooks_free(state);
    return true;
}

const Means lsm_means = {
    .name = "BPF LSM",
    .exists = lsm_exists,
    .offer = lsm_offer,
    .open = lsm_open,
    .notice = lsm_notice,
    .follow = lsm_follow,
    .count = lsm_count,
    .close = lsm_close,
};
