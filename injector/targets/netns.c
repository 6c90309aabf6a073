#include "injector/targets/netns.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <linux/magic.h>
#include <linux/nsfs.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

#include "common/protocol.h"
#include "injector/targets/files.h"
#include "injector/targets/process.h"

static bool netns_open_file(Netns *netns, GError **error)
{
    auto_fd handle = open(netns->path, O_PATH | O_CLOEXEC);
    if (handle < 0 && (errno == ENOENT || errno == ENOTDIR || errno == ESRCH))
        return raise_error(error, ERROR_REFUSED, "%s does not exist", netns->label);
    struct statfs system;
    struct stat status;
    if (handle < 0 || fstatfs(handle, &system) < 0 || fstat(handle, &status) < 0)
        return raise_errno(error, errno, "cannot open %s", netns->label);
    netns->inode = status.st_ino;

    if (system.f_type == NSFS_MAGIC) {
        netns->fd = handle_reopen(handle);
        if (netns->fd < 0)
            return raise_errno(error, errno, "cannot open %s", netns->label);
        if (ioctl(netns->fd, NS_GET_NSTYPE) == CLONE_NEWNET)
            return true;
    }
    return raise_error(error, ERROR_REFUSED, "%s is not a network namespace", netns->path);
}

static bool netns_read_cookie(Netns *netns, GError **error)
{
    auto_fd fd = netns_socket(netns, AF_UNIX, SOCK_DGRAM, 0, error);
    if (fd < 0)
        return false;
    socklen_t size = sizeof netns->cookie;
    return getsockopt(fd, SOL_SOCKET, SO_NETNS_COOKIE, &netns->cookie, &size) == 0 ||
           raise_errno(error, errno, "cannot identify %s", netns->label);
}

static Netns *netns_new(const char *path, const char *label, GError **error)
{
    g_autoptr(Netns) netns = g_atomic_rc_box_new0(Netns);
    *netns = (Netns){.fd = -1, .path = g_strdup(path), .label = g_strdup(label)};
    if (!netns_open_file(netns, error) || !netns_read_cookie(netns, error))
        return NULL;
    return g_steal_pointer(&netns);
}

Netns *netns_open(const char *name, GError **error)
{
    if (name[0] != '/' && strchr(name, '/')) {
        g_set_error(error, SQUALL_ERROR, ERROR_REFUSED,
                    "netns %s is neither a name nor a path that starts with '/'", name);
        return NULL;
    }
    g_autofree char *path = g_strconcat(name[0] == '/' ? "" : NETNS_DIRECTORY "/", name, NULL);
    g_autofree char *label = g_strconcat("netns ", name, NULL);
    return netns_new(path, label, error);
}

Netns *netns_of_process(pid_t pid, GError **error)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/ns/net", pid ? pid : getpid());
    g_autofree char *label = g_strdup_printf("the netns of PID %d", pid);
    return netns_new(path, pid ? label : "the agent's netns", error);
}

GPtrArray *netns_of_processes(const GArray *processes, GError **error)
{
    g_autoptr(GPtrArray) namespaces = g_ptr_array_new_with_free_func((GDestroyNotify)netns_unref);
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    ARRAY_FOREACH (const Process, process, processes) {
        if (g_hash_table_contains(seen, GSIZE_TO_POINTER(process->netns)))
            continue;
        g_autoptr(GError) failure = NULL;
        g_autoptr(Netns) netns = netns_of_process(process->pid, &failure);
        if (!netns && error_code(failure) != ERROR_REFUSED && process_is_running(process)) {
            g_propagate_error(error, g_steal_pointer(&failure));
            return NULL;
        }
        if (netns && g_hash_table_add(seen, GSIZE_TO_POINTER(netns->inode)))
            g_ptr_array_add(namespaces, g_steal_pointer(&netns));
    }
    return g_steal_pointer(&namespaces);
}

