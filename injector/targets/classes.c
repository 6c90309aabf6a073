#include "injector/targets/classes.h"

#include <fcntl.h>
#include <sched.h>

#include "common/cgroup.h"
#include "injector/targets/cgroups.h"

static const char *const controllers[] = {"net_cls", "net_prio"};
#define CONTROLLERS G_N_ELEMENTS(controllers)

typedef struct {
    const Process *process;
    char *cgroups[CONTROLLERS]; /* NULL where the agent is in the same one */
    NetnsWork work;
    void *context;
} Visit;

static void visit_clear(Visit *visit)
{
    for (size_t index = 0; index < CONTROLLERS; index++)
        g_free(visit->cgroups[index]);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Visit, visit_clear)

static bool thread_join(const Process *process, const char *controller, const char *cgroup,
                        GError **error)
{
    g_autofree char *root = g_str_has_prefix(cgroup, "/..") ? NULL : cgroup_v1_root(controller);
    g_autofree char *tasks = root ? g_build_filename(root, cgroup, "tasks", NULL) : NULL;
    auto_fd file = tasks ? open(tasks, O_WRONLY | O_CLOEXEC) : -1;
    return (file >= 0 && write(file, "0", 1) == 1) ||
           raise_error(
               error, ERROR_REFUSED,
               "the sockets of PID %d would lose their class, since its %s cgroup %s is out "
               "of reach: run Squall where that hierarchy is mounted and writable",
               process->pid, controller, cgroup);
}

static bool socket_close(G_GNUC_UNUSED void *context, int fd, G_GNUC_UNUSED ino_t inode)
{
    close(fd);
    return true;
}

/* Joining reclassifies every socket that the thread holds, so it first lets go of the agent's. */
static bool visit_run(void *context, GError **error)
{
    const Visit *visit = context;
    if (unshare(CLONE_FILES) < 0)
        return raise_errno(error, errno, "cannot give a thread its own descriptors");
    process_visit_sockets(&(Process){.pid = gettid()}, socket_close, NULL);
    for (size_t index = 0; index < CONTROLLERS; index++)
        if (visit->cgroups[index] &&
            !thread_join(visit->process, controllers[index], visit->cgroups[index], error))
            return false;
    return visit->work(visit->context, error);
}

bool classes_enter(const Process *process, NetnsWork work, void *context, GError **error)
{
    g_auto(Visit) visit = {.process = process, .work = work, .context = context};
    g_autoptr(GString) theirs = pid_read_file(process->pid, "cgroup");
    g_autoptr(GString) ours = NULL;
    bool differs = false;
    for (size_t index = 0; index < CONTROLLERS; index++) {
        g_autofree char *cgroup = cgroup_listed(theirs ? theirs->str : "", controllers[index]);
        if (cgroup && !ours)
            ours = pid_read_file(getpid(), "cgroup");
        g_autofree char *own = cgroup_listed(ours ? ours->str : "", controllers[index]);
        if (cgroup && g_strcmp0(cgroup, own) != 0)
            visit.cgroups[index] = g_steal_pointer(&cgroup);
        differs |= visit.cgroups[index] != NULL;
    }
    if (!differs)
        return work(context, error);
    g_autoptr(Netns) netns = netns_of_process(0, error);
    return netns && netns_enter(netns, visit_run, &visit, error);
}
