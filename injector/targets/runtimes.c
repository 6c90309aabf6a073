#include "injector/targets/runtimes.h"

#include <fcntl.h>
#include <glob.h>

#include "common/protocol.h"
#include "injector/targets/files.h"

struct Runtimes {
    char *root_path;
    int root;
    char *docker_data;
    char *storage;     /* Podman's and CRI-O's */
    char *stored_name; /* the last name that was looked for in that storage */
    GPtrArray *stored_ids;
};

/* Parsing is far slower than searching, and a host may have hundreds of these files. So a file that
 * does not hold `word` is passed over. */
static json_t *runtimes_load(const Runtimes *runtimes, const char *folder, const char *name,
                             const char *word)
{
    g_autofree char *path = g_build_filename(folder, name, NULL);
    g_autofree char *text = foreign_file_read(runtimes->root, path);
    if (!text || !strstr(text, word))
        return NULL;
    /* runc writes unsigned 64-bit numbers, which do not fit Jansson's integers. */
    return json_loads(text, JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL, NULL);
}

static char *runtimes_find_docker_data(const Runtimes *runtimes)
{
    g_autoptr(json_t) settings = runtimes_load(runtimes, "/etc/docker", "daemon.json", "data-root");
    const char *folder = message_text(settings, "data-root");
    return g_strdup(*folder ? folder : "/var/lib/docker");
}

static char *runtimes_find_storage(const Runtimes *runtimes)
{
    g_autofree char *settings = foreign_file_read(runtimes->root, "/etc/containers/storage.conf");
    g_auto(GStrv) pieces =
        g_regex_split_simple("^\\s*graphroot\\s*=\\s*[\"']([^\"']+)", settings ? settings : "",
                             G_REGEX_MULTILINE | G_REGEX_RAW, 0);
    return g_strdup(pieces && g_strv_length(pieces) > 1 ? pieces[1]
                                                        : "/var/lib/containers/storage");
}

Runtimes *runtimes_new(const char *root)
{
    Runtimes *runtimes = g_new0(Runtimes, 1);
    runtimes->root_path = g_strdup(g_str_equal(root, "/") ? "" : root);
    runtimes->root = open(root, O_PATH | O_CLOEXEC);
    runtimes->docker_data = runtimes_find_docker_data(runtimes);
    runtimes->storage = runtimes_find_storage(runtimes);
    runtimes->stored_ids = g_ptr_array_new_with_free_func(g_free);
    return runtimes;
}

void runtimes_free(Runtimes *runtimes)
{
    if (!runtimes)
        return;
    fd_clear(&runtimes->root);
    g_free(runtimes->root_path);
    g_free(runtimes->docker_data);
    g_free(runtimes->storage);
    g_free(runtimes->stored_name);
    g_ptr_array_unref(runtimes->stored_ids);
    g_free(runtimes);
}

static void runtimes_glob(const Runtimes *runtimes, const char *folder, const char *pattern,
                          GPtrArray *paths)
{
    g_autofree char *full = g_strconcat(runtimes->root_path, folder, "/", pattern, NULL);
    glob_t found = {0};
    if (glob(full, GLOB_ONLYDIR, NULL, &found) == 0)
        for (size_t i = 0; i < found.gl_pathc; i++)
            g_ptr_array_add(paths, g_strdup(found.gl_pathv[i] + strlen(runtimes->root_path)));
    globfree(&found);
}

GPtrArray *runtimes_list_folders(const Runtimes *runtimes)
{
    static const char *const patterns[] = {"runc/*", "crun/*", "docker/runtime-*/*/*",
                                           "containerd/runc/*/*"};
    GPtrArray *folders = g_ptr_array_new_with_free_func(g_free);
    for (size_t i = 0; i < G_N_ELEMENTS(patterns); i++)
        runtimes_glob(runtimes, "/run", patterns[i], folders);
    return folders;
}

static bool state_read_init(const json_t *state, const char *pid_key, const char *start_key,
                            Process *init)
{
    double pid = json_number_value(json_object_get(state, pid_key));
    return pid > 0 && pid <= G_MAXINT && process_read((pid_t)pid, init) &&
           (double)init->start_time == json_number_value(json_object_get(state, start_key));
}

