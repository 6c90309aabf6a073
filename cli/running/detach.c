#include "cli/running/detach.h"

#include <fcntl.h>
#include <glib-unix.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "cli/output.h"
#include "cli/running/endings.h"
#include "cli/terminal/verdict.h"
#include "common/protocol.h"

#define ANNOUNCE_FD 3

typedef struct {
    int fd;
    const char *name;
} Announcer;

/* The pipe is empty, so this does not block. A run whose id nobody will learn is stopped. */
static void announcer_on_active(void *context, const char *id)
{
    Announcer *announcer = context;
    prctl(PR_SET_PDEATHSIG, 0);
    g_autoptr(json_t) object =
        json_pack("{s:i, s:s, s:o, s:b, s:i}", "version", RESULT_VERSION, "id", id, "name",
                  json_text(announcer->name), "detached", true, "pid", getpid());
    if (json_dumpfd(object, announcer->fd, 0) < 0)
        kill(getpid(), SIGTERM);
    fd_clear(&announcer->fd);
}

static int background_main(const Experiment *experiment, const Options *options)
{
    Announcer announcer = {(int)options->announce_fd, experiment_name(experiment)};
    fcntl(announcer.fd, F_SETFD, FD_CLOEXEC);
    const Observer observer = {.on_active = announcer_on_active, .context = &announcer};
    endings_defer();
    g_autoptr(Result) result = experiment_observe(experiment, options, observer);
    if (announcer.fd >= 0) {
        g_autoptr(json_t) object = result_to_json(result);
        json_dumpfd(object, announcer.fd, 0);
    }
    return result_exit_status(result);
}

/* Until the fault is active, the end of the waiting command, as by Ctrl-C, aborts the run. */
static void background_set_up(G_GNUC_UNUSED void *data)
{
    setsid();
    prctl(PR_SET_PDEATHSIG, SIGTERM);
}

/* Returns the pipe's reading end, or -1. */
static int background_start(const Invocation *invocation, GPid *pid, GError **error)
{
    int ends[2];
    if (!g_unix_open_pipe(ends, FD_CLOEXEC, error))
        return -1;
    auto_fd reading = ends[0];
    auto_fd writing = ends[1];

    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    g_strv_builder_add_many(builder, "/proc/self/exe", "squall", invocation->command->name, NULL);
    g_strv_builder_addv(builder, (const char **)invocation->words);
    g_strv_builder_add(builder, "--announce-fd=" G_STRINGIFY(ANNOUNCE_FD));
    g_auto(GStrv) argv = g_strv_builder_end(builder);
    const GSpawnFlags flags = G_SPAWN_FILE_AND_ARGV_ZERO | G_SPAWN_DO_NOT_REAP_CHILD |
                              G_SPAWN_STDOUT_TO_DEV_NULL | G_SPAWN_STDERR_TO_DEV_NULL;
    if (!g_spawn_async_with_pipes_and_fds(NULL, (const char *const *)argv, NULL, flags,
                                          background_set_up, NULL, -1, -1, -1, &writing,
                                          &(int){ANNOUNCE_FD}, 1, pid, NULL, NULL, NULL, error))
        return -1;
    return g_steal_fd(&reading);
}

static int background_wait(GPid pid)
{
    int status = 0;
    bool exited = waitpid(pid, &status, 0) == pid && WIFEXITED(status);
    return exited ? WEXITSTATUS(status) : VERDICT_ERROR;
}

static int announcement_print(const json_t *object, bool json, int status)
{
    if (json)
        return output_json(object, status);
    if (status == VERDICT_PASSED) {
        g_autofree char *line = g_strconcat(message_text(object, "id"), "\n", NULL);
        return output_text(line, status);
    }
    g_autoptr(Page) page = page_new(style_detect(STDERR_FILENO));
    page_add(page, TONE_BAD, "%s: ", message_text(object, "verdict"));
    page_lines(page, message_text(object, "reason"));
    left_draw(json_object_get(object, "left"), page);
    output_aside(page->text->str);
    return status;
}

static int foreground_main(const Invocation *invocation)
{
    bool json = invocation->options.json;
    g_autoptr(GError) error = NULL;
    GPid pid = 0;
    auto_fd fd = background_start(invocation, &pid, &error);
    if (fd < 0)
        return output_failure(error, json);

    signal(SIGPIPE, SIG_IGN);
    g_autoptr(json_t) object = json_loadfd(fd, 0, NULL);
    if (!object) {
        g_set_error(&error, SQUALL_ERROR, ERROR_FAILED,
                    "the controller ended before the fault was active; see `squall status`");
        return output_failure(error, json);
    }
    if (!json_object_get(object, "detached"))
        return announcement_print(object, json, background_wait(pid));

    int status = announcement_print(object, json, VERDICT_PASSED);
    if (status != VERDICT_PASSED) {
        kill(pid, SIGTERM);
        background_wait(pid);
    }
    return status;
}

int experiment_detach(const Experiment *experiment, const Invocation *invocation)
{
    if (invocation->options.announce_fd)
        return background_main(experiment, &invocation->options);
    return foreground_main(invocation);
}
