#include <fcntl.h>
#include <poll.h>

#include "cli/terminal/writer.h"
#include "common/cleanup.h"
#include "tests/unit/checks.h"

/* Returns text that fills the new pipe. */
static char *pipe_open(int ends[2])
{
    assert_int_equal(pipe2(ends, O_CLOEXEC), 0);
    return g_strnfill((size_t)fcntl(ends[1], F_GETPIPE_SZ), '.');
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
    g_autofree char *filler = pipe_open(ends);
    g_autofree char *first = g_strconcat(filler, "first\n", NULL);
    Writer *writer = writer_new(ends[1]);
    writer_add(writer, first);
    /* Once the thread has begun on this it is stuck, and takes nothing of what follows. */
    assert_int_equal(poll(&(struct pollfd){ends[0], POLLIN, 0}, 1, 20000), 1);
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
    assert_true(g_str_has_prefix(text, first));
    assert_true(g_str_has_suffix(text, "progress\n(some progress was dropped)\nlast frame"));
    assert_true(strlen(text) - strlen(filler) < 3 * WRITER_MAX_BACKLOG);
}

static void test_closing_gives_up_on_a_stuck_pipe(G_GNUC_UNUSED void **state)
{
    int ends[2];
    g_autofree char *filler = pipe_open(ends);
    assert_true(write_fully(ends[1], filler));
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
