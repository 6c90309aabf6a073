#include "common/cgroup.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "common/cleanup.h"

/* The fields of a line of mountinfo. Unlike `mounts`, it tells which cgroup a mount starts at. */
enum { FIELD_ID = 0, FIELD_ROOT = 3, FIELD_POINT = 4, FIELD_COUNT = 6 };

/* The path of the line's mount, if it is of cgroup v2 and nothing is mounted over it. */
static char *mount_path(const char *line, const char *prefix, bool only_rooted)
{
    if (!strstr(line, " - cgroup2 "))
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

static char *mount_find(const char *table, const char *prefix, bool only_rooted)
{
    g_autoptr(FILE) file = fopen(table, "re");
    g_autofree char *line = NULL;
    size_t capacity = 0;
    char *path = NULL;
    while (file && !path && getline(&line, &capacity, file) > 0)
        path = mount_path(line, prefix, only_rooted);
    return path;
}

static char *root_find(bool only_rooted)
{
    char *own = mount_find("/proc/self/mountinfo", "", only_rooted);
    return own ? own : mount_find("/proc/1/mountinfo", "/proc/1/root", only_rooted);
}

char *cgroup_root(GError **error)
{
    /* The paths in /proc/PID/cgroup start at the root of this process's cgroup namespace. */
    char *path = root_find(true);
    if (!path)
        path = root_find(false);
    if (path)
        return path;
    bool barred = access("/proc/1/root", F_OK) < 0;
    g_set_error(error, SQUALL_ERROR, ERROR_REFUSED, "%s",
                barred ? "cgroup v2 is not mounted here, and the mounts of PID 1 are out of reach; "
                         "in place of 'ip netns exec', use 'nsenter --net' or the target 'netns'"
                       : "cgroup v2 is not mounted; boot with systemd.unified_cgroup_hierarchy=1, "
                         "or run 'mount -t cgroup2 none DIRECTORY'");
    return NULL;
}
