#include "common/cgroup.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "common/cleanup.h"

/* The fields of a line of mountinfo. Unlike `mounts`, it tells which cgroup a mount starts at. */
enum { FIELD_ID = 0, FIELD_ROOT = 3, FIELD_POINT = 4, FIELD_COUNT = 6 };

/* A null controller stands for cgroup v2. One of v1 is among the options that end the line. */
static bool mount_is_of(const char *line, const char *controller)
{
    if (!controller)
        return strstr(line, " - cgroup2 ");
    const char *type = strstr(line, " - cgroup ");
    g_auto(GStrv) words = g_strsplit_set(type ? strrchr(type, ' ') : "", ",\n", -1);
    return g_strv_contains((const char *const *)words, controller);
}

/* The path of the line's mount, if it is of that hierarchy and nothing is mounted over it. */
static char *mount_path(const char *line, const char *controller, const char *prefix,
                        bool only_rooted)
{
    if (!mount_is_of(line, controller))
        return NULL;
    g_auto(GStrv) fields = g_strsplit(line, " ", FIELD_COUNT);
    if (g_strv_length(fields) < FIELD_COUNT ||
        (only_rooted && !g_str_equal(fields[FIELD_ROOT], "/")))
        return NULL;
    g_autofree char *point = g_strcompress(fields[FIELD_POINT]);
    g_autofree char *path = g_strconcat(prefix, point, NULL);
    struct statx status;
    if (statx(AT_FDCWD, path, 0, STATX_MNT_ID, &status) < 0 ||
        status.stx_mnt_id != g_ascii_strtoull(fields[FIELD_ID], NULL, 10))
        return NULL;
    return g_steal_pointer(&path);
}

static char *mount_find(pid_t pid, const char *controller, bool only_rooted)
{
    g_autofree char *table = g_strdup_printf("/proc/%d/mountinfo", pid ? pid : getpid());
    g_autofree char *prefix = pid ? g_strdup_printf("/proc/%d/root", pid) : g_strdup("");
    g_autoptr(FILE) file = fopen(table, "re");
    g_autofree char *line = NULL;
    size_t capacity = 0;
    char *path = NULL;
    while (file && !path && getline(&line, &capacity, file) > 0)
        path = mount_path(line, controller, prefix, only_rooted);
    return path;
}

/* Processes with one root folder on one mount see the same mounts, and a table is slow to read. */
static bool view_is_new(GHashTable *views, pid_t pid)
{
    g_autofree char *root = g_strdup_printf("/proc/%d/root", pid);
    struct statx status;
    return statx(AT_FDCWD, root, AT_STATX_DONT_SYNC, STATX_MNT_ID | STATX_INO, &status) == 0 &&
           g_hash_table_add(views, g_strdup_printf("%llu %llu", status.stx_mnt_id, status.stx_ino));
}

/* The oldest processes come first, and are the least likely to go. */
static char *mount_borrow(const char *controller)
{
    static _Atomic pid_t lender;
    char *path = lender ? mount_find(lender, controller, true) : NULL;
    g_autoptr(DIR) processes = path ? NULL : opendir("/proc");
    g_autoptr(GHashTable) views = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (const struct dirent *entry; processes && !path && (entry = readdir(processes));) {
        pid_t pid = (pid_t)g_ascii_strtoll(entry->d_name, NULL, 10);
        path = pid && view_is_new(views, pid) ? mount_find(pid, controller, true) : NULL;
        lender = path ? pid : 0;
    }
    return path;
}

char *cgroup_root(GError **error)
{
    /* The paths in /proc/PID/cgroup start at the root of this process's cgroup namespace. */
    char *path = mount_find(0, NULL, true) ?: mount_borrow(NULL) ?: mount_find(0, NULL, false);
    if (!path)
        g_set_error(error, SQUALL_ERROR, ERROR_REFUSED,
                    "cgroup v2 is not mounted; boot with systemd.unified_cgroup_hierarchy=1, "
                    "or run 'mount -t cgroup2 none DIRECTORY'");
    return path;
}

char *cgroup_v1_root(const char *controller)
{
    return mount_find(0, controller, true) ?: mount_borrow(controller);
}

const char *cgroup_mount_point(const char *root)
{
    const char *end = g_str_has_prefix(root, "/proc/") ? strstr(root, "/root/") : NULL;
    return end ? end + strlen("/root") : root;
}
