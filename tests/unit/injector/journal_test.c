#include "injector/journal.h"

#include "common/boot.h"
#include "common/protocol.h"
#include "lab.h"

#define OTHER_BOOT "11111111-2222-4333-8444-555555555555"

static bool file_undo(const json_t *record, GError **error)
{
    return unlink(message_text(record, "path")) == 0 || errno == ENOENT ||
           raise_errno(error, errno, "cannot remove it");
}

static const JournalKind file_kind = {"file", file_undo};
static const JournalKind *const kinds[] = {&file_kind, NULL};

static unsigned file_record(Lab *lab, Journal *journal, const char *name)
{
    g_autoptr(json_t) record =
        json_pack("{ss}", "path", lab_format(lab, "%s/%s", lab->folder, name));
    unsigned entry = journal_add(journal, &file_kind, name, record, NULL);
    assert_int_not_equal(entry, 0);
    return entry;
}

static const char *joined(Lab *lab, json_t *sentences)
{
    g_autoptr(json_t) owned = sentences;
    const char *text = "";
    for (size_t i = 0; i < json_array_size(owned); i++)
        text = lab_format(lab, "%s%s;", text, json_string_value(json_array_get(owned, i)));
    return text;
}

static void another_opening_undoes_the_newest_first(void **state)
{
    Lab *lab = *state;
    g_autoptr(Journal) before = journal_open(lab->folder, NULL);
    g_autoptr(Journal) first = journal_open(lab->folder, NULL);
    const char *made = lab_write(lab, "a", "");
    file_record(lab, first, "a");
    for (int i = 0; i < 10; i++)
        journal_remove(first, file_record(lab, first, "passing"));
    file_record(lab, first, "b");
    g_autoptr(Journal) second = journal_open(lab->folder, NULL);
    file_record(lab, second, "c");

    assert_string_equal(joined(lab, journal_list(before)), "c;b;a;");
    assert_string_equal(joined(lab, journal_replay(before, kinds)), "c;b;a;");
    assert_int_equal(access(made, F_OK), -1);
    assert_string_equal(joined(lab, journal_list(second)), "");
}

static void a_failure_stays_with_its_cause(void **state)
{
    Lab *lab = *state;
    g_autoptr(Journal) journal = journal_open(lab->folder, NULL);
    const char *obstacle = lab_write(lab, "folder/file", "");
    file_record(lab, journal, "easy");
    file_record(lab, journal, "folder");
    assert_string_equal(joined(lab, journal_replay(journal, kinds)), "easy;");
    assert_string_equal(joined(lab, journal_list(journal)),
                        "folder: cannot remove it: Is a directory;");

    assert_string_equal(joined(lab, journal_replay(journal, kinds + 1)), "");
    assert_contains(joined(lab, journal_list(journal)), "cannot undo a 'file'");

    unlink(obstacle);
    rmdir(lab_format(lab, "%s/folder", lab->folder));
    assert_string_equal(joined(lab, journal_replay(journal, kinds)), "folder;");
}

static void damaged_and_newer_entries_are_kept(void **state)
{
    Lab *lab = *state;
    lab_write(lab, "journal/1.json", "{\"version\": 1, \"ki");
    lab_write(lab, "journal/2.json", "");
    lab_write(lab, "journal/3." OTHER_BOOT ".json", "{\"version\": 2}");
    g_autoptr(Journal) journal = journal_open(lab->folder, NULL);
    assert_string_equal(joined(lab, journal_replay(journal, kinds)), "");
    const char *left = joined(lab, journal_list(journal));
    assert_contains(left, "1.json recorded: it cannot be read");
    assert_contains(left, "2.json recorded: it cannot be read");
    assert_contains(left, "a newer Squall");
}

static void an_earlier_boot_is_dropped_untouched(void **state)
{
    Lab *lab = *state;
    const char *bystander = lab_write(lab, "bystander", "");
    const char *entry = lab_write(lab, "journal/1." OTHER_BOOT ".json",
                                  lab_format(lab,
                                             "{\"version\":1,\"kind\":\"file\",\"what\":\"x\","
                                             "\"record\":{\"path\":\"%s\"}}",
                                             bystander));
    lab_write(lab, "journal/2." OTHER_BOOT ".json", "");
    g_autoptr(Journal) journal = journal_open(lab->folder, NULL);
    assert_string_equal(joined(lab, journal_list(journal)), "");
    assert_string_equal(joined(lab, journal_replay(journal, kinds)), "");
    assert_int_equal(access(bystander, F_OK), 0);
    assert_int_equal(access(entry, F_OK), -1);
}

static void a_new_entry_replaces_none(void **state)
{
    Lab *lab = *state;
    g_autofree char *boot = boot_id_read(NULL);
    lab_write(lab, lab_format(lab, "journal/%d.%s.json", G_MAXINT - 1, boot), "");
    lab_write(lab, lab_format(lab, "journal/%d.%s.json", G_MAXINT, boot), "");
    g_autoptr(Journal) journal = journal_open(lab->folder, NULL);
    file_record(lab, journal, "new");
    g_autoptr(json_t) listed = journal_list(journal);
    assert_int_equal(json_array_size(listed), 3);
}

static void a_lost_folder_forbids_the_change(void **state)
{
    Lab *lab = *state;
    g_autoptr(Journal) journal = journal_open(lab->folder, NULL);
    rmdir(lab_format(lab, "%s/journal", lab->folder));
    GError *error = NULL;
    assert_int_equal(journal_add(journal, &file_kind, "x", json_true(), &error), 0);
    assert_error(&error, ERROR_FAILED, "cannot write the undo journal");
    assert_contains(joined(lab, journal_list(journal)), "whatever the undo journal lists");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        lab_test(another_opening_undoes_the_newest_first),
        lab_test(a_failure_stays_with_its_cause),
        lab_test(damaged_and_newer_entries_are_kept),
        lab_test(an_earlier_boot_is_dropped_untouched),
        lab_test(a_new_entry_replaces_none),
        lab_test(a_lost_folder_forbids_the_change),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
