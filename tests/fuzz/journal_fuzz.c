/* Each line of the input is a file of a scratch journal, named by the line's first byte. The only
 * kinds are two that change nothing: `good`, which is undone, and `bad`, which cannot be. */
#include "common/boot.h"
#include "injector/journal.h"
#include "tests/fuzz/fuzz.h"

#define MOST_FILES 6

static bool undo_good(const json_t *record, G_GNUC_UNUSED GError **error)
{
    g_assert_nonnull(record);
    return true;
}

static bool undo_bad(G_GNUC_UNUSED const json_t *record, GError **error)
{
    return raise_error(error, ERROR_FAILED, "it is stuck");
}

static const JournalKind good = {"good", undo_good}, bad = {"bad", undo_bad};

static char *entry_name(uint8_t choice, unsigned number)
{
    g_autofree char *boot = boot_id_read(NULL);
    switch (choice) {
    case 'e':
        return g_strdup_printf("%u.01234567-89ab-4def-8123-456789abcdef.json", number);
    case 'h':
        return g_strdup_printf("%u.%s.json", G_MAXINT - 2 + number, boot);
    case 'j':
        return g_strdup_printf("junk%u", number);
    case '.':
        return g_strdup_printf(".draft-%u", number);
    default:
        return g_strdup_printf("%u.%s.json", number, boot);
    }
}

static void folder_fill(const char *folder, Input input)
{
    g_assert_no_errno(g_mkdir_with_parents(folder, 0700));
    for (unsigned number = 1; number <= MOST_FILES && input.length > 0; number++) {
        Input line = input_take_until(&input, "\n");
        g_autofree char *name = entry_name(input_take_byte(&line), number);
        g_autofree char *path = g_build_filename(folder, name, NULL);
        g_assert_true(g_file_set_contents_full(path, line.at, (gssize)line.length,
                                               G_FILE_SET_CONTENTS_NONE, 0600, NULL));
    }
}

static void folder_remove(const char *folder)
{
    g_autoptr(GDir) listing = g_dir_open(folder, 0, NULL);
    for (const char *name; (name = g_dir_read_name(listing));) {
        g_autofree char *path = g_build_filename(folder, name, NULL);
        g_assert_no_errno(unlink(path));
    }
    g_assert_no_errno(rmdir(folder));
}

static size_t journal_count(Journal *journal)
{
    g_autoptr(json_t) sentences = journal_list(journal);
    return json_array_size(sentences);
}

/* No entry is forgotten: a new one replaces none, and each is either undone or still listed. */
static void journal_exercise(Journal *journal)
{
    static const JournalKind *const kinds[] = {&good, &bad, NULL};
    size_t found = journal_count(journal);
    g_autoptr(json_t) record = json_object();
    g_assert_cmpuint(journal_add(journal, &good, "a change", record, NULL), >, 0);
    g_assert_cmpuint(journal_count(journal), ==, found + 1);
    g_autoptr(json_t) undone = journal_replay(journal, kinds);
    g_assert_cmpuint(json_array_size(undone) + journal_count(journal), ==, found + 1);
    g_autoptr(json_t) again = journal_replay(journal, kinds);
    g_assert_true(json_array_size(undone) > 0 && json_array_size(again) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autofree char *state = g_dir_make_tmp("squall-journal-XXXXXX", NULL);
    g_assert_nonnull(state);
    g_autofree char *folder = g_build_filename(state, "journal", NULL);
    folder_fill(folder, (Input){(const char *)data, size});
    g_autoptr(Journal) journal = journal_open(state, NULL);
    g_assert_nonnull(journal);
    journal_exercise(journal);
    folder_remove(folder);
    folder_remove(state);
    return 0;
}
