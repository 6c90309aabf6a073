#include "injector/load/place.h"

#include <fcntl.h>

#include "common/cgroup.h"
#include "injector/targets/cgroups.h"
#include "injector/targets/files.h"

/* As /proc/PID/cgroup names them. */
static const char *const controllers[HIERARCHY_COUNT] = {"",       "cpu",    "cpuacct",
                                                         "cpuset", "memory", "blkio"};

static char *membership_read(pid_t pid)
{
    GString *text = pid_read_file(pid, "cgroup");
    return text ? g_string_free(text, false) : g_strdup("");
}

static bool place_holds(const Place *place, Hierarchy hierarchy, pid_t pid)
{
    g_autofree char *membership = membership_read(pid);
    g_autofree char *name = cgroup_listed(membership, controllers[hierarchy]);
    return !place->names[hierarchy] || g_strcmp0(name, place->names[hierarchy]) == 0;
}

static bool folder_lists(const char *folder, const char *file, const char *word)
{
    g_autofree char *path = g_build_filename(folder, file, NULL);
    g_autofree char *text = NULL;
    if (!g_file_get_contents(path, &text, NULL, NULL))
        return false;
    g_auto(GStrv) words = g_strsplit(g_strstrip(text), " ", -1);
    return word ? g_strv_contains((const char *const *)words, word) : words[0] != NULL;
}

/* Goes up from the anchor's cgroup to the one that the target names, unless that hands controllers
 * down, and so can hold no process. */
static void name_rise(char *name, const char *root, uint64_t named)
{
    g_autofree char *above = g_strdup(name);
    for (char *slash; (slash = strrchr(above, '/')); *slash = '\0') {
        g_autofree char *folder = g_strconcat(root, above, NULL);
        if (cgroup_id(folder) == named && !folder_lists(folder, "cgroup.subtree_control", NULL))
            name[strlen(above)] = '\0';
    }
}

static bool place_locate(Place *place, Hierarchy hierarchy, uint64_t named, GError **error)
{
    char *name = place->names[hierarchy] = cgroup_listed(place->membership, controllers[hierarchy]);
    if (!name)
        return true;
    bool unified = hierarchy == HIERARCHY_UNIFIED;
    g_autofree char *root = unified ? cgroup_root(NULL) : cgroup_v1_root(controllers[hierarchy]);
    if (!root || cgroup_contains("/..", name))
        return place_holds(place, hierarchy, getpid()) ||
               raise_error(
                   error, ERROR_REFUSED,
                   "the target's %s cgroup is out of reach: run Squall in the host's cgroup "
                   "namespace, with that hierarchy mounted",
                   unified ? "v2" : controllers[hierarchy]);
    if (unified && named)
        name_rise(name, root, named);
    place->folders[hierarchy] = g_strconcat(root, g_str_equal(name, "/") ? "" : name, NULL);
    place->ids[hierarchy] = cgroup_id(place->folders[hierarchy]);
    return true;
}

const Process *selection_anchor(const Selection *selection)
{
    const Process *oldest = NULL;
    ARRAY_FOREACH (const Process, process, selection->processes) {
        if (process->essential)
            continue;
        if (process->pid == selection->main_pid)
            return process;
        if (!oldest || process->start_time < oldest->start_time)
            oldest = process;
    }
    return oldest;
}

static void place_add_cores(Place *place, pid_t pid)
{
    cpu_set_t cores;
    if (sched_getaffinity(pid, sizeof cores, &cores) == 0)
        CPU_OR(&place->cores, &place->cores, &cores);
}

Place *place_find(const Selection *selection, GError **error)
{
    const Process own = {.pid = getpid()}, *anchor = selection ? selection_anchor(selection) : &own;
    if (!anchor) {
        g_set_error(error, SQUALL_ERROR, ERROR_REFUSED,
                    "the target has no process to put a load beside (PID 1, SSH servers and Squall "
                    "do not count)");
        return NULL;
    }
    g_autoptr(Place) place = g_new0(Place, 1);
    place->anchor = *anchor;
    place->membership = membership_read(anchor->pid);
    if (!*place->membership) {
        g_set_error(error, SQUALL_ERROR, ERROR_REFUSED, "cannot read the cgroups of PID %d",
                    anchor->pid);
        return NULL;
    }
    for (int hierarchy = 0; hierarchy < HIERARCHY_COUNT; hierarchy++)
        if (!place_locate(place, hierarchy, selection ? selection->cgroup_id : 0, error))
            return NULL;
    place_add_cores(place, anchor->pid);
    ARRAY_FOREACH (const Process, process, selection ? selection->processes : NULL)
        place_add_cores(place, process->pid);
    return g_steal_pointer(&place);
}

bool place_is_current(const Place *place, const Selection *selection)
{
    g_autofree char *membership = membership_read(place->anchor.pid);
    return pids_contain(selection->processes, place->anchor.pid) &&
           g_str_equal(membership, place->membership);
}

bool place_has_same_cgroups(const Place *place, const Place *other)
{
    return memcmp(place->ids, other->ids, sizeof place->ids) == 0;
}

const char *place_folder(const Place *place, Hierarchy v1)
{
    return place->folders[place->names[v1] ? v1 : HIERARCHY_UNIFIED];
}

bool place_has_controller(const Place *place, Hierarchy v1, const char *name)
{
    const char *unified = place->folders[HIERARCHY_UNIFIED];
    return place->names[v1] || (unified && folder_lists(unified, "cgroup.controllers", name));
}

bool place_admit(const Place *place, pid_t pid, GError **error)
{
    g_autofree char *id = g_strdup_printf("%d", pid);
    for (int hierarchy = 0; hierarchy < HIERARCHY_COUNT; hierarchy++) {
        const char *folder = place->folders[hierarchy];
        if (!folder || place_holds(place, hierarchy, pid))
            continue;
        g_autofree char *path = g_build_filename(folder, "cgroup.procs", NULL);
        auto_fd members = open(path, O_WRONLY | O_CLOEXEC);
        if (members < 0 || write(members, id, strlen(id)) < 0)
            return raise_error(error, ERROR_REFUSED, "cannot put a load worker in %s: %s",
                               cgroup_mount_point(folder), g_strerror(errno));
    }
    return sched_setaffinity(pid, sizeof place->cores, &place->cores) == 0 ||
           raise_errno(error, errno, "cannot put a load worker on the target's cores");
}

int place_create_file(const Place *place, const char *folder, GError **error)
{
    /* O_EXCL keeps it from ever being given a name. */
    int file = pid_open_path(place->anchor.pid, folder, O_TMPFILE | O_EXCL | O_RDWR);
    int failure = errno;
    if (file < 0)
        g_set_error(error, SQUALL_ERROR, ERROR_REFUSED,
                    "cannot make a file in %s, as the target sees it: %s; 'path' must be a "
                    "writable folder%s",
                    folder, g_strerror(failure),
                    failure == EOPNOTSUPP ? " on a file system with O_TMPFILE, such as a volume on "
                                            "ext4, XFS, Btrfs or tmpfs"
                                          : "");
    return file;
}

void place_free(Place *place)
{
    if (!place)
        return;
    for (int hierarchy = 0; hierarchy < HIERARCHY_COUNT; hierarchy++) {
        g_free(place->names[hierarchy]);
        g_free(place->folders[hierarchy]);
    }
    g_free(place->membership);
    g_free(place);
}
