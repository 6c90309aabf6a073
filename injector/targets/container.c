#include "injector/targets/container.h"

#include "common/text.h"
#include "injector/targets/cgroups.h"
#include "injector/targets/runtimes.h"

#define ID_LENGTH 64
#define SHORT_ID_LENGTH 12
#define LISTED_CANDIDATES 10

/* Any shorter, and the name of a stopped container, such as `db`, could select a stranger. */
#define SHORTEST_PREFIX 4

/* The ways to read what is wanted, in the order in which they are tried. */
typedef enum { BY_ID, BY_NAME, BY_PREFIX, BY_ANY } Reading;

struct ContainerFinder {
    char *wanted, *cgroup_root, *files_root;
    Reading reading;  /* fixed by the first find */
    Container *known; /* as last found */
};

/* A sign of a container, which may have stopped: a runtime's folder, or else a cgroup. */
typedef struct {
    char *id, *folder, *cgroup;
} Trace;

typedef struct {
    const ContainerFinder *finder;
    Runtimes *runtimes;
    GHashTable *ids;
    GArray *traces;
    GPtrArray *found; /* Container */
    GString *labels;
} Search;

static void container_free(void *data)
{
    Container *container = data;
    g_free(container->id);
    g_free(container->cgroup);
    g_free(container);
}

ContainerFinder *container_finder_new(const char *wanted, const char *cgroup_root,
                                      const char *files_root)
{
    ContainerFinder *finder = g_new(ContainerFinder, 1);
    /* `docker inspect` shows a name with a slash before it. */
    *finder = (ContainerFinder){g_strdup(wanted + (wanted[0] == '/' && wanted[1])),
                                g_strdup(cgroup_root), g_strdup(files_root), BY_ANY, NULL};
    return finder;
}

void container_finder_free(ContainerFinder *finder)
{
    if (!finder)
        return;
    g_free(finder->wanted);
    g_free(finder->cgroup_root);
    g_free(finder->files_root);
    g_clear_pointer(&finder->known, container_free);
    g_free(finder);
}

static bool id_is_generated(const char *id)
{
    return strlen(id) == ID_LENGTH && strspn(id, "0123456789abcdef") == ID_LENGTH;
}

/* A container's cgroup is ID or ENGINE-ID under the cgroupfs driver, and ENGINE-ID.scope or
 * SLICE:ENGINE:ID under systemd's. Its monitor has one too: ENGINE-conmon-ID. */
static char *cgroup_read_id(const char *name)
{
    size_t length = strlen(name) - (g_str_has_suffix(name, ".scope") ? strlen(".scope") : 0);
    if (length < ID_LENGTH || strstr(name, "conmon-"))
        return NULL;
    const char *start = name + length - ID_LENGTH;
    g_autofree char *id = g_strndup(start, ID_LENGTH);
    return id_is_generated(id) && (start == name || strchr("-:", start[-1])) ? g_steal_pointer(&id)
                                                                             : NULL;
}

static void trace_clear(void *data)
{
    Trace *trace = data;
    g_free(trace->id);
    g_free(trace->folder);
    g_free(trace->cgroup);
}

/* Finds the containers whose runtime keeps its state elsewhere, such as rootless ones. */
static bool search_visit_cgroup(void *context, const char *path, const char *name)
{
    Search *search = context;
    g_autofree char *id = cgroup_read_id(name);
    if (!id)
        return true;
    if (!g_hash_table_contains(search->ids, id)) {
        Trace trace = {g_steal_pointer(&id), NULL, g_strdup(path)};
        g_array_append_val(search->traces, trace);
    }
    return false;
}

static Search search_begin(const ContainerFinder *finder)
{
    Search search = {
        .finder = finder,
        .runtimes = runtimes_new(finder->files_root),
        .ids = g_hash_table_new(g_str_hash, g_str_equal),
        .traces = g_array_new(false, false, sizeof(Trace)),
        .found = g_ptr_array_new_with_free_func(container_free),
        .labels = g_string_new(NULL),
    };
    g_array_set_clear_func(search.traces, trace_clear);
    g_autoptr(GPtrArray) folders = runtimes_list_folders(search.runtimes);
    PTR_ARRAY_FOREACH (const char, folder, folders) {
        Trace trace = {g_path_get_basename(folder), g_strdup(folder), NULL};
        g_hash_table_add(search.ids, trace.id);
        g_array_append_val(search.traces, trace);
    }
    cgroup_walk(finder->cgroup_root, search_visit_cgroup, &search);
    return search;
}

