/* It polls with stat(), which follows links and works on network file systems, where inotify would
 * miss a link that is swapped further up the path. */
#include "controller/schedule/shelf.h"

#include <sys/stat.h>

#include "common/path.h"
#include "common/suggest.h"

#define MAX_DEPTH 8
#define MAX_FILES 1000
#define MAX_ENTRIES 20000

/* What a broken file uses is not known, so only another try can tell that it was mended. */
#define RETRY_TIME (5 * SECOND)

typedef struct {
    Shelved item;
    char *failure;       /* of the last load */
    char *loaded, *seen; /* stamps: at the last load, and at the last look */
    Instant loaded_at, seen_since;
    bool listed; /* by the last scan */
} Place;

struct Shelf {
    const char *folder;
    GTree *places;    /* Place, by its file */
    Shelved trouble;  /* with the folder */
    GPtrArray *items; /* Shelved, borrowed */
};

typedef struct {
    Shelf *shelf;
    GHashTable *folders; /* the stamps of those seen, as links can lead to one twice */
    unsigned entries, files;
} Scan;

static void place_free(void *data)
{
    Place *place = data;
    g_free(place->item.file);
    g_free(place->item.path);
    g_free(place->item.problem);
    experiment_free(place->item.experiment);
    g_free(place->failure);
    g_free(place->loaded);
    g_free(place->seen);
    g_free(place);
}

static void stamp_add(GString *stamp, const char *path)
{
    struct stat status;
    if (stat(path, &status) < 0)
        g_string_append_printf(stamp, "error %d;", errno);
    else
        g_string_append_printf(stamp, "%ju %ju %jd %jd.%ld;", (uintmax_t)status.st_dev,
                               (uintmax_t)status.st_ino, (intmax_t)status.st_size,
                               (intmax_t)status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
}

/* Changes whenever the file does, or one that it uses. */
static char *place_stamp(const Place *place)
{
    GString *stamp = g_string_new(NULL);
    stamp_add(stamp, place->item.path);
    json_t *files = place->item.experiment ? experiment_files(place->item.experiment) : NULL;
    const char *path;
    const json_t *text;
    json_object_foreach (files, path, text)
        if (!g_str_equal(path, place->item.path))
            stamp_add(stamp, path);
    return g_string_free(stamp, FALSE);
}

static void place_load(Place *place, Instant now)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(Experiment) experiment =
        experiment_load_file(&(LoadOptions){.path = place->item.path}, &error);
    g_autofree char *stamp = place_stamp(place);
    if (!g_str_equal(stamp, place->seen))
        return;
    g_free(place->loaded);
    place->loaded = g_steal_pointer(&stamp);
    place->loaded_at = now;
    g_free(place->failure);
    place->failure = error ? g_strdup(error->message) : NULL;
    if (experiment) {
        experiment_free(place->item.experiment);
        place->item.experiment = g_steal_pointer(&experiment);
    }
}

/* The start of a file can be a valid experiment that lacks its abort rules, and an editor may take
 * a file away while it saves. So nothing counts until it has settled. False if the file is gone. */
static bool place_update(Place *place, Instant now, Duration settle_time)
{
    g_autofree char *stamp = place->listed ? place_stamp(place) : g_strdup("");
    if (g_strcmp0(stamp, place->seen) != 0) {
        g_free(place->seen);
        place->seen = g_steal_pointer(&stamp);
        place->seen_since = now;
    }
    if (now - place->seen_since < settle_time)
        return true;
    if (place->listed && (g_strcmp0(place->seen, place->loaded) != 0 ||
                          (place->failure && now - place->loaded_at >= RETRY_TIME)))
        place_load(place, now);
    return place->listed;
}

static bool scan_note_file(Scan *scan, const char *file, GError **error)
{
    Shelf *shelf = scan->shelf;
    if (++scan->files > MAX_FILES)
        return raise_error(error, ERROR_INVALID, "%s holds more than %d experiments", shelf->folder,
                           MAX_FILES);
    Place *place = g_tree_lookup(shelf->places, file);
    if (!place) {
        place = g_new0(Place, 1);
        place->item.file = g_strdup(file);
        place->item.path = g_build_filename(shelf->folder, file, NULL);
        g_tree_insert(shelf->places, place->item.file, place);
    }
    place->listed = true;
    return true;
}

static bool name_is_of_experiment(const char *name)
{
    const char *ending = strrchr(name, '.') ?: "";
    return !g_ascii_strcasecmp(ending, ".yaml") || !g_ascii_strcasecmp(ending, ".yml") ||
           (!g_ascii_strcasecmp(ending, ".json") && !g_str_has_suffix(name, "schema.json"));
}

static bool scan_folder(Scan *scan, const char *below, unsigned depth, GError **error);

static bool scan_entry(Scan *scan, const char *file, unsigned depth, GError **error)
{
    const char *top = scan->shelf->folder;
    if (++scan->entries > MAX_ENTRIES)
        return raise_error(error, ERROR_INVALID, "%s holds more than %d files", top, MAX_ENTRIES);
    g_autofree char *path = g_build_filename(top, file, NULL);
    struct stat status;
    bool dangling = stat(path, &status) < 0;
    if (!dangling && S_ISDIR(status.st_mode))
        return depth == MAX_DEPTH || scan_folder(scan, file, depth + 1, error);
    if (!name_is_of_experiment(file) || (!dangling && !S_ISREG(status.st_mode)))
        return true;
    return scan_note_file(scan, file, error);
}

