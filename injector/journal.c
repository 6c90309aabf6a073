/* Each entry is a file NUMBER.BOOT.json. Nothing is synced, since a power cut undoes the change
 * too. That may leave a file empty, so the boot id is in the name, where it cannot be torn. */
#include "injector/journal.h"

#include <fcntl.h>
#include <stdatomic.h>

#include "common/boot.h"
#include "common/protocol.h"

#define JOURNAL_VERSION 1

struct Journal {
    char *directory;
    char *boot;
    atomic_uint last;
};

typedef struct {
    char *path;
    unsigned number;
    bool earlier_boot;
    json_t *content; /* NULL if it is not JSON */
} Entry;

static void entry_clear(void *data)
{
    Entry *entry = data;
    g_free(entry->path);
    json_decref(entry->content);
}

static Entry entry_read(const Journal *journal, const char *name)
{
    Entry entry = {.path = g_build_filename(journal->directory, name, NULL)};
    g_auto(GStrv) parts = g_strsplit(name, ".", 3);
    entry.number = (unsigned)g_ascii_strtoull(name, NULL, 10);
    entry.earlier_boot = g_strv_length(parts) == 3 && g_uuid_string_is_valid(parts[1]) &&
                         !g_str_equal(parts[1], journal->boot);
    auto_fd fd = open(entry.path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    g_autoptr(GMappedFile) file = fd < 0 ? NULL : g_mapped_file_new_from_fd(fd, false, NULL);
    if (file)
        entry.content =
            json_loadb(g_mapped_file_get_contents(file), g_mapped_file_get_length(file), 0, NULL);
    return entry;
}

static bool entry_is_newer(const Entry *entry)
{
    return message_integer(entry->content, "version") > JOURNAL_VERSION;
}

static bool entry_is_sound(const Entry *entry)
{
    return message_integer(entry->content, "version") == JOURNAL_VERSION &&
           *message_text(entry->content, "kind") && *message_text(entry->content, "what") &&
           json_object_get(entry->content, "record");
}

/* A newer Squall may record changes that outlast a reboot. */
static bool entry_is_void(const Entry *entry)
{
    return entry->earlier_boot && !entry_is_newer(entry);
}

static char *entry_describe(const Entry *entry)
{
    if (entry_is_newer(entry))
        return g_strdup_printf("what a newer Squall recorded in %s: recover with that version",
                               entry->path);
    if (!entry_is_sound(entry))
        return g_strdup_printf("whatever %s recorded: it cannot be read, so check the host and "
                               "then delete it",
                               entry->path);
    const char *cause = message_text(entry->content, "cause");
    return g_strconcat(message_text(entry->content, "what"), *cause ? ": " : "", cause, NULL);
}

static int entry_compare_newest_first(const void *left, const void *right)
{
    const Entry *a = left, *b = right;
    return (a->number < b->number) - (a->number > b->number);
}

static GArray *journal_read(const Journal *journal, GError **error)
{
    g_autoptr(GDir) directory = g_dir_open(journal->directory, 0, error);
    if (!directory)
        return NULL;
    GArray *entries = g_array_new(false, false, sizeof(Entry));
    g_array_set_clear_func(entries, entry_clear);
    for (const char *name; (name = g_dir_read_name(directory));) {
        if (name[0] == '.')
            continue;
        Entry entry = entry_read(journal, name);
        /* Another thread may have struck it off since the listing. */
        if (!entry.content && access(entry.path, F_OK) < 0 && errno == ENOENT)
            entry_clear(&entry);
        else
            g_array_append_val(entries, entry);
    }
    g_array_sort(entries, entry_compare_newest_first);
    return entries;
}

Journal *journal_open(const char *state_directory, GError **error)
{
    g_autoptr(Journal) journal = g_new0(Journal, 1);
    journal->directory = g_build_filename(state_directory, "journal", NULL);
    if (g_mkdir_with_parents(journal->directory, 0700) < 0) {
        error_set_errno(error, errno, "cannot create %s", journal->directory);
        return NULL;
    }
    journal->boot = boot_id_read(error);
    if (!journal->boot)
        return NULL;

    g_autoptr(GArray) entries = journal_read(journal, error);
    if (!entries)
        return NULL;
    ARRAY_FOREACH (Entry, entry, entries)
        if (!entry->earlier_boot && entry->number < G_MAXINT)
            journal->last = MAX(journal->last, entry->number);
    return g_steal_pointer(&journal);
}

void journal_free(Journal *journal)
{
    if (!journal)
        return;
    g_free(journal->directory);
    g_free(journal->boot);
    g_free(journal);
}

static char *journal_path(const Journal *journal, unsigned number)
{
    return g_strdup_printf("%s/%u.%s.json", journal->directory, number, journal->boot);
}

/* Counting resumes below an entry whose number is absurdly high, and must not then replace it. */
static unsigned journal_take_number(Journal *journal)
{
    for (;;) {
        unsigned number = ++journal->last;
        g_autofree char *path = journal_path(journal, number);
        if (access(path, F_OK) < 0)
            return number;
    }
}

static bool journal_write(const Journal *journal, const char *path, const json_t *content,
                          GError **error)
{
    g_autofree char *draft = g_build_filename(journal->directory, ".draft-XXXXXX", NULL);
    int fd = g_mkstemp_full(draft, O_WRONLY | O_CLOEXEC, 0600);
    g_autoptr(FILE) file = fd < 0 ? NULL : fdopen(fd, "w");
    if (file && json_dumpf(content, file, JSON_COMPACT) == 0 && fflush(file) == 0 &&
        rename(draft, path) == 0)
        return true;
    error_set_errno(error, errno, "cannot write the undo journal in %s", journal->directory);
    if (!file)
        fd_clear(&fd);
    unlink(draft);
    return false;
}

unsigned journal_add(Journal *journal, const JournalKind *kind, const char *what,
                     const json_t *record, GError **error)
{
    g_autoptr(json_t) content =
        json_pack("{si ss so so}", "version", JOURNAL_VERSION, "kind", kind->name, "what",
                  json_text(what), "record", json_deep_copy(record));
    if (!content) {
        g_set_error(error, SQUALL_ERROR, ERROR_FAILED, "there is no record of %s", what);
        return 0;
    }
    unsigned number = journal_take_number(journal);
    g_autofree char *path = journal_path(journal, number);
    return journal_write(journal, path, content, error) ? number : 0;
}

void journal_remove(Journal *journal, unsigned entry)
{
    g_autofree char *path = journal_path(journal, entry);
    unlink(path);
}

static bool entry_undo(const Entry *entry, const JournalKind *const *kinds, GError **error)
{
    const char *name = message_text(entry->content, "kind");
    for (; *kinds; kinds++)
        if (g_str_equal((*kinds)->name, name))
            return (*kinds)->undo(json_object_get(entry->content, "record"), error);
    return raise_error(error, ERROR_FAILED, "this version of Squall cannot undo a '%s'", name);
}

static bool journal_undo(const Journal *journal, const Entry *entry,
                         const JournalKind *const *kinds)
{
    g_autoptr(GError) error = NULL;
    if (entry_undo(entry, kinds, &error)) {
        unlink(entry->path);
        return true;
    }
    json_object_set_new(entry->content, "cause", json_text(error ? error->message : "it failed"));
    /* If this fails too, the entry stays as it was. */
    journal_write(journal, entry->path, entry->content, NULL);
    return false;
}

json_t *journal_replay(Journal *journal, const JournalKind *const *kinds)
{
    json_t *undone = json_array();
    g_autoptr(GArray) entries = journal_read(journal, NULL);
    ARRAY_FOREACH (Entry, entry, entries) {
        if (entry_is_void(entry))
            unlink(entry->path);
        else if (entry_is_sound(entry) && journal_undo(journal, entry, kinds))
            json_array_append(undone, json_object_get(entry->content, "what"));
    }
    return undone;
}

json_t *journal_list(Journal *journal)
{
    json_t *sentences = json_array();
    g_autoptr(GError) error = NULL;
    g_autoptr(GArray) entries = journal_read(journal, &error);
    if (!entries) {
        g_prefix_error(&error, "whatever the undo journal lists: ");
        json_array_append_new(sentences, json_text(error->message));
    }
    ARRAY_FOREACH (Entry, entry, entries) {
        if (entry_is_void(entry))
            continue;
        g_autofree char *sentence = entry_describe(entry);
        json_array_append_new(sentences, json_text(sentence));
    }
    return sentences;
}
