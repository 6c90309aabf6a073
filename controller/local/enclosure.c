#include "controller/local/enclosure.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "common/cgroup.h"
#include "common/protocol.h"
#include "controller/local/access.h"

#define NAME_PREFIX "squall-command-"

/* Processes inside may fork while they are moved, and one that exits cannot be moved at all. */
#define REMOVE_ATTEMPTS 200
#define REMOVE_PAUSE_US 5000

struct Enclosure {
    char *cgroup;
    char *record;
    int lock;
};

static char *records_folder(void)
{
    return g_build_filename(state_directory(), "commands", NULL);
}

static bool cgroup_admit(const char *path, const char *pid)
{
    g_autofree char *file = g_build_filename(path, "cgroup.procs", NULL);
    auto_fd fd = open(file, O_WRONLY | O_CLOEXEC);
    return fd >= 0 && write(fd, pid, strlen(pid)) >= 0;
}

/* Moves every process at or below `path` to `home`, and removes those cgroups. Sets errno. */
static bool cgroup_dissolve(const char *path, const char *home)
{
    g_autoptr(DIR) folder = opendir(path);
    if (!folder)
        return errno == ENOENT;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        if (entry->d_type != DT_DIR || g_str_equal(entry->d_name, ".") ||
            g_str_equal(entry->d_name, ".."))
            continue;
        g_autofree char *below = g_build_filename(path, entry->d_name, NULL);
        cgroup_dissolve(below, home);
    }
    g_autofree char *file = g_build_filename(path, "cgroup.procs", NULL);
    g_autofree char *members = NULL;
    g_auto(GStrv) pids =
        g_strsplit(g_file_get_contents(file, &members, NULL, NULL) ? members : "", "\n", -1);
    /* 0 stands for a process of another PID namespace, but written back it means the writer. */
    for (char **pid = pids; *pid; pid++)
        if (**pid && **pid != '0')
            cgroup_admit(home, *pid);
    return rmdir(path) == 0;
}

static bool cgroup_remove(const char *cgroup, GError **error)
{
    g_autofree char *root = cgroup_root(error);
    if (!root)
        return false;
    g_autofree char *path = g_build_filename(root, cgroup, NULL);
    g_autofree char *home = g_path_get_dirname(path);
    for (int attempt = 1; !cgroup_dissolve(path, home); attempt++) {
        if (errno != EBUSY || attempt == REMOVE_ATTEMPTS)
            return raise_errno(error, errno, "cannot remove it");
        g_usleep(REMOVE_PAUSE_US);
    }
    return true;
}

static char *cgroup_of_self(GError **error)
{
    g_autofree char *text = NULL;
    if (!g_file_get_contents("/proc/self/cgroup", &text, NULL, error))
        return NULL;
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    for (char **line = lines; *line; line++)
        if (g_str_has_prefix(*line, "0::/") && !g_str_has_prefix(*line, "0::/.."))
            return g_strdup(*line + strlen("0::/"));
    g_set_error(error, SQUALL_ERROR, ERROR_REFUSED,
                "this process's cgroup is out of sight, so the command cannot be given one; name "
                "a target");
    return NULL;
}

static bool enclosure_record(Enclosure *enclosure, const char *id, GError **error)
{
    g_autofree char *folder = records_folder();
    enclosure->record = g_build_filename(folder, id, NULL);
    if (g_mkdir_with_parents(folder, 0700) == 0)
        enclosure->lock = open(enclosure->record, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    size_t length = strlen(enclosure->cgroup);
    if (enclosure->lock >= 0 && flock(enclosure->lock, LOCK_EX) == 0 &&
        write(enclosure->lock, enclosure->cgroup, length) == (ssize_t)length)
        return true;
    access_set_error(error, errno, "write to", folder);
    return false;
}

static bool enclosure_build(Enclosure *enclosure, const char *id, pid_t pid, GError **error)
{
    g_autofree char *root = cgroup_root(error);
    g_autofree char *own = root ? cgroup_of_self(error) : NULL;
    if (!own)
        return false;
    enclosure->cgroup = g_strconcat(own, *own ? "/" : "", NAME_PREFIX, id, NULL);
    if (!enclosure_record(enclosure, id, error))
        return false;
    g_autofree char *path = g_build_filename(root, enclosure->cgroup, NULL);
    g_autofree char *member = g_strdup_printf("%d", pid);
    if (mkdir(path, 0755) == 0 && cgroup_admit(path, member))
        return true;
    access_set_error(error, errno, "put the command in the cgroup", path);
    return false;
}

Enclosure *enclosure_new(const char *id, pid_t pid, GError **error)
{
    Enclosure *enclosure = g_new(Enclosure, 1);
    *enclosure = (Enclosure){.lock = -1};
    if (enclosure_build(enclosure, id, pid, error))
        return enclosure;
    enclosure_remove(enclosure, NULL);
    return NULL;
}

const char *enclosure_cgroup(const Enclosure *enclosure)
{
    return enclosure->cgroup;
}

bool enclosure_remove(Enclosure *enclosure, GError **error)
{
    bool removed = enclosure->lock < 0 || cgroup_remove(enclosure->cgroup, error);
    if (!removed)
        g_prefix_error(error, "the cgroup %s: ", enclosure->cgroup);
    else if (enclosure->lock >= 0)
        unlink(enclosure->record);
    fd_clear(&enclosure->lock);
    g_free(enclosure->cgroup);
    g_free(enclosure->record);
    g_free(enclosure);
    return removed;
}

/* NULL if its run lives, or has yet to write the record, or if that names no cgroup of Squall's. */
static Enclosure *enclosure_adopt(const char *folder, const char *id)
{
    g_autofree char *record = g_build_filename(folder, id, NULL);
    g_autofree char *name = g_strconcat(NAME_PREFIX, id, NULL);
    auto_fd lock = open(record, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    char cgroup[PATH_MAX] = "";
    if (lock < 0 || read(lock, cgroup, sizeof cgroup - 1) <= 0 || !g_str_has_suffix(cgroup, name) ||
        flock(lock, LOCK_EX | LOCK_NB) < 0)
        return NULL;
    Enclosure *enclosure = g_new(Enclosure, 1);
    *enclosure = (Enclosure){g_strdup(cgroup), g_steal_pointer(&record), g_steal_fd(&lock)};
    return enclosure;
}

void enclosures_sweep(json_t *undone, json_t *left)
{
    g_autofree char *folder = records_folder();
    g_autoptr(GDir) records = g_dir_open(folder, 0, NULL);
    for (const char *id; records && (id = g_dir_read_name(records));) {
        Enclosure *enclosure = enclosure_adopt(folder, id);
        if (!enclosure)
            continue;
        g_autofree char *what = g_strconcat("the cgroup ", enclosure->cgroup, NULL);
        g_autoptr(GError) error = NULL;
        if (enclosure_remove(enclosure, &error))
            json_array_append_new(undone, json_text(what));
        else
            json_array_append_new(left, json_text(error->message));
    }
}