static bool scan_folder(Scan *scan, const char *below, unsigned depth, GError **error)
{
    g_autofree char *path = g_build_filename(scan->shelf->folder, below, NULL);
    GString *stamp = g_string_new(NULL);
    stamp_add(stamp, path);
    if (!g_hash_table_add(scan->folders, g_string_free(stamp, FALSE)))
        return true;
    g_autoptr(DIR) folder = opendir(path);
    if (!folder)
        return depth > 0 ||
               raise_error(error, ERROR_INVALID, "cannot read %s: %s", path, g_strerror(errno));
    for (const struct dirent *entry; (entry = readdir(folder));) {
        g_autofree char *file = g_build_filename(below, entry->d_name, NULL);
        if (!strchr(".#~", *entry->d_name) && !scan_entry(scan, file, depth, error))
            return false;
    }
    return true;
}

static void item_clash(Shelved *item, const Shelved *other)
{
    g_free(item->problem);
    item->problem = g_strdup_printf("%s is also named '%s', so neither runs; rename one",
                                    other->file, experiment_name(item->experiment));
    item->clashes = true;
}

static void shelf_list(Shelf *shelf, Place *place, GHashTable *by_name)
{
    Shelved *item = &place->item;
    g_free(item->problem);
    item->problem = g_strdup(place->failure);
    item->clashes = false;
    if (place->loaded)
        g_ptr_array_add(shelf->items, item);
    if (!item->experiment)
        return;
    const char *name = experiment_name(item->experiment);
    Shelved *namesake = g_hash_table_lookup(by_name, name);
    if (namesake) {
        item_clash(item, namesake);
        item_clash(namesake, item);
    }
    g_hash_table_insert(by_name, (char *)name, item);
}

static void shelf_read(Shelf *shelf, Instant now, Duration settle_time)
{
    g_autoptr(GHashTable) folders = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GError) error = NULL;
    g_ptr_array_set_size(shelf->items, 0);
    g_clear_pointer(&shelf->trouble.problem, g_free);
    if (!scan_folder(&(Scan){.shelf = shelf, .folders = folders}, "", 0, &error)) {
        shelf->trouble.problem = g_strdup(error->message);
        g_ptr_array_add(shelf->items, &shelf->trouble);
    }
    g_autoptr(GHashTable) by_name = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GPtrArray) gone = g_ptr_array_new();
    for (GTreeNode *at = g_tree_node_first(shelf->places); at; at = g_tree_node_next(at)) {
        Place *place = g_tree_node_value(at);
        if (place_update(place, now, settle_time))
            shelf_list(shelf, place, by_name);
        else
            g_ptr_array_add(gone, place->item.file);
        place->listed = false;
    }
    PTR_ARRAY_FOREACH (const char, file, gone)
        g_tree_remove(shelf->places, file);
}

static int file_compare(const void *one, const void *other, void *context G_GNUC_UNUSED)
{
    return strcmp(one, other);
}

Shelf *shelf_open(const char *folder, GError **error)
{
    g_autoptr(Shelf) shelf = g_new0(Shelf, 1);
    shelf->folder = path_absolute(folder);
    shelf->places = g_tree_new_full(file_compare, NULL, NULL, place_free);
    shelf->items = g_ptr_array_new();
    shelf->trouble = (Shelved){.file = (char *)".", .path = (char *)shelf->folder};
    shelf_read(shelf, clock_now(), 0);
    if (!shelf->trouble.problem)
        return g_steal_pointer(&shelf);
    g_set_error_literal(error, SQUALL_ERROR, ERROR_INVALID, shelf->trouble.problem);
    return NULL;
}

void shelf_free(Shelf *shelf)
{
    if (!shelf)
        return;
    g_ptr_array_unref(shelf->items);
    g_tree_unref(shelf->places);
    g_free(shelf->trouble.problem);
    g_free(shelf);
}

void shelf_refresh_at(Shelf *shelf, Instant now)
{
    shelf_read(shelf, now, SHELF_SETTLE_TIME);
}

void shelf_refresh(Shelf *shelf)
{
    shelf_refresh_at(shelf, clock_now());
}

const GPtrArray *shelf_items(const Shelf *shelf)
{
    return shelf->items;
}

const Shelved *shelf_find(const Shelf *shelf, const char *name, GError **error)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new_null_terminated(1, NULL, true);
    PTR_ARRAY_FOREACH (const Shelved, item, shelf->items) {
        if (!item->experiment)
            continue;
        g_ptr_array_add(names, (char *)experiment_name(item->experiment));
        if (!g_str_equal(experiment_name(item->experiment), name))
            continue;
        if (!item->clashes)
            return item;
        g_set_error(error, SQUALL_ERROR, ERROR_REFUSED, "%s: %s", item->file, item->problem);
        return NULL;
    }
    g_autofree char *hint =
        names->len ? suggest_name(name, (const char *const *)names->pdata) : g_strdup("");
    g_set_error(error, SQUALL_ERROR, ERROR_REFUSED, "no experiment is named '%s'%s", name, hint);
    return NULL;
}
