#include "lab.h"

#include <fcntl.h>
#include <ftw.h>
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "common/cgroup.h"

int lab_set_up(void **state)
{
    Lab *lab = *state = g_new0(Lab, 1);
    lab->folder = g_dir_make_tmp("squall-lab-XXXXXX", NULL);
    lab->name = g_strdup_printf("lab%08x", g_random_int());
    lab->cgroup = g_strconcat(lab->name, ".slice", NULL);
    lab->children = g_array_new(false, false, sizeof(pid_t));
    lab->policies = g_ptr_array_new_with_free_func((GDestroyNotify)policy_free);
    lab->leftovers = g_ptr_array_new_with_free_func(g_free);
    return lab->folder ? 0 : -1;
}

/* A cgroup's files cannot be removed, but they go with it. */
static int entry_remove(const char *path, G_GNUC_UNUSED const struct stat *status, int type,
                        G_GNUC_UNUSED struct FTW *place)
{
    if (type != FTW_DP)
        unlink(path);
    for (int tries = 500; type == FTW_DP && rmdir(path) < 0 && errno == EBUSY && tries; tries--)
        g_usleep(10000);
    return 0;
}

static void lab_forget_target(Lab *lab)
{
    g_clear_pointer(&lab->selection, selection_free);
    g_clear_pointer(&lab->selector, target_selector_free);
    params_clear(target_params, &lab->target);
    lab->target = (Target){0};
}

