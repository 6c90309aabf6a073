#include "controller/local/keeper_process.h"

#include <signal.h>

#include "common/protocol.h"
#include "controller/local/access.h"
#include "injector/kinds.h"

struct KeeperProcess {
    char *cgroup;
};

/* A command needs its keeper most when the same signal has told it to save its work and exit. */
static void keeper_detach(G_GNUC_UNUSED void *context)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    setsid();
}

static bool keeper_spawn(int command, const char *cgroup, GError **error)
{
    auto_fd server = keeper_socket_listen(cgroup);
    if (server < 0) {
        access_set_error(error, errno, "write to", state_directory());
        return false;
    }
    const char *argv[] = {"/proc/self/exe", "squall", "keeper", cgroup, NULL};
    g_auto(GStrv) environment =
        g_environ_setenv(g_get_environ(), "SQUALL_STATE_DIR", state_directory(), true);
    return g_spawn_async_with_fds("/", (char **)argv, environment,
                                  G_SPAWN_FILE_AND_ARGV_ZERO | G_SPAWN_STDERR_TO_DEV_NULL,
                                  keeper_detach, NULL, NULL, command, server, -1, error);
}

KeeperProcess *keeper_process_start(Child *child, const char *cgroup, GError **error)
{
    auto_fd command = child_take_keeper_end(child);
    KeeperProcess *process = g_new(KeeperProcess, 1);
    process->cgroup = g_path_get_basename(cgroup);
    if (keeper_spawn(command, process->cgroup, error))
        return process;
    keeper_process_free(process);
    return NULL;
}

void keeper_process_free(KeeperProcess *process)
{
    keeper_socket_remove(process->cgroup);
    g_free(process->cgroup);
    g_free(process);
}