static void search_clear(Search *search)
{
    runtimes_free(search->runtimes);
    g_hash_table_unref(search->ids);
    g_array_unref(search->traces);
    g_ptr_array_unref(search->found);
    g_string_free(search->labels, true);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Search, search_clear)

static bool cgroup_read_init(const char *cgroup, Process *init)
{
    g_autoptr(GArray) members = cgroup_members(cgroup, NULL);
    g_autoptr(GArray) founders = members ? processes_founders(members) : NULL;
    if (!founders || !founders->len)
        return false;
    *init = g_array_index(founders, Process, 0);
    return true;
}

/* NULL if it is not running. */
static Container *search_read_container(const Search *search, const Trace *trace)
{
    Process init;
    g_autofree char *written = NULL;
    if (trace->folder ? !runtimes_read_state(search->runtimes, trace->folder, &init, &written)
                      : !cgroup_read_init(trace->cgroup, &init))
        return NULL;
    Container *container = g_new(Container, 1);
    *container = (Container){
        g_strdup(trace->id),
        cgroup_path(search->finder->cgroup_root, written ? written : trace->cgroup),
        init,
    };
    return container;
}

/* Returns how a person would know the container, if it is what is wanted. */
static char *search_match(const Search *search, const Trace *trace, Reading reading)
{
    const char *wanted = search->finder->wanted;
    if (reading == BY_ID && g_str_equal(trace->id, wanted))
        return g_strdup(trace->folder ? trace->folder : trace->cgroup);
    if (reading == BY_PREFIX && strlen(wanted) >= SHORTEST_PREFIX && id_is_generated(trace->id) &&
        g_str_has_prefix(trace->id, wanted))
        return g_strndup(trace->id, MAX(SHORT_ID_LENGTH, strlen(wanted) + SHORTEST_PREFIX));
    g_autofree char *name =
        reading == BY_NAME ? runtimes_match_name(search->runtimes, trace->id, trace->folder, wanted)
                           : NULL;
    return name ? g_strdup_printf("%s (%.*s)", name, SHORT_ID_LENGTH, trace->id) : NULL;
}

static void search_run(Search *search, Reading reading)
{
    ARRAY_FOREACH (const Trace, trace, search->traces) {
        g_autofree char *label = search_match(search, trace, reading);
        Container *container = label ? search_read_container(search, trace) : NULL;
        if (!container)
            continue;
        g_ptr_array_add(search->found, container);
        if (search->found->len <= LISTED_CANDIDATES)
            text_join(search->labels, ", ", label);
    }
}

static bool finder_search(ContainerFinder *finder, GError **error)
{
    g_auto(Search) search = search_begin(finder);
    Reading reading = BY_ID;
    for (; reading < BY_ANY; reading++) {
        if (finder->reading == BY_ANY || finder->reading == reading)
            search_run(&search, reading);
        if (search.found->len)
            break;
    }
    if (!search.found->len)
        return true;
    if (search.found->len > 1) {
        g_autofree char *labels = text_printable(search.labels->str, -1);
        return raise_error(error, ERROR_REFUSED, "container %s could be any of %u: %s",
                           finder->wanted, search.found->len, labels);
    }
    const Container *container = search.found->pdata[0];
    uint64_t id = cgroup_id(container->cgroup);
    if (!process_is_running(&container->init))
        return true;
    if (!id || id == cgroup_id(finder->cgroup_root))
        return raise_error(
            error, ERROR_REFUSED,
            "container %s has no cgroup v2 of its own: aim at it by 'netns' or 'pid'",
            finder->wanted);
    finder->reading = reading == BY_NAME ? BY_NAME : BY_ID;
    if (reading == BY_PREFIX) {
        g_free(finder->wanted);
        finder->wanted = g_strdup(container->id);
    }
    finder->known = g_ptr_array_steal_index(search.found, 0);
    return true;
}

bool container_find(ContainerFinder *finder, const Container **found, GError **error)
{
    if (finder->known && !process_is_running(&finder->known->init))
        g_clear_pointer(&finder->known, container_free);
    if (!finder->known && !finder_search(finder, error))
        return false;
    *found = finder->known;
    return true;
}
