#include <sys/stat.h>

#include "common/protocol.h"
#include "common/text.h"
#include "controller/schedule/agenda.h"
#include "tests/unit/controller/support.h"

static void file_put(const char *path, const char *text)
{
    g_autofree char *folder = g_path_get_dirname(path);
    assert_int_equal(g_mkdir_with_parents(folder, 0700), 0);
    g_autoptr(FILE) file = fopen(path, "we");
    assert_true(file && fputs(text, file) >= 0);
}

static void experiment_put(const char *path, const char *name, const char *rest)
{
    g_autofree char *text = g_strdup_printf("name: %s\nsteps: [{wait: 1s}]\n%s", name, rest);
    file_put(path, text);
}

static Shelf *shelf_here(void **state)
{
    Shelf *shelf = shelf_open(*state, NULL);
    assert_non_null(shelf);
    return shelf;
}

static void shelf_settle(Shelf *shelf, Instant *now)
{
    for (int i = 0; i < 2; i++)
        shelf_refresh_at(shelf, *now += 10 * SECOND);
}

/* "file=name", and "!" for a problem. */
static void assert_shelved(const Shelf *shelf, const char *expected)
{
    g_autoptr(GString) list = g_string_new(NULL);
    PTR_ARRAY_FOREACH (const Shelved, item, shelf_items(shelf)) {
        text_join(list, " ", item->file);
        g_string_append_printf(list, "=%s%s", item->experiment ? item->experiment->name : "",
                               item->problem ? "!" : "");
    }
    assert_string_equal(list->str, expected);
}

static void only_experiments_are_read(void **state)
{
    static const char *const files[] = {"a.yaml",      "b.YML",       "team/c.json", ".d.yaml",
                                        "a.yaml~",     "#a.yaml#",    "a.yaml.bak",  "schema.json",
                                        ".git/e.yaml", ".a.yaml.swp", "notes.md"};
    for (size_t i = 0; i < G_N_ELEMENTS(files); i++)
        experiment_put(files[i], (char[]){(char)('a' + i), 0}, "");
    assert_int_equal(symlink("..", "team/loop"), 0);
    assert_int_equal(mkfifo("pipe.yaml", 0600), 0);
    g_autoptr(Shelf) shelf = shelf_here(state);
    assert_shelved(shelf, "a.yaml=a b.YML=b team/c.json=c");
    assert_null(shelf_find(shelf, "a.yaml", NULL));
    assert_null(shelf_open("/nonexistent", NULL));
}

static void edits_count_once_they_are_whole_and_good(void **state)
{
    experiment_put("a.yaml", "first", "");
    g_autoptr(Shelf) shelf = shelf_here(state);
    Instant now = clock_now();
    experiment_put("a.yaml", "half", "");
    shelf_refresh_at(shelf, now += SECOND);
    experiment_put("a.yaml", "half", "abort: [");
    shelf_refresh_at(shelf, now += SECOND);
    assert_shelved(shelf, "a.yaml=first");
    shelf_settle(shelf, &now);
    assert_shelved(shelf, "a.yaml=first!");
    assert_non_null(shelf_find(shelf, "first", NULL));

    experiment_put("a.yaml", "second", "");
    experiment_put("b.yaml", "second", "");
    shelf_settle(shelf, &now);
    assert_shelved(shelf, "a.yaml=second! b.yaml=second!");
    assert_null(shelf_find(shelf, "second", NULL));
    assert_int_equal(unlink("a.yaml"), 0);
    shelf_settle(shelf, &now);
    assert_shelved(shelf, "b.yaml=second");
}

static void used_files_and_swapped_links_are_followed(void **state)
{
    file_put("..one/a.yaml", "name: one\nsteps: [{use: .part.yaml}]");
    file_put("..two/a.yaml", "name: two\nsteps: [{use: .part.yaml}]");
    assert_int_equal(symlink("..one", "..data") | symlink("..data/a.yaml", "a.yaml"), 0);
    g_autoptr(Shelf) shelf = shelf_here(state);
    Instant now = clock_now();
    assert_shelved(shelf, "a.yaml=!");
    experiment_put(".part.yaml", "part", "");
    shelf_settle(shelf, &now);
    assert_shelved(shelf, "a.yaml=one");

    assert_int_equal(symlink("..two", "..new") | rename("..new", "..data"), 0);
    shelf_settle(shelf, &now);
    assert_shelved(shelf, "a.yaml=two");
    file_put(".part.yaml", "name: part\nsteps: [{wait: 77s}]");
    shelf_settle(shelf, &now);
    assert_int_equal(steps_length(shelf_find(shelf, "two", NULL)->experiment->steps), 77 * SECOND);
}

static void assert_hindrance(const Shelf *shelf, int64_t now, const char *expected)
{
    g_autoptr(Turn) turn = turn_new(now, 0);
    agenda_add_duties(&(Agenda){.shelf = shelf, .now = now}, turn);
    assert_int_equal(turn->duties->len, 1);
    assert_contains(g_array_index(turn->duties, Duty, 0).hindrance ?: "none", expected);
}

static void blackouts_halts_and_namesakes_hinder(void **state)
{
    const int64_t saturday = 2 * DAY_SECONDS;
    const char *rest = "schedule: '@daily'\nlimits: {blackout: [Sat UTC]}";
    experiment_put("a.yaml", "a", rest);
    experiment_put("unscheduled.yaml", "b", "");
    g_autoptr(Shelf) shelf = shelf_here(state);
    assert_hindrance(shelf, saturday - 60, "none");
    assert_hindrance(shelf, saturday, "the blackout 'Sat UTC'");
    file_put(HALT_FILE, "{}");
    assert_hindrance(shelf, saturday - 60, "host is halted");
    experiment_put("copy.yaml", "a", rest);
    shelf_settle(shelf, &(Instant){clock_now()});
    assert_hindrance(shelf, saturday - 60, "copy.yaml is also named 'a'");
}

static int folder_enter(void **state)
{
    return state_folder_make(state) || chdir(*state) < 0;
}

static int folder_leave(void **state)
{
    return chdir("/") < 0 || state_folder_remove(state);
}

#define SHELF_CASE(name) cmocka_unit_test_setup_teardown(name, folder_enter, folder_leave)

int main(void)
{
    const struct CMUnitTest tests[] = {
        SHELF_CASE(only_experiments_are_read),
        SHELF_CASE(edits_count_once_they_are_whole_and_good),
        SHELF_CASE(used_files_and_swapped_links_are_followed),
        SHELF_CASE(blackouts_halts_and_namesakes_hinder),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