bool runtimes_read_state(const Runtimes *runtimes, const char *folder, Process *init, char **cgroup)
{
    g_autoptr(json_t) runc = runtimes_load(runtimes, folder, "state.json", "");
    g_autoptr(json_t) crun = runtimes_load(runtimes, folder, "status", "");
    if (state_read_init(runc, "init_process_pid", "init_process_start", init))
        *cgroup = g_strdup(message_text(json_object_get(runc, "cgroup_paths"), ""));
    else if (state_read_init(crun, "pid", "process-start-time", init))
        *cgroup = g_strdup(message_text(crun, "cgroup-path"));
    else
        return false;
    return true;
}

/* crun keeps a copy of the container's configuration. runc keeps a list of KEY=VALUE. */
static json_t *runtimes_read_annotations(const Runtimes *runtimes, const char *folder,
                                         const char *word)
{
    g_autoptr(json_t) crun = runtimes_load(runtimes, folder, "config.json", word);
    if (crun)
        return json_incref(json_object_get(crun, "annotations"));
    g_autoptr(json_t) runc = runtimes_load(runtimes, folder, "state.json", word);
    json_t *annotations = json_object(), *label;
    size_t index;
    json_array_foreach (json_object_get(json_object_get(runc, "config"), "labels"), index, label) {
        const char *text = json_string_value(label), *sign = text ? strchr(text, '=') : NULL;
        if (sign)
            json_object_setn_new(annotations, text, (size_t)(sign - text), json_string(sign + 1));
    }
    return annotations;
}

static char *annotations_match_name(const json_t *annotations, const char *name)
{
    static const char *const keys[][3] = {
        /* containerd */
        {"io.kubernetes.cri.sandbox-namespace", "io.kubernetes.cri.sandbox-name",
         "io.kubernetes.cri.container-name"},
        /* CRI-O */
        {"io.kubernetes.pod.namespace", "io.kubernetes.pod.name", "io.kubernetes.container.name"},
    };
    if (g_str_equal(message_text(annotations, "nerdctl/name"), name))
        return g_strdup(name);
    g_autofree char *ending = g_strconcat("/", name, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(keys); i++) {
        const char *own = message_text(annotations, keys[i][2]);
        g_autofree char *full = g_strjoin("/", "", message_text(annotations, keys[i][0]),
                                          message_text(annotations, keys[i][1]), own, NULL);
        if (*own && g_str_has_suffix(full, ending))
            return g_strdup(full + 1);
    }
    return NULL;
}

static bool docker_has_name(const Runtimes *runtimes, const char *id, const char *name)
{
    g_autofree char *folder = g_build_filename(runtimes->docker_data, "containers", id, NULL);
    g_autofree char *written = g_strconcat("/", name, NULL);
    g_autoptr(json_t) container = runtimes_load(runtimes, folder, "config.v2.json", written);
    return g_str_equal(message_text(container, "Name"), written);
}

static void storage_search_list(Runtimes *runtimes, const char *folder, const char *list)
{
    g_autoptr(json_t) containers = runtimes_load(runtimes, folder, list, runtimes->stored_name);
    json_t *container, *name;
    size_t i, j;
    json_array_foreach (containers, i, container)
        json_array_foreach (json_object_get(container, "names"), j, name)
            if (g_strcmp0(json_string_value(name), runtimes->stored_name) == 0)
                g_ptr_array_add(runtimes->stored_ids, g_strdup(message_text(container, "id")));
}

/* Containers that are removed when they stop have a list of their own, which may be under /run. */
static void storage_search(Runtimes *runtimes, const char *name)
{
    g_free(runtimes->stored_name);
    runtimes->stored_name = g_strdup(name);
    g_ptr_array_set_size(runtimes->stored_ids, 0);
    g_autoptr(GPtrArray) folders = g_ptr_array_new_with_free_func(g_free);
    runtimes_glob(runtimes, runtimes->storage, "*-containers", folders);
    runtimes_glob(runtimes, "/run/containers/storage", "*-containers", folders);
    PTR_ARRAY_FOREACH (const char, folder, folders) {
        storage_search_list(runtimes, folder, "containers.json");
        storage_search_list(runtimes, folder, "volatile-containers.json");
    }
}

char *runtimes_match_name(Runtimes *runtimes, const char *id, const char *folder, const char *name)
{
    if (g_strcmp0(runtimes->stored_name, name) != 0)
        storage_search(runtimes, name);
    if (g_ptr_array_find_with_equal_func(runtimes->stored_ids, id, g_str_equal, NULL) ||
        docker_has_name(runtimes, id, name))
        return g_strdup(name);
    if (!folder)
        return NULL;
    g_autofree char *word = g_path_get_basename(name);
    g_autoptr(json_t) annotations = runtimes_read_annotations(runtimes, folder, word);
    return annotations_match_name(annotations, name);
}