int lab_tear_down(void **state)
{
    Lab *lab = *state;
    lab_forget_target(lab);
    while (lab->children->len)
        lab_kill(lab, g_array_index(lab->children, pid_t, 0));
    if (lab->cgroup_root)
        nftw(lab_format(lab, "%s/%s", lab->cgroup_root, lab->cgroup), entry_remove, 16,
             FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
    nftw(lab->folder, entry_remove, 16, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
    g_free(lab->folder);
    g_free(lab->name);
    g_free(lab->cgroup_root);
    g_free(lab->cgroup);
    g_array_unref(lab->children);
    g_ptr_array_unref(lab->policies);
    g_ptr_array_unref(lab->leftovers);
    g_free(lab);
    return 0;
}

const char *lab_format(Lab *lab, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_ptr_array_add(lab->leftovers, text);
    return text;
}

const char *lab_write(Lab *lab, const char *path, const char *text)
{
    const char *full = lab_format(lab, "%s/%s", path[0] == '/' ? "" : lab->folder, path);
    g_autofree char *folder = g_path_get_dirname(full);
    assert_int_equal(g_mkdir_with_parents(folder, 0755), 0);
    assert_true(g_file_set_contents_full(full, text, -1, G_FILE_SET_CONTENTS_NONE, 0755, NULL));
    return full;
}

static bool loopback_raise(G_GNUC_UNUSED void *context, G_GNUC_UNUSED GError **error)
{
    auto_fd fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    struct ifreq request = {.ifr_name = "lo", .ifr_flags = IFF_UP};
    return ioctl(fd, SIOCSIFFLAGS, &request) == 0;
}

void lab_isolate(void)
{
    if (geteuid() != 0 || unshare(CLONE_NEWNS | CLONE_NEWNET) < 0)
        skip();
    assert_int_equal(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL), 0);
    assert_int_equal(mount("lab", "/run", "tmpfs", 0, NULL), 0);
    assert_true(loopback_raise(NULL, NULL));
}

static bool netns_create(void *path, GError **error)
{
    return unshare(CLONE_NEWNET) == 0 && loopback_raise(NULL, error) &&
           mount("/proc/thread-self/ns/net", path, NULL, MS_BIND, NULL) == 0;
}

void lab_add_netns(Lab *lab, const char *name)
{
    const char *path = lab_write(lab, lab_format(lab, NETNS_DIRECTORY "/%s", name), "");
    g_autoptr(Netns) own = netns_of_process(0, NULL);
    assert_true(netns_enter(own, netns_create, (void *)path, NULL));
}

void lab_delete_netns(Lab *lab, const char *name)
{
    const char *path = lab_format(lab, NETNS_DIRECTORY "/%s", name);
    assert_int_equal(umount2(path, MNT_DETACH), 0);
    assert_int_equal(unlink(path), 0);
}

const char *lab_cgroup(Lab *lab, const char *path)
{
    if (!lab->cgroup_root)
        lab->cgroup_root = cgroup_root(NULL);
    if (geteuid() != 0 || !lab->cgroup_root)
        skip();
    const char *full = lab_format(lab, "%s/%s/%s", lab->cgroup_root, lab->cgroup, path);
    assert_int_equal(g_mkdir_with_parents(full, 0755), 0);
    return full;
}

static bool child_become(const Child *child)
{
    if (child->cgroup) {
        g_autofree char *path = g_build_filename(child->cgroup, "cgroup.procs", NULL);
        auto_fd fd = open(path, O_WRONLY | O_CLOEXEC);
        if (write(fd, "0", 1) != 1)
            return false;
    }
    g_autoptr(Netns) netns = child->netns ? netns_open(child->netns, NULL) : NULL;
    return (!child->netns || (netns && setns(netns->fd, CLONE_NEWNET) == 0)) &&
           (!child->uid || seteuid(child->uid) == 0) && prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 &&
           (!child->name || prctl(PR_SET_NAME, child->name) == 0) &&
           (!child->set_up || child->set_up(child->context));
}

/* The pipe is closed with nothing in it once all is well. */
static G_NORETURN void child_run(const Child *child, int pipe)
{
    bool ready = setpgid(0, 0) == 0 && child_become(child);
    if (ready && child->program)
        execvp(child->program, (char *const *)child->arguments);
    if (!ready || child->program)
        _exit(write(pipe, "!", 1) == 1);
    close(pipe);
    for (;;)
        pause();
}

static bool pid_has_arguments(pid_t pid)
{
    g_autofree char *line = pid_command_line(pid);
    return line && *line;
}

pid_t lab_spawn(Lab *lab, Child child)
{
    int ends[2];
    assert_int_equal(pipe2(ends, O_CLOEXEC), 0);
    pid_t pid = fork();
    if (pid == 0)
        child_run(&child, ends[1]);
    assert_true(pid > 0);
    g_array_append_val(lab->children, pid);
    close(ends[1]);
    char failure;
    assert_int_equal(read(ends[0], &failure, 1), 0);
    close(ends[0]);
    /* An exec closes descriptors before it lays out the arguments. */
    assert_soon(!child.program || pid_has_arguments(pid));
    return pid;
}

int lab_reap(Lab *lab, pid_t pid)
{
    assert_soon(!child_is_alive(pid));
    int status = 0;
    assert_int_equal(waitpid(pid, &status, 0), pid);
    for (unsigned i = 0; i < lab->children->len; i++)
        if (g_array_index(lab->children, pid_t, i) == pid)
            g_array_remove_index_fast(lab->children, i);
    return WIFSIGNALED(status) ? WTERMSIG(status) : 0;
}

void lab_kill(Lab *lab, pid_t pid)
{
    kill(-pid, SIGKILL);
    lab_reap(lab, pid);
}

bool child_is_alive(pid_t pid)
{
    siginfo_t info = {0};
    return waitid(P_PID, (id_t)pid, &info, WEXITED | WNOHANG | WNOWAIT) == 0 && !info.si_pid;
}

void lab_add_policy(Lab *lab, const char *yaml)
{
    g_autoptr(Node) node = yaml_parse(yaml);
    Policy *policy = policy_from_node(node, "the lab's policy", NULL);
    assert_non_null(policy);
    g_ptr_array_add(lab->policies, policy);
}

const Selection *lab_select(Lab *lab, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *yaml = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    lab_forget_target(lab);
    g_autoptr(Node) node = yaml_parse(yaml);
    assert_true(param_target.parse(NULL, node, &lab->target, NULL));
    lab->selector = selector_new(&lab->target, lab->policies);
    return lab_resolve(lab);
}

const Selection *lab_resolve(Lab *lab)
{
    g_autoptr(GError) error = NULL;
    selection_free(lab->selection);
    lab->selection = selector_resolve(lab->selector, &error);
    if (error)
        fail_msg("%s", error->message);
    return lab->selection;
}

void assert_pid_list(GArray *processes, const pid_t *pids, int line)
{
    unsigned count = 0;
    for (; pids[count]; count++)
        if (!pids_contain(processes, pids[count]))
            fail_msg("line %d: PID number %u of the list is missing", line, count + 1);
    if (processes->len != count)
        fail_msg("line %d: %u processes, not %u", line, processes->len, count);
}
