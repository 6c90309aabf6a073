#include "common/self.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/pidfd.h>
#include <sys/wait.h>

#include "common/cleanup.h"

/* Returns 0 or an errno. */
static int launch_spawn(const SelfLaunch *launch, const int *descriptors, pid_t *pid)
{
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    for (int fd = 0; fd < launch->count; fd++) {
        if (descriptors[fd] < 0)
            posix_spawn_file_actions_addopen(&files, fd, "/dev/null", O_RDWR, 0);
        else
            posix_spawn_file_actions_adddup2(&files, descriptors[fd], fd);
    }
    posix_spawn_file_actions_addclosefrom_np(&files, launch->count);
    posix_spawn_file_actions_addchdir_np(&files, "/");

    sigset_t none, all;
    sigemptyset(&none);
    sigfillset(&all);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes, launch->flags);
    int failure = posix_spawn(pid, "/proc/self/exe", &files, &attributes, (char **)launch->argv,
                              launch->environment ?: environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    return failure;
}

/* The same, from copies that lie above the numbers that they are about to be given. */
static int launch_spawn_from_copies(const SelfLaunch *launch, pid_t *pid)
{
    int copies[SELF_MAX_DESCRIPTORS];
    int failure = 0;
    for (int i = 0; i < launch->count; i++) {
        int given = launch->descriptors[i];
        copies[i] = given < 0 ? -1 : fcntl(given, F_DUPFD_CLOEXEC, launch->count);
        if (given >= 0 && copies[i] < 0)
            failure = errno;
    }
    if (!failure)
        failure = launch_spawn(launch, copies, pid);
    for (int i = 0; i < launch->count; i++)
        fd_clear(&copies[i]);
    return failure;
}

int self_spawn(const SelfLaunch *launch, pid_t *pid)
{
    pid_t child = 0;
    int failure = launch_spawn_from_copies(launch, &child);
    int pidfd = failure ? -1 : pidfd_open(child, 0);
    if (!failure && pidfd < 0) {
        failure = errno;
        kill(child, SIGKILL);
        waitpid(child, NULL, 0);
    }
    if (failure)
        errno = failure;
    else if (pid)
        *pid = child;
    return pidfd;
}
