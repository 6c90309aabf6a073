#include "agent/folder.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "common/protocol.h"

/* A warden needs about a tenth of a second for each veth pair that it removes. */
#define LOCK_PATIENCE (25 * SECOND)
#define RETRY_MICROSECONDS 1000

/* The lock file's first byte says what sort of agent took it last. */
#define ON_DEMAND 'd'
#define STANDING 's'

static bool folder_holds_only_trusted(const char *directory)
{
    g_autoptr(GDir) entries = g_dir_open(directory, 0, NULL);
    for (const char *name; entries && (name = g_dir_read_name(entries));) {
        g_autofree char *path = g_build_filename(directory, name, NULL);
        struct stat status;
        if (lstat(path, &status) == 0 && !user_is_trusted(status.st_uid))
            return false;
    }
    return entries != NULL;
}

/* The agent acts on what the folder holds, so others lose the right to write there. It is searched
 * after that, when nothing more can be planted. A sticky one, such as /tmp, is meant to be shared.
 */
static bool folder_close_to_others(const char *directory, mode_t mode)
{
    const mode_t open_to_others = S_IWGRP | S_IWOTH;
    if (!(mode & open_to_others))
        return true;
    if ((mode & S_ISVTX) || chmod(directory, mode & ~open_to_others) < 0)
        return false;
    if (folder_holds_only_trusted(directory))
        return true;
    chmod(directory, mode);
    return false;
}

static bool folder_check(const char *directory, GError **error)
{
    struct stat status;
    if (g_mkdir_with_parents(directory, S_IRWXU) < 0 || stat(directory, &status) < 0)
        return raise_error(error, ERROR_REFUSED,
                           "cannot create the state folder %s: %s; run as root, or set "
                           "SQUALL_STATE_DIR",
                           directory, g_strerror(errno));
    if (!user_is_trusted(status.st_uid))
        return raise_error(error, ERROR_REFUSED,
                           "the state folder %s belongs to user %u; set SQUALL_STATE_DIR to a new "
                           "folder, or to one of user %u",
                           directory, status.st_uid, geteuid());
    if (!folder_close_to_others(directory, status.st_mode & ALLPERMS))
        return raise_error(error, ERROR_REFUSED,
                           "the state folder %s is shared with other users; set SQUALL_STATE_DIR "
                           "to a new folder, which may be inside it",
                           directory);
    return true;
}

static bool fail_taken(const char *directory, int lock, int connection, GError **error)
{
    struct ucred other = {0};
    getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &other, &(socklen_t){sizeof other});
    char sort;
    if (pread(lock, &sort, 1, 0) == 1 && sort == ON_DEMAND)
        return raise_error(error, ERROR_REFUSED,
                           "an agent that was started on demand (PID %d) serves %s; try again "
                           "when its runs have ended",
                           other.pid, directory);
    return raise_error(error, ERROR_REFUSED, "an agent (PID %d) already serves %s", other.pid,
                       directory);
}

bool folder_claim(const char *directory, bool on_demand, int *lock, GError **error)
{
    if (!folder_check(directory, error))
        return false;
    g_autofree char *path = g_build_filename(directory, "agent.lock", NULL);
    auto_fd fd = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (fd < 0)
        return raise_errno(error, errno, "cannot open %s", path);

    /* The holder may start to listen, or let go, and no one call waits for both. */
    Instant deadline = clock_now() + LOCK_PATIENCE;
    while (flock(fd, LOCK_EX | LOCK_NB) < 0) {
        if (errno != EWOULDBLOCK)
            return raise_errno(error, errno, "cannot lock %s", path);
        auto_fd connection = agent_socket_connect(directory);
        if (connection >= 0) {
            *lock = -1;
            return on_demand || fail_taken(directory, fd, connection, error);
        }
        if (clock_now() > deadline)
            return raise_error(error, ERROR_FAILED,
                               "%s is locked, but no agent answers; an earlier agent or its warden "
                               "is stuck",
                               path);
        g_usleep(RETRY_MICROSECONDS);
    }
    /* Only a message depends on it, and a full disk must not keep `halt` from working. */
    G_GNUC_UNUSED ssize_t written = pwrite(fd, &(char){on_demand ? ON_DEMAND : STANDING}, 1, 0);
    *lock = g_steal_fd(&fd);
    return true;
}