Netns *netns_ref(Netns *netns)
{
    return g_atomic_rc_box_acquire(netns);
}

static void netns_clear(void *data)
{
    Netns *netns = data;
    fd_clear(&netns->fd);
    g_free(netns->path);
    g_free(netns->label);
}

void netns_unref(Netns *netns)
{
    if (netns)
        g_atomic_rc_box_release_full(netns, netns_clear);
}

json_t *netns_record(const Netns *netns)
{
    return json_pack("{so so sI sI}", "path", json_text(netns->path), "label",
                     json_text(netns->label), "inode", (json_int_t)netns->inode, "cookie",
                     (json_int_t)netns->cookie);
}

typedef struct {
    const char *label;
    ino_t inode;
    uint64_t cookie;
    Netns *found;
    bool settled;  /* the inode was seen, so there is nowhere else to look */
    GError *doubt; /* the first place that could not be looked at */
} Search;

static void search_try(Search *search, const char *path)
{
    if (search->settled)
        return;
    g_autoptr(GError) error = NULL;
    struct stat status;
    if (stat(path, &status) < 0) {
        if (errno != ENOENT && errno != ENOTDIR && errno != ESRCH)
            error_set_errno(&error, errno, "cannot look at %s", path);
    } else if (status.st_ino == search->inode) {
        g_autoptr(Netns) netns = netns_new(path, search->label, &error);
        search->settled = netns && netns->inode == search->inode;
        if (search->settled && netns->cookie == search->cookie)
            search->found = g_steal_pointer(&netns);
    }
    if (error && error_code(error) == ERROR_FAILED && !search->doubt)
        search->doubt = g_steal_pointer(&error);
}

/* A namespace is kept by a mount: under /run/netns, or in a container runtime's own folder. */
static void search_mounts(Search *search)
{
    g_autoptr(GString) mounts = pid_read_file(getpid(), "mountinfo");
    g_auto(GStrv) lines = g_strsplit(mounts ? mounts->str : "", "\n", -1);
    for (char **line = lines; *line; line++) {
        g_auto(GStrv) fields = g_strsplit(*line, " ", 6);
        if (g_strv_length(fields) == 6 && g_str_has_prefix(fields[3], "net:[")) {
            g_autofree char *path = g_strcompress(fields[4]);
            search_try(search, path);
        }
    }
}

/* Exiting processes, and those that a security module shields, are closed even to root. To doubt
 * because of them would mean that on some hosts no namespace is ever gone. */
static void search_process(void *context, pid_t pid, G_GNUC_UNUSED ino_t inode)
{
    Search *search = context;
    if (search->settled || pid_netns(pid) != search->inode)
        return;
    g_autofree char *path = g_strdup_printf("/proc/%d/ns/net", pid);
    search_try(search, path);
}

static bool may_inspect_processes(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};
    return syscall(SYS_capget, &header, sets) == 0 &&
           (sets[CAP_TO_INDEX(CAP_SYS_PTRACE)].effective & CAP_TO_MASK(CAP_SYS_PTRACE));
}

bool netns_find(const json_t *record, Netns **found, GError **error)
{
    Search search = {
        .label = message_text(record, "label"),
        .inode = (ino_t)message_integer(record, "inode"),
        .cookie = (uint64_t)message_integer(record, "cookie"),
    };
    if (!search.inode || !search.cookie)
        return raise_error(error, ERROR_FAILED, "the record names no network namespace");
    search_try(&search, message_text(record, "path"));
    if (!search.settled)
        search_mounts(&search);
    bool listed = search.settled || pids_visit(search_process, &search, error);

    g_autoptr(GError) doubt = search.doubt;
    if (!listed)
        return false;
    if (!search.settled && (doubt || !may_inspect_processes()))
        return raise_error(error, ERROR_FAILED, "cannot tell whether %s still exists: %s",
                           search.label,
                           doubt ? doubt->message : "only root may look at every process");
    *found = search.found;
    return true;
}
