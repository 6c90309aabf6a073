#include <fcntl.h>

#include "cli/terminal/writer.h"
#include "common/cleanup.h"
#include "tests/unit/cli/checks.h"

/* Returns how much it took to fill it. */
static size_t pipe_open_full(int ends[2])
{
    assert_int_equal(pipe2(ends, O_CLOEXEC), 0);
    size_t size = (size_t)fcntl(ends[1], F_GETPIPE_SZ);
    g_autofree char *filler = g_strnfill(size, '.');
    assert_true(write_fully(ends[1], filler));
    return size;
}

static void *pipe_drain(void *fd)
{
    GString *text = g_string_new(NULL);
    char buffer[4096];
    for (ssize_t count; (count = read(GPOINTER_TO_INT(fd), buffer, sizeof buffer)) > 0;)
        g_string_append_len(text, buffer, count);
    return g_string_free(text, false);
}

static void test_a_full_pipe_loses_progress_and_says_so(G_GNUC_UNUSED void **state)
{
    int ends[2];
    size_t filled = pipe_open_full(ends);
    Writer *writer = writer_new(ends[1]);
    writer_add(writer, "first\n");
    for (int i = 0; i < 100000; i++) {
        writer_add(writer, "a line of progress\n");
        writer_set_frame(writer, "old frame");
    }
    writer_set_frame(writer, "last frame");
    assert_false(fcntl(ends[1], F_GETFL) & O_NONBLOCK);

    GThread *reader = g_thread_new(NULL, pipe_drain, GINT_TO_POINTER(ends[0]));
    assert_true(writer_close(writer, MINUTE));
    close(ends[1]);
    g_autofree char *text = g_thread_join(reader);
    close(ends[0]);
    assert_true(g_str_has_prefix(text + filled, "first\n"));
    assert_true(g_str_has_suffix(text, "progress\n(some progress was dropped)\nlast frame"));
    assert_true(strlen(text) - filled < 3 * WRITER_MAX_BACKLOG);
}

static void test_closing_gives_up_on_a_stuck_pipe(G_GNUC_UNUSED void **state)
{
    int ends[2];
    pipe_open_full(ends);
    Writer *writer = writer_new(ends[1]);
    writer_add(writer, "stuck\n");
    assert_false(writer_close(writer, 50 * MILLISECOND));
    close(ends[0]);
}

static void test_a_closed_pipe_raises_no_signal(G_GNUC_UNUSED void **state)
{
    int ends[2];
    assert_int_equal(pipe2(ends, O_CLOEXEC), 0);
    close(ends[0]);
    Writer *writer = writer_new(ends[1]);
    writer_add(writer, "unheard\n");
    assert_false(writer_close(writer, MINUTE));
    close(ends[1]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_full_pipe_loses_progress_and_says_so),
        cmocka_unit_test(test_closing_gives_up_on_a_stuck_pipe),
        cmocka_unit_test(test_a_closed_pipe_raises_no_signal),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
