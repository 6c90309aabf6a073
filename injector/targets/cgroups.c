#include "injector/targets/cgroups.h"

#include <sys/stat.h>

#include "common/cgroup.h"
#include "injector/targets/status.h"

bool cgroup_contains(const char *outer, const char *inner)
{
    size_t length = strlen(outer);
    return strncmp(outer, inner, length) == 0 && (inner[length] == '\0' || inner[length] == '/');
}

char *cgroup_path(const char *root, const char *name)
{
    const char *mount = cgroup_mount_point(root);
    g_autofree char *full = g_canonicalize_filename(name, "/");
    return g_build_filename(root, cgroup_contains(mount, full) ? full + strlen(mount) : full, NULL);
}

uint64_t cgroup_id(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode) ? status.st_ino : 0;
}

/* Each child adds a link to its parent, which spares listing the many files of a leaf. */
static DIR *cgroup_open_children(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && status.st_nlink != 2 ? opendir(path) : NULL;
}

/* A line is ID:CONTROLLER,CONTROLLER:PATH. */
char *cgroup_listed(const char *membership, const char *controller)
{
    g_auto(GStrv) lines = g_strsplit(strstr(membership, controller) ? membership : "", "\n", -1);
    for (char **line = lines; *line; line++) {
        g_auto(GStrv) fields = g_strsplit(*line, ":", 3);
        if (g_strv_length(fields) < 3)
            continue;
        g_auto(GStrv) names = g_strsplit(fields[1], ",", -1);
        if (*controller ? g_strv_contains((const char *const *)names, controller) : !*names)
            return g_strdup(fields[2]);
    }
    return NULL;
}

void cgroup_walk(const char *path, CgroupVisitor visit, void *context)
{
    g_autoptr(GPtrArray) queue = g_ptr_array_new_with_free_func(g_free);
    g_ptr_array_add(queue, g_strdup(path));
    for (unsigned i = 0; i < queue->len; i++) {
        g_autoptr(DIR) directory = cgroup_open_children(queue->pdata[i]);
        for (const struct dirent *entry; directory && (entry = readdir(directory));) {
            const char *name = entry->d_name;
            if (entry->d_type != DT_DIR || g_str_equal(name, ".") || g_str_equal(name, ".."))
                continue;
            g_autofree char *child = g_build_filename(queue->pdata[i], name, NULL);
            if (visit(context, child, name))
                g_ptr_array_add(queue, g_steal_pointer(&child));
        }
    }
}

/* Appends the ids that one of a cgroup's files lists. Returns 0 or an errno. */
static int ids_read(const char *cgroup, const char *name, GArray *ids)
{
    g_autofree char *path = g_build_filename(cgroup, name, NULL);
    g_autoptr(FILE) file = fopen(path, "re");
    if (!file)
        return errno;
    for (char line[32]; fgets(line, sizeof line, file);) {
        /* A process outside this PID namespace shows as 0. */
        pid_t id = (pid_t)strtol(line, NULL, 10);
        if (id > 0)
            g_array_append_val(ids, id);
    }
    return ferror(file) ? errno : 0;
}

typedef struct {
    GArray *pids;
    int failure;
} Members;

static bool members_add(void *context, const char *path, G_GNUC_UNUSED const char *name)
{
    Members *members = context;
    int failure = ids_read(path, "cgroup.procs", members->pids);
    if (failure == EOPNOTSUPP) {
        /* A threaded cgroup lists only threads. */
        unsigned first = members->pids->len;
        failure = ids_read(path, "cgroup.threads", members->pids);
        for (unsigned i = first; i < members->pids->len; i++) {
            pid_t *id = &g_array_index(members->pids, pid_t, i);
            *id = thread_status(*id).process;
        }
    }
    if (failure && failure != ENOENT && failure != ENODEV)
        members->failure = failure;
    return true;
}

GArray *cgroup_members(const char *path, GError **error)
{
    g_autoptr(GArray) listed = g_array_new(false, false, sizeof(pid_t));
    Members members = {listed, 0};
    members_add(&members, path, NULL);
    cgroup_walk(path, members_add, &members);
    if (members.failure) {
        error_set_errno(error, members.failure, "cannot list the processes of %s", path);
        return NULL;
    }
    g_array_sort(listed, pid_compare);
    GArray *pids = g_array_sized_new(false, false, sizeof(pid_t), listed->len);
    pid_t previous = 0;
    ARRAY_FOREACH (pid_t, pid, listed) {
        if (*pid != previous)
            g_array_append_val(pids, *pid);
        previous = *pid;
    }
    return pids;
}
