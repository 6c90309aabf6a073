#include "injector/targets/unit.h"

#include "injector/targets/cgroups.h"

/* The types of unit that have a cgroup. */
static bool name_has_type(const char *name)
{
    static const char *const types[] = {".service", ".scope", ".slice", ".socket",
                                        ".mount",   ".swap",  NULL};
    const char *dot = strrchr(name, '.');
    return dot && g_strv_contains(types, dot);
}

static char *name_complete(const char *name)
{
    g_autoptr(GString) full = g_string_new(name);
    if (!name_has_type(name))
        g_string_append(full, ".service");
    if (!g_str_has_suffix(full->str, "@.service"))
        return g_strdup(full->str);
    g_string_truncate(full, full->len - strlen("@.service"));
    /* In the name of a slice, a dash would start a child. */
    g_string_replace(full, "\\", "\\x5c", 0);
    g_string_replace(full, "-", "\\x2d", 0);
    return g_strdup_printf("system-%s.slice", full->str);
}

/* The unit that `name` is an alias of, as mysql.service may be of mariadb.service, or NULL. */
static char *name_follow_alias(const char *name)
{
    static const char *const folders[] = {"/etc/systemd/system", "/run/systemd/system",
                                          "/usr/lib/systemd/system", "/lib/systemd/system"};
    for (size_t i = 0; i < G_N_ELEMENTS(folders); i++) {
        g_autofree char *path = g_build_filename(folders[i], name, NULL);
        g_autofree char *link = g_file_read_link(path, NULL);
        if (link)
            return g_path_get_basename(link);
        if (access(path, F_OK) == 0)
            break;
    }
    return NULL;
}

typedef struct {
    const char *name;
    char *found;
} UnitSearch;

/* Only slices hold the system's units. What lies below another unit is a user's or a container's.
 */
static bool search_visit(void *context, const char *path, const char *name)
{
    UnitSearch *search = context;
    /* systemd puts an underscore before a name that could clash with one of the kernel's files. */
    if (!search->found && g_str_equal(name + (name[0] == '_'), search->name))
        search->found = g_strdup(path);
    return !search->found && g_str_has_suffix(name, ".slice");
}

static char *slices_search(const char *root, const char *name)
{
    UnitSearch search = {name, NULL};
    cgroup_walk(root, search_visit, &search);
    return search.found;
}

char *unit_find(const char *root, const char *name)
{
    g_autofree char *full = name_complete(name);
    char *path = slices_search(root, full);
    if (path || strchr(full, '/'))
        return path;
    g_autofree char *real = name_follow_alias(full);
    return real && name_has_type(real) ? slices_search(root, real) : NULL;
}

/* systemd tells each process that it starts its own id, and tells helpers the main one's too. */
static bool pid_was_started_as_main(pid_t pid)
{
    g_autoptr(GString) environment = pid_read_file(pid, "environ");
    g_autofree char *own = g_strdup_printf("SYSTEMD_EXEC_PID=%d", pid);
    bool started = false;
    for (size_t at = 0; environment && at < environment->len;) {
        const char *variable = environment->str + at;
        if (g_str_has_prefix(variable, "MAINPID="))
            return false;
        started |= g_str_equal(variable, own);
        at += strlen(variable) + 1;
    }
    return started;
}

/* Age alone would mislead where children of an earlier start live on, as with KillMode=process. */
pid_t unit_main_pid(const char *cgroup, GArray *members)
{
    if (g_str_has_suffix(cgroup, ".slice"))
        return 0;
    g_autoptr(GArray) founders = processes_founders(members);
    for (unsigned i = 0; founders->len > 1 && i < founders->len; i++) {
        pid_t pid = g_array_index(founders, Process, i).pid;
        if (pid_was_started_as_main(pid))
            return pid;
    }
    return founders->len ? g_array_index(founders, Process, 0).pid : 0;
}
