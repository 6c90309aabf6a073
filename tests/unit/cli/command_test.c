/* Whole command lines that end before anything is touched. */
#include <fcntl.h>
#include <sys/mman.h>

#include "cli/command.h"
#include "common/protocol.h"
#include "injector/kinds.h"
#include "tests/unit/checks.h"

static int dispatch_into(int fd, const char *line)
{
    g_auto(GStrv) words = g_strsplit(line, " ", -1);
    fflush(NULL);
    auto_fd out = dup(STDOUT_FILENO);
    auto_fd err = dup(STDERR_FILENO);
    g_assert(fd >= 0 && out >= 0 && err >= 0);
    dup2(fd, STDOUT_FILENO);
    dup2(fd, STDERR_FILENO);
    int status = command_dispatch(words);
    dup2(out, STDOUT_FILENO);
    dup2(err, STDERR_FILENO);
    return status;
}

/* All that the command line prints. */
static char *output_of(const char *line, int status)
{
    auto_fd fd = memfd_create("output", MFD_CLOEXEC);
    assert_int_equal(dispatch_into(fd, line), status);
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", fd);
    char *text = NULL;
    assert_true(g_file_get_contents(path, &text, NULL, NULL));
    return text;
}

static void test_bad_usage_is_explained_as_text_and_as_json(G_GNUC_UNUSED void **state)
{
    const char *const cases[][2] = {
        {"stauts", "did you mean 'status'?"},
        {"--verison", "did you mean '--version'?"},
        {"run --dryrun a.yaml", "did you mean '--dry-run'?"},
        {"run", "run needs FILE"},
        {"run a.yaml b.yaml", "unexpected argument 'b.yaml'"},
        {"check /nonexistent/a.yaml", "/nonexistent/a.yaml"},
        {"stop", "stop needs RUN"},
        {"--policy halt stop", "stop needs RUN"},
        {"--policy=a.yaml run --policy b.yaml c.yaml", "--policy is given twice"},
        {"inject", "inject needs KIND"},
        {"inject --delay 1s net.dealy", "inject needs KIND"},
        {"inject process.kil", "did you mean 'process.kill'?"},
        {"inject process.kill", "needs a target"},
        {"inject process.kill --signal KIL", "--signal: "},
        {"inject process.kill --process a --everything", "--everything cannot go with"},
        {"inject process.kill --process a --pulse-active 1s --pulse-idle 1s", "cannot pulse"},
        {"inject net.delay --cgroup a --for 1s", "net.delay needs --delay"},
        {"inject net.delay --cgroup a --delay 1s", "net.delay needs --for"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *text = output_of(cases[i][0], 2);
        assert_contains(text, cases[i][1]);

        g_autofree char *line = g_strconcat(cases[i][0], " --json", NULL);
        g_autofree char *json = output_of(line, 2);
        g_autoptr(json_t) object = json_loads(json, 0, NULL);
        assert_string_equal(message_text(object, "verdict"), "invalid");
        assert_contains(message_text(object, "reason"), cases[i][1]);
    }
}

static void test_help_lists_each_key_of_each_kind_once(G_GNUC_UNUSED void **state)
{
    g_autofree char *kinds = output_of("inject --help", 0);
    for (const FaultKind *const *kind = fault_kinds; *kind; kind++) {
        assert_contains(kinds, (*kind)->name);
        g_autofree char *line = g_strconcat("help inject ", (*kind)->name, NULL);
        g_autofree char *help = output_of(line, 0);
        assert_null(strstr(help, "--announce-fd"));
        g_autoptr(GPtrArray) rows = params_list((*kind)->params);
        PTR_ARRAY_FOREACH (const Param, row, rows) {
            bool nested = row->type == &param_struct;
            g_autofree char *flag =
                g_strdelimit(g_strdup_printf("\n  --%s%s%s ", row->name, nested ? "-" : "",
                                             nested ? row->table->name : ""),
                             "_", '-');
            assert_contains(help, flag);
            assert_ptr_equal(strstr(help, flag), g_strrstr(help, flag));
        }
    }
}

static void test_the_warden_is_hidden(G_GNUC_UNUSED void **state)
{
    g_autofree char *help = output_of("--help", 0);
    assert_contains(help, "agent");
    assert_null(strstr(help, "warden"));
}

static void test_a_result_that_cannot_be_written_is_an_error(G_GNUC_UNUSED void **state)
{
    auto_fd full = open("/dev/full", O_WRONLY | O_CLOEXEC);
    assert_int_equal(dispatch_into(full, "--version"), 6);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_bad_usage_is_explained_as_text_and_as_json),
        cmocka_unit_test(test_help_lists_each_key_of_each_kind_once),
        cmocka_unit_test(test_the_warden_is_hidden),
        cmocka_unit_test(test_a_result_that_cannot_be_written_is_an_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
