/* Real programs, and the cgroup of a held one. */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/wait.h>

#include "common/cgroup.h"
#include "controller/local/enclosure.h"
#include "controller/local/held_child.h"
#include "tests/unit/controller/support.h"

#define PATIENCE_MS 20000

/* Says that it is up on descriptor 9, which a background process then holds open. */
#define FAMILY(start) ((char *[]){"sh", "-c", start "sleep 60 & echo >&9; wait", NULL})

static void note_exit(void *context, Child *child G_GNUC_UNUSED, int status)
{
    *(int *)context = status;
}

static void await_exit(Loop *loop, const int *status)
{
    while (*status < 0)
        assert_int_equal(event_base_loop(loop, EVLOOP_ONCE), 0);
}

/* Returns the reading end of a pipe whose other end is descriptor 9. */
static int witness_open(void)
{
    int ends[2];
    assert_int_equal(pipe2(ends, O_CLOEXEC), 0);
    auto_fd first = ends[0];
    auto_fd second = ends[1];
    int reader = fcntl(first, F_DUPFD_CLOEXEC, 20);
    assert_true(first != 9 && second != 9);
    assert_int_equal(dup2(second, 9), 9);
    return reader;
}

/* 1 for the greeting, and 0 once every holder is dead. */
static ssize_t witness_read(int reader)
{
    char byte = 0;
    assert_int_equal(poll(&(struct pollfd){reader, POLLIN, 0}, 1, PATIENCE_MS), 1);
    return read(reader, &byte, 1);
}

static void a_step_has_no_input_and_writes_to_stderr(void **state G_GNUC_UNUSED)
{
    g_autoptr(Loop) loop = loop_new();
    int status = -1;
    char *argv[] = {
        "sh", "-c",
        "[ /dev/stdin -ef /dev/null ] && [ /dev/stdout -ef /dev/stderr ] && kill -PIPE $$", NULL};
    sigaction(SIGPIPE, &(struct sigaction){.sa_handler = SIG_IGN}, NULL);
    Child *child = child_start(loop, argv, note_exit, &status, NULL);
    await_exit(loop, &status);
    assert_int_equal(status, SIGPIPE);
    child_free(child);
}

static void a_stop_kills_a_group_that_ignores_sigterm(void **state G_GNUC_UNUSED)
{
    auto_fd witness = witness_open();
    g_autoptr(Loop) loop = loop_new();
    int status = -1;
    Child *child = child_start(loop, FAMILY("trap '' TERM; "), note_exit, &status, NULL);
    close(9);
    assert_int_equal(witness_read(witness), 1);
    child_stop(child);
    await_exit(loop, &status);
    assert_int_equal(status, SIGKILL);
    assert_int_equal(witness_read(witness), 0);
    child_free(child);
}

static void a_group_dies_with_a_killed_controller(void **state G_GNUC_UNUSED)
{
    auto_fd witness = witness_open();
    pid_t controller = fork();
    assert_true(controller >= 0);
    if (controller == 0) {
        child_start(loop_new(), FAMILY(""), note_exit, NULL, NULL);
        sleep(60);
        _exit(0);
    }
    close(9);
    assert_int_equal(witness_read(witness), 1);
    kill(controller, SIGKILL);
    waitpid(controller, NULL, 0);
    assert_int_equal(witness_read(witness), 0);
}

static void what_a_finished_step_started_lives_on(void **state G_GNUC_UNUSED)
{
    auto_fd witness = witness_open();
    g_autoptr(Loop) loop = loop_new();
    int status = -1;
    char *argv[] = {"sh", "-c", "(sleep 0.3; echo >&9) &", NULL};
    Child *child = child_start(loop, argv, note_exit, &status, NULL);
    close(9);
    await_exit(loop, &status);
    child_free(child);
    assert_int_equal(witness_read(witness), 1);
}

static void a_held_command_waits_and_runs_as_the_caller_of_sudo(void **state G_GNUC_UNUSED)
{
    if (geteuid() != 0)
        skip();
    auto_fd witness = witness_open();
    g_autoptr(Loop) loop = loop_new();
    int status = -1;
    char *argv[] = {"sh", "-c", "echo >&9; [ \"$(id -u) $(id -G) $USER\" = '1 1 daemon' ]", NULL};
    g_setenv("SUDO_UID", "1", true);
    g_setenv("SUDO_GID", "1", true);
    Child *child = child_hold(loop, argv, false, NULL, note_exit, &status, NULL);
    g_unsetenv("SUDO_UID");
    close(9);
    assert_int_equal(poll(&(struct pollfd){witness, POLLIN, 0}, 1, 100), 0);
    assert_true(child_release(child, NULL));
    await_exit(loop, &status);
    assert_int_equal(status, 0);
    child_free(child);
}

static char *cgroups_of(pid_t pid)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/cgroup", pid);
    char *text = NULL;
    assert_true(g_file_get_contents(path, &text, NULL, NULL));
    return text;
}

static size_t sweep(void)
{
    g_autoptr(json_t) undone = json_array();
    enclosures_sweep(undone, NULL);
    return json_array_size(undone);
}

static void a_cgroup_is_swept_once_its_controller_is_dead(void **state G_GNUC_UNUSED)
{
    g_autofree char *root = geteuid() == 0 ? cgroup_root(NULL) : NULL;
    if (!root)
        skip();
    g_autofree char *folder = g_dir_make_tmp("squall-XXXXXX", NULL);
    g_autofree char *id = g_strdup_printf("test%d", getpid());
    g_setenv("SQUALL_STATE_DIR", folder, true);
    g_autoptr(Loop) loop = loop_new();
    Child *child = child_hold(loop, (char *[]){"true", NULL}, false, NULL, note_exit, NULL, NULL);
    g_autofree char *before = cgroups_of(child_pid(child));
    pid_t controller = fork();
    assert_true(controller >= 0);
    if (controller == 0)
        _exit(enclosure_new(id, child_pid(child), NULL) && raise(SIGSTOP) == 0);
    waitpid(controller, NULL, WUNTRACED);
    g_autofree char *during = cgroups_of(child_pid(child));
    size_t swept_alive = sweep();
    kill(controller, SIGKILL);
    waitpid(controller, NULL, 0);
    size_t swept_dead = sweep();
    g_autofree char *after = cgroups_of(child_pid(child));
    child_free(child);

    assert_contains(during, "/squall-command-test");
    assert_int_equal(swept_alive, 0);
    assert_int_equal(swept_dead, 1);
    assert_string_equal(after, before);
    g_autofree char *records = g_build_filename(folder, "commands", NULL);
    assert_int_equal(rmdir(records), 0);
    assert_int_equal(rmdir(folder), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_step_has_no_input_and_writes_to_stderr),
        cmocka_unit_test(a_stop_kills_a_group_that_ignores_sigterm),
        cmocka_unit_test(a_group_dies_with_a_killed_controller),
        cmocka_unit_test(what_a_finished_step_started_lives_on),
        cmocka_unit_test(a_held_command_waits_and_runs_as_the_caller_of_sudo),
        cmocka_unit_test(a_cgroup_is_swept_once_its_controller_is_dead),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
